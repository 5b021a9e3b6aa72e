// The worker's `kafka` source, and its database. group.mjs has the cases of the cluster.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { describe, it } from 'node:test';
import { CloudEvent, Kafka } from 'cloudevents';
import { isPostgres, store } from '../../clients/support/stores.mjs';
import { Proxy } from './proxy.mjs';
import {
  debugLog,
  hasProblem,
  healthBecomes,
  metric,
  quiet,
  SourceScene,
  together,
} from './scene.mjs';

/** Lets nobody store an event, until the function that it gives is called. */
async function lock(db) {
  const { query } = await db.connect();
  await query(store.begin);
  if (isPostgres) await query('LOCK TABLE outbox_events IN EXCLUSIVE MODE');
  return () => query('ROLLBACK');
}

/** Makes it an error to store an event, until the function that it gives is called. */
async function breakDown(db) {
  const [begin, end] = isPostgres
    ? [
        'ALTER TABLE outbox_events ADD CONSTRAINT broken CHECK (false) NOT VALID',
        'ALTER TABLE outbox_events DROP CONSTRAINT broken',
      ]
    : [
        "CREATE TRIGGER broken BEFORE INSERT ON outbox_events BEGIN SELECT RAISE(ABORT, 'broken'); END",
        'DROP TRIGGER broken',
      ];
  await db.query(begin);
  return () => db.query(end);
}

describe('a kafka source', together, () => {
  for (const signal of ['SIGKILL', 'SIGTERM']) {
    it(`commits no offset while the database fails, nor at a ${signal} then`, async (t) => {
      const scene = await SourceScene.for(t);
      await scene.produceRounds(2);
      const first = scene.start();
      await scene.finishesAll();
      const before = scene.produced;
      const mend = await breakDown(scene.db);
      await scene.produceRounds(3);
      await hasProblem(first, 'shop', /the database did not store them: .*broken/);
      await (signal === 'SIGKILL' ? first.close() : first.stop());
      assert.equal(await scene.committed(), before);
      await mend();
      scene.start();
      await scene.finishesAll();
    });
  }

  it('commits no offset while the database is locked, and rejoins the group that it had to leave', async (t) => {
    const scene = await SourceScene.for(t);
    await scene.produceRounds(2);
    const worker = quiet(scene.start({ properties: { 'max.poll.interval.ms': '3200' } }, debugLog));
    await scene.finishesAll();
    const before = scene.produced;
    const unlock = await lock(scene.db);
    await scene.produceRounds(100);
    await worker.logs(/maximum poll interval \(3200ms\) exceeded/);
    assert.equal(await scene.committed(), before);
    await unlock();
    await scene.finishesAll();
    await worker.reaches('shop', 'working');
    await worker.stop();
  });

  it('reads no further than its queue holds while the database fails', async (t) => {
    const scene = await SourceScene.for(t, { topics: { orders: 1 } });
    const proxy = await Proxy.for(t, scene.cluster);
    // The mock answers a fetch with one batch.
    for (const batch of ['first', 'second', 'third']) {
      const messages = Array(500).fill({ body: `"${batch}"` });
      await scene.cluster.produce('orders', messages, { 'linger.ms': '10000' });
    }
    const mend = await breakDown(scene.db);
    const properties = { 'queued.min.messages': '1' };
    await healthBecomes(scene.start({ brokers: proxy.brokers, properties }), 503);
    assert.ok(proxy.fetched.includes('first') && !proxy.fetched.includes('third'));
    assert.equal(await scene.committed(), 0);
    await mend();
    await scene.commits(1500);
    assert.equal((await scene.events()).length, 1500);
  });

  it('stores a message once, by each kind of id', async (t) => {
    const scene = await SourceScene.for(t, { topics: { orders: 1 } });
    const attributes = { ce_specversion: '1.0', ce_type: 'paid', ce_source: '/a', ce_id: '1' };
    const structured = Kafka.structured(
      new CloudEvent({ id: '2', source: '/a', type: 'sent', data: { n: 6 } }),
    );
    const identified = [
      { body: '1', headers: { id: 'a' } },
      { body: '2', headers: { id: 'a' } },
      { body: '1', headers: { id: 'a', type: 'placed' } },
      { body: '3', headers: attributes },
      { body: '3', headers: { ...attributes, ce_source: '/b' } },
      { body: '4', headers: { 'Nats-Msg-Id': 'a' } },
      { body: structured.value, headers: structured.headers },
    ];
    const anonymous = { body: '5' };
    const all = [...identified, anonymous, ...identified, anonymous];
    await scene.cluster.produce('orders', all);
    // Another group reads each place again.
    const workers = [scene.start(), scene.start({ group: 'other' })];
    await Promise.all([scene.commits(all.length), scene.commits(all.length, 'other')]);
    assert.deepEqual(
      (await scene.events()).map(({ tag, payload }) => `${tag} ${payload}`),
      ['orders 1', 'orders 2', 'placed 1', 'paid 3', 'paid 3', 'orders 4', 'sent {"n":6}']
        .concat('orders 5', 'orders 5')
        .map((each) => `shop.${each}`),
    );
    const [one, other] = await Promise.all(workers.map((each) => each.statusOf('shop')));
    assert.deepEqual([one.stored + other.stored, one.repeats + other.repeats], [9, 23]);
  });

  it('stores what it is sent, and what is not JSON as a dead letter that holds nothing back', async (t) => {
    const scene = await SourceScene.for(t, { topics: { orders: 1 } });
    const body = '{ "b":1.50,\n\t"a": "é\\u00e9😀" }';
    const binary = Buffer.of(0, 0xff, 0x80);
    const headers = { type: 'placed', group: 'acme', tenant: 'é', raw: binary, none: null };
    await scene.cluster.produce('orders', [
      { key: 'k', body: 'not JSON' },
      { key: 'k', body: binary },
      { key: 'k', body: '' },
      { key: 'k', body, headers },
      { key: 'k', body: null },
      { key: binary, body: '1' },
    ]);
    const worker = scene.start();
    await scene.commits(6);
    const events = (await scene.events()).filter(({ tag }) => tag.startsWith('shop.'));
    assert.deepEqual(
      events.map(({ tag, key, payload, failed_at }) => [tag, key, payload, failed_at !== null]),
      [
        ['shop.orders', null, 'not JSON', true],
        ['shop.orders', null, 'base64:AP+A', true],
        ['shop.orders', null, '', true],
        ['shop.placed', 'k', body, false],
        ['shop.orders', 'k', 'null', false],
        ['shop.orders', `sha256:${createHash('sha256').update(binary).digest('hex')}`, '1', false],
      ],
    );
    assert.match(events[1].last_error, /offset 1 of partition 0 of the topic orders .* not JSON/);
    assert.equal(events[3].group_key, 'acme');
    assert.deepEqual(JSON.parse(events[3].headers), { tenant: 'é', raw: '%00%FF%80' });
    for (const outcome of ['dead', 'stored']) {
      assert.equal(await metric(worker, `onceward_source_messages_total{outcome="${outcome}"`), 3);
    }
    await worker.until(async () => (await worker.statusOf('shop')).lag === 0);
    await worker.stop();
  });
});
