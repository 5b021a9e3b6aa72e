// The worker's `kafka` subscriber.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Kafka } from 'cloudevents';
import { Database } from '../../clients/support/database.mjs';
import { until } from '../../clients/support/waiting.mjs';
import { Worker } from '../worker.mjs';
import { api, Cluster } from './cluster.mjs';
import { errorCodes, Proxy } from './proxy.mjs';
import {
  assertInOrder,
  hasProblem,
  healthBecomes,
  metric,
  publisherTable,
  range,
  together,
} from './scene.mjs';

const tag = 'order';
const topic = 'outbox.event.order';
const keys = range(8).map((n) => `key-${n}`);
const rounds = (numbers) =>
  numbers.flatMap((n) => keys.map((key) => ({ tag, key, payload: { n } })));

async function scene(t, { topics = { [topic]: 4 }, size, proxied } = {}) {
  const [db, cluster] = await Promise.all([Database.for(t), Cluster.for(t, topics, size)]);
  const proxy = proxied && (await Proxy.for(t, cluster));
  const start = (more) => new Worker(t, db, publisherTable((proxy || cluster).brokers, more));
  const publish = async (...events) => db.allProcessed(await db.append(...events));
  return { db, cluster, proxy, start, publish };
}

const idsIn = (messages) => messages.map(({ headers }) => headers.id);

/** The mock drops no batch that is sent again, so a message may come twice in a row. */
async function assertPublished(cluster, numbers) {
  const last = new Map();
  const pairs = [];
  for (const { key, body } of await cluster.read(topic)) {
    if (last.get(key) !== body) pairs.push([key, body]);
    last.set(key, body);
  }
  assertInOrder(pairs, keys, numbers);
}

/** Waits until the event has been put off, which makes it due later than at first. */
function isPutOff(db, id) {
  const sql = 'SELECT created_at, available_at FROM outbox_events WHERE id = ?';
  return until(async () =>
    (await db.query(sql, id)).some((row) => row.available_at > row.created_at),
  );
}

// From testMurmur2 in Apache Kafka's UtilsTest.java.
const javaHashes = {
  21: -973932308,
  foobar: -790332482,
  'a-little-bit-long-string': -985981536,
  'a-little-bit-longer-string': -1486304829,
  lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8: -58897971,
  abc: 479470107,
};

/** MurmurHash2, with Kafka's seed. */
function murmur2(key) {
  const bytes = Buffer.from(key);
  const mix = (number) => Math.imul(number, 0x5bd1e995);
  let hash = 0x9747b28c ^ bytes.length;
  let at = 0;
  for (; at + 4 <= bytes.length; at += 4) {
    const word = mix(bytes.readInt32LE(at));
    hash = mix(hash) ^ mix(word ^ (word >>> 24));
  }
  if (at < bytes.length) hash = mix(hash ^ bytes.readUIntLE(at, bytes.length - at));
  hash = mix(hash ^ (hash >>> 13));
  return hash ^ (hash >>> 15);
}

