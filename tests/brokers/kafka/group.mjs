// The worker's `kafka` source, as a member of its group in a cluster that has troubles.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { until } from '../../clients/support/waiting.mjs';
import { api } from './cluster.mjs';
import { hasProblem, healthBecomes, metric, SourceScene, together } from './scene.mjs';

const isFrozen = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') T ');
const statusesOf = (workers) => Promise.all(workers.map((each) => each.statusOf('shop')));

/** Starts two workers, and produces until each has stored a part. */
async function share(scene, more) {
  const workers = [scene.start(more), scene.start(more)];
  await Promise.all(workers.map((each) => each.reaches('shop', 'working')));
  await until(async () => {
    await scene.produceRounds(5);
    await scene.storesAll();
    return (await statusesOf(workers)).every(({ stored }) => stored > 0);
  });
  return workers;
}

describe('a kafka source in its group', together, () => {
  for (const [fate, end, strategy] of [
    ['killed', (worker) => worker.close(), 'range'],
    ['stopped', (worker) => worker.stop(), 'cooperative-sticky'],
  ]) {
    it(`takes over the partitions of a worker that is ${fate}, by ${strategy}`, async (t) => {
      const scene = await SourceScene.for(t);
      const properties = { 'partition.assignment.strategy': strategy };
      const [leaving, staying] = await share(scene, { properties });
      await scene.produceRounds(50);
      await end(leaving);
      await scene.produceRounds(5);
      await scene.finishesAll();
      await staying.stop();
    });
  }

  it('stores nothing twice or out of order when a frozen worker wakes', async (t) => {
    const scene = await SourceScene.for(t);
    const [frozen, other] = await share(scene);
    // It must not freeze with SQLite's write lock.
    const { query } = await scene.db.connect();
    await query('BEGIN IMMEDIATE');
    await scene.produceRounds(20);
    frozen.child.kill('SIGSTOP');
    await until(() => isFrozen(frozen.child.pid));
    await query('ROLLBACK');
    await scene.produceRounds(5);
    await scene.finishesAll();
    frozen.child.kill('SIGCONT');
    await other.close();
    await scene.produceRounds(5);
    await scene.finishesAll();
    await frozen.reaches('shop', 'working');
  });

  it('stands by, and is healthy, when there are more workers than partitions', async (t) => {
    const scene = await SourceScene.for(t, { topics: { orders: 1 } });
    await scene.cluster.setTopicError('orders', 'UNKNOWN_TOPIC_OR_PART');
    const more = { properties: { 'topic.metadata.refresh.interval.ms': '500' } };
    const workers = [scene.start(more), scene.start(more)];
    for (const each of workers) await hasProblem(each, 'shop', /orders.*Unknown topic/);
    await scene.cluster.setTopicError('orders');
    const states = async () => (await statusesOf(workers)).map(({ state }) => state);
    await until(async () => (await states()).sort().join() === 'standby,working');
    const idle = workers[(await states()).indexOf('standby')];
    assert.equal(await metric(idle, 'onceward_broker_up{'), 1);
    assert.equal(await metric(idle, 'onceward_source_reading{'), 0);
    await healthBecomes(idle, 200);
  });

  it('tells of a missing topic for as long as it is missing, and reads the others', async (t) => {
    const scene = await SourceScene.for(t, { topics: { orders: 4, refunds: 1 } });
    await scene.cluster.setTopicError('refunds', 'UNKNOWN_TOPIC_OR_PART');
    await scene.produceRounds(2);
    const worker = scene.start({
      topics: ['^ord.*', 'refunds'],
      properties: { 'topic.metadata.refresh.interval.ms': '500' },
    });
    await scene.finishesAll();
    await healthBecomes(worker, 503);
    assert.match((await worker.statusOf('shop')).problem, /refunds.*Unknown topic/);
    await scene.cluster.setTopicError('refunds');
    await scene.cluster.produce('refunds', [{ body: '1' }]);
    await until(async () => (await scene.events()).at(-1).tag === 'shop.refunds');
    await worker.reaches('shop', 'working');
  });

  it('drops the repeats that come of commits that failed', async (t) => {
    const scene = await SourceScene.for(t);
    await scene.cluster.keepFailing(api.offsetCommit, 'OFFSET_METADATA_TOO_LARGE');
    await scene.produceRounds(5);
    const first = scene.start();
    await scene.storesAll();
    await first.stop();
    assert.equal(await scene.committed(), 0);
    await scene.cluster.stopFailing(api.offsetCommit);
    const errors = ['COORDINATOR_LOAD_IN_PROGRESS', 'NOT_COORDINATOR', 'REQUEST_TIMED_OUT'];
    await scene.cluster.fail(api.offsetCommit, errors);
    const second = scene.start();
    await scene.finishesAll();
    const { stored, repeats } = await second.statusOf('shop');
    assert.equal(stored, 0);
    assert.ok(repeats >= scene.produced);
  });

  it('reads batches of each compression, through fetches that fail and new leaders', async (t) => {
    const scene = await SourceScene.for(t, { size: 2 });
    for (const codec of ['gzip', 'snappy', 'lz4', 'zstd']) {
      await scene.produceRounds(20, { 'compression.codec': codec });
    }
    const errors = ['NOT_LEADER_FOR_PARTITION', '_TRANSPORT', 'UNKNOWN', 'KAFKA_STORAGE_ERROR'];
    await scene.cluster.fail(api.fetch, errors);
    const worker = scene.start();
    await scene.storesAll();
    for (const each of [0, 1, 2, 3]) await scene.cluster.setLeader('orders', each, 2);
    await scene.produceRounds(5);
    await scene.finishesAll();
    await worker.reaches('shop', 'working');
  });

  it('is down while its coordinator is, and then goes on', async (t) => {
    const scene = await SourceScene.for(t, { size: 2 });
    for (const each of [0, 1, 2, 3]) await scene.cluster.setLeader('orders', each, 1);
    await scene.cluster.setCoordinator('onceward-shop', 2);
    await scene.produceRounds(2);
    const worker = scene.start();
    await scene.storesAll();
    await scene.cluster.down([2]);
    await scene.produceRounds(2);
    await hasProblem(worker, 'shop', /cannot join its consumer group/);
    await scene.cluster.up([2]);
    await scene.produceRounds(2);
    await scene.finishesAll();
    await worker.reaches('shop', 'working');
  });

  it('says why it may not join its group', async (t) => {
    const scene = await SourceScene.for(t);
    await scene.cluster.keepFailing(api.joinGroup, 'GROUP_AUTHORIZATION_FAILED');
    await scene.produceRounds(1);
    const worker = scene.start();
    await hasProblem(worker, 'shop', /cannot join its consumer group.*Group authorization failed/);
    await scene.cluster.stopFailing(api.joinGroup);
    await scene.finishesAll();
    await worker.reaches('shop', 'working');
  });

  it('waits for brokers that are down, at its start and later, and stops without them', async (t) => {
    const scene = await SourceScene.for(t, { size: 2 });
    await scene.cluster.down();
    const worker = scene.start();
    for (const isFirst of [true, false]) {
      await hasProblem(worker, 'shop', /no Kafka broker answers at 127/);
      if (isFirst) assert.equal(await metric(worker, 'onceward_broker_up{'), 0);
      await scene.cluster.up();
      await scene.produceRounds(3);
      await scene.storesAll();
      await worker.reaches('shop', 'working');
      await scene.cluster.down();
    }
    await worker.reaches('shop', 'down');
    await worker.stop();
  });
});