describe('a kafka subscriber', together, () => {
  for (const [outage, begin, end, cause] of [
    [
      'all brokers are down',
      (cluster) => cluster.down(),
      (cluster) => cluster.up(),
      /no Kafka broker answers at/,
    ],
    [
      'too few replicas are in sync',
      (cluster) => cluster.keepFailing(api.produce, 'NOT_ENOUGH_REPLICAS'),
      (cluster) => cluster.stopFailing(api.produce),
      /did not store a message to the topic|did not acknowledge/,
    ],
    [
      'the brokers do not answer',
      (cluster) => cluster.delayAnswers(600_000),
      (cluster) => cluster.delayAnswers(0).then(() => Promise.all([cluster.down(), cluster.up()])),
      /did not store a message to the topic|did not acknowledge|no Kafka broker answers/,
    ],
  ]) {
    it(`uses no attempts and is unhealthy while ${outage}`, async (t) => {
      const { db, cluster, start, publish } = await scene(t, { size: 2 });
      const worker = start({ timeout: '3s' });
      await publish(...rounds([0]));
      assert.equal(await metric(worker, 'onceward_broker_up{'), 1);
      await begin(cluster);
      const ids = await db.append(...rounds([1, 2]));
      await hasProblem(worker, 'log', cause);
      await isPutOff(db, ids[0]);
      await healthBecomes(worker, 503);
      assert.equal(await metric(worker, 'onceward_broker_up{'), 0);
      await end(cluster);
      await db.allProcessed(ids);
      await healthBecomes(worker, 200);
      await assertPublished(cluster, range(3));
      await worker.logs(/warning: messages wait[^]*messages flow again/);
      await worker.stop();
    });
  }

  it('is unhealthy while the cluster gives it no producer id', async (t) => {
    const { db, cluster, start } = await scene(t);
    await cluster.keepFailing(api.initProducerId, 'CLUSTER_AUTHORIZATION_FAILED');
    const ids = await db.append(...rounds([0, 1]));
    const worker = start();
    await healthBecomes(worker, 503);
    await hasProblem(worker, 'log', /Cluster authorization failed/);
    await cluster.stopFailing(api.initProducerId);
    await db.allProcessed(ids);
    await healthBecomes(worker, 200);
    await assertPublished(cluster, range(2));
  });

  it('starts and stops while the brokers are down, and uses no attempts', async (t) => {
    const { db, cluster, start } = await scene(t);
    await cluster.down();
    const ids = await db.append(...rounds([0, 1]));
    // Neither the deadline nor the end of the grace comes within the test's patience.
    const first = start({ timeout: '10m' });
    await hasProblem(first, 'log', /no Kafka broker answers at 127.*Connection refused/);
    await db.rowWhen(ids[0], (row) => row.claimed_until);
    await first.stop();
    const { attempts, claimed_until } = await db.row(ids[0]);
    assert.deepEqual({ attempts, claimed_until }, { attempts: 0, claimed_until: null });

    const second = start({ timeout: '3s' });
    await second.reaches('log', 'down');
    await cluster.up();
    await db.allProcessed(ids);
    await second.reaches('log', 'working');
    await assertPublished(cluster, range(2));
  });

  it('serves the other partitions while one leader is down, and follows its successor', async (t) => {
    const { db, cluster, start, publish } = await scene(t, { topics: { [topic]: 2 }, size: 2 });
    await Promise.all([cluster.setLeader(topic, 0, 1), cluster.setLeader(topic, 1, 2)]);
    const [onFirst, onSecond] = [
      { tag, key: 'foobar' },
      { tag, key: 'abc' },
    ];
    start({ timeout: '3s' });
    await publish(onFirst, onSecond);
    await cluster.down([2]);
    const [waiting] = await db.append(onSecond);
    await publish(onFirst);
    await isPutOff(db, waiting);
    await cluster.setLeader(topic, 1, 1);
    await db.processed(waiting);
    assert.ok(idsIn(await cluster.read(topic)).includes(waiting));
  });

  it("keeps each key's order through errors, refusals and new leaders", async (t) => {
    const { db, cluster, start } = await scene(t, { size: 3 });
    start({ max_attempts: 20 });
    const troubles = [
      ['NOT_LEADER_FOR_PARTITION', 'REQUEST_TIMED_OUT', 'NOT_ENOUGH_REPLICAS_AFTER_APPEND'],
      ['_TRANSPORT', 'KAFKA_STORAGE_ERROR', 'NO_ERROR', 'UNKNOWN'],
      ['NO_ERROR', ...Array(8).fill('INVALID_RECORD')],
      ['UNKNOWN_PRODUCER_ID', 'NO_ERROR', 'TOPIC_AUTHORIZATION_FAILED'],
    ];
    for (const [turn, errors] of troubles.entries()) {
      await cluster.fail(api.produce, errors);
      const ids = await db.append(...rounds(range(5, 5 * turn)));
      await db.processed(ids[0]);
      for (const each of range(4)) await cluster.setLeader(topic, each, 1 + ((each + turn) % 3));
      await db.allProcessed(ids);
    }
    await assertPublished(cluster, range(5 * troubles.length));
  });

  it("does not take a later batch's acknowledgement for that of one that timed out", async (t) => {
    const { db, cluster, proxy, start } = await scene(t, { topics: { [topic]: 1 }, proxied: true });
    let open;
    proxy.gate = new Promise((resolve) => (open = resolve));
    proxy.objectionTo = (batch) => batch === proxy.batches[0] && errorCodes.timedOut;
    const ids = await db.append({ tag }, { tag });
    const worker = start({ timeout: '10m', properties: { 'batch.num.messages': '1' } });
    await worker.until(() => proxy.batches.length === 2);
    open();
    await db.allProcessed(ids);
    assert.deepEqual(idsIn(await cluster.read(topic)).sort(), ids.sort());
  });

  it("starts over after a fatal error of the producer, with each key's order", async (t) => {
    const { cluster, start, publish } = await scene(t);
    const worker = start();
    await publish(...rounds([0]));
    await cluster.fail(api.produce, ['OUT_OF_ORDER_SEQUENCE_NUMBER']);
    await publish(...rounds(range(5, 1)));
    await worker.logs(/librdkafka gave up, so it starts over: .*sequence/);
    await worker.reaches('log', 'working');
    await assertPublished(cluster, range(6));
    await worker.stop();
  });

  for (const [error, text] of [
    ['UNKNOWN_TOPIC_OR_PART', /Unknown topic/],
    ['TOPIC_AUTHORIZATION_FAILED', /Topic authorization failed/],
  ]) {
    it(`fails only the events of a topic with ${error}, until that is mended`, async (t) => {
      const closed = `${topic}.closed`;
      const { db, cluster, start, publish } = await scene(t, {
        topics: { [topic]: 1, [closed]: 1 },
        proxied: true,
      });
      await cluster.setTopicError(closed, error);
      const worker = start();
      // The first waits for the metadata, and the second is refused at once.
      for (const turn of [1, 2]) {
        const [refused] = await db.append({ tag: 'order.closed', payload: { turn } });
        await publish({ tag });
        const { last_error } = await db.dead(refused);
        assert.match(
          last_error,
          /Kafka refused the message to the topic outbox.event.order.closed:/,
        );
        assert.match(last_error, text);
      }
      await worker.logs(/dead letter: .*the topic outbox.event.order.closed:/);
      assert.equal((await worker.statusOf('log')).state, 'working');
      await cluster.setTopicError(closed);
      const sent = await worker.until(async () => {
        const [id] = await db.append({ tag: 'order.closed' });
        return (
          (await db.rowWhen(id, (row) => row.processed_at ?? row.failed_at)).processed_at && id
        );
      });
      assert.deepEqual(idsIn(await cluster.read(closed)), [sent]);
    });
  }

  for (const [error, text] of [
    ['messageTooLarge', /Message size too large/],
    ['invalidRecord', /failed to validate record/],
  ]) {
    it(`fails only the one message for which a batch is refused as ${error}`, async (t) => {
      const { db, cluster, proxy, start } = await scene(t, {
        topics: { [topic]: 1 },
        proxied: true,
      });
      const isBad = ({ records }) => records.includes('unwanted');
      proxy.objectionTo = (batch) => isBad(batch) && errorCodes[error];
      const ids = await db.append(
        ...range(21).map((n) => ({ tag, payload: n === 10 ? '"unwanted"' : { n } })),
      );
      start({ properties: { 'linger.ms': '200' } });
      const [bad] = ids.splice(10, 1);
      assert.match((await db.dead(bad)).last_error, text);
      await db.allProcessed(ids);
      assert.ok(proxy.batches.some((batch) => isBad(batch) && batch.count > 1));
      assert.ok(proxy.batches.every(({ acks }) => acks === -1));
      assert.deepEqual(idsIn(await cluster.read(topic)).sort(), ids.sort());
    });
  }

  it('makes a dead letter at once of what is too large, or has a tag that is no topic', async (t) => {
    const { db, cluster, start } = await scene(t);
    const [large, spaced, long, good] = await db.append(
      { tag, payload: JSON.stringify('x'.repeat(1_000_000)) },
      { tag: 'order placed' },
      { tag: 'order'.padEnd(240, 's') },
      { tag },
    );
    start({ max_attempts: 10 });
    for (const [id, text] of [
      [large, /larger than the property message.max.bytes/],
      [spaced, /the tag makes a topic that has more than ASCII letters/],
      [long, /the tag makes a topic that is longer than 249 bytes/],
    ]) {
      const { last_error, attempts } = await db.dead(id);
      assert.match(last_error, text);
      assert.equal(attempts, 1);
    }
    await db.processed(good);
    assert.deepEqual(idsIn(await cluster.read(topic)), [good]);
  });

  it("sends the payload, key and headers, where Debezium's outbox router would", async (t) => {
    const { db, cluster, start } = await scene(t, { topics: { [topic]: 1 } });
    const payload = '{ "b":1.50,\n\t"a": "é\\u00e9😀", "big": 12345678901234567890123 }';
    const headers = { tenant: 'Ünï\r\ncode', empty: '', id: 'not the id', type: 'not the tag' };
    const worker = start();
    const [full] = await db.append({ tag, payload, key: 'ключ 7', group: 'acme', headers });
    await db.processed(full);
    const [bare] = await db.append({ tag, payload: 'null' });
    await db.processed(bare);
    const expected = [
      {
        key: 'ключ 7',
        body: payload,
        headers: { ...headers, id: full, type: tag, group: 'acme' },
      },
      { key: null, body: 'null', headers: { id: bare, type: tag } },
    ].map((message, offset) => ({ partition: 0, offset, ...message }));
    assert.deepEqual(await cluster.read(topic), expected);
    assert.equal(await cluster.kcat(topic, '-f', '%k|%s|'), `ключ 7|${payload}||null|`);
    assert.equal(await cluster.kcat(topic, '-o', '1', '-f', '%h'), `id=${bare},type=order`);
    await worker.stop();
  });

  it("sends a CloudEvent that the SDK's Kafka binding reads, to a topic of one's choice", async (t) => {
    const { db, cluster, start } = await scene(t, { topics: { all: 1 } });
    const headers = { 'ce-subject': 'order/7' };
    const [id] = await db.append({ tag: 'order placed', payload: { n: 7 }, key: 'k', headers });
    start({ topic: 'all', format: 'cloudevents', source: '/shop' });
    await db.processed(id);
    const [message] = await cluster.read('all');
    const event = Kafka.toEvent({ ...message, value: message.body });
    assert.ok(event.validate());
    const [{ created_at }] = await db.query('SELECT created_at FROM outbox_events');
    assert.deepEqual(
      [event.id, event.source, event.type, event.subject, Date.parse(event.time), event.data],
      [id, '/shop', 'order placed', 'order/7', created_at, { n: 7 }],
    );
    assert.deepEqual([message.key, message.headers.ce_partitionkey], ['k', 'k']);
  });

  it("puts each key in the partition that Java's client would choose", async (t) => {
    for (const [key, hash] of Object.entries(javaHashes)) assert.equal(murmur2(key), hash);
    const counts = [2, 3, 7, 12, 31];
    const topics = Object.fromEntries(counts.map((count) => [`order${count}`, count]));
    const { cluster, start, publish } = await scene(t, { topics });
    const all = [...Object.keys(javaHashes), 'é', 'aé', 'éé', '注文', '注文-7', '😀', 'Ünïcödé'];
    start({ topic: '{tag}' });
    await publish(...counts.flatMap((count) => all.map((key) => ({ tag: `order${count}`, key }))));
    for (const count of counts) {
      const lines = await cluster.kcat(`order${count}`, '-f', '%k %p\n');
      const expected = all.map((key) => `${key} ${(murmur2(key) & 0x7fffffff) % count}`);
      assert.deepEqual(lines.trim().split('\n').sort(), expected.sort());
    }
  });

  it('has many messages in flight, idempotent and for all replicas, and settles none early', async (t) => {
    const { db, cluster, proxy, start } = await scene(t, { proxied: true });
    let open;
    proxy.gate = new Promise((resolve) => (open = resolve));
    const ids = await db.append(...range(300).map((n) => ({ tag, key: `key-${n}` })));
    const worker = start({ timeout: '10m', properties: { 'linger.ms': '200' } });
    await db.rowWhen(ids.at(-1), (row) => row.claimed_until);
    await worker.until(() => proxy.batches.reduce((sum, { count }) => sum + count, 0) > 10);
    assert.equal((await db.unfinished()).length, ids.length);
    open();
    await db.allProcessed(ids);
    for (const { acks, producerId } of proxy.batches) {
      assert.equal(acks, -1);
      assert.ok(producerId >= 0);
    }
    assert.deepEqual(idsIn(await cluster.read(topic)).sort(), ids.sort());
  });
});
