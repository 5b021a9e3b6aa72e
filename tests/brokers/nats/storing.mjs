// What a `nats` source stores, and when it acknowledges.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { isPostgres, store } from '../../clients/support/stores.mjs';
import { assertStored, complains, keyedMessages, payloadsIn, received, scene } from './scene.mjs';

/** Has the messages read, and gives their events and the source's status. */
async function stored(t, messages) {
  const { db, server, reading } = await scene(t, { stream: { duplicate_window: 100e6 } });
  await server.publish(...messages);
  const worker = reading();
  await server.allAcknowledged();
  return { db, server, worker, events: await received(db), status: await worker.statusOf('shop') };
}

/** Keeps everyone from adding events, until the function that it gives is called. */
async function lock(db) {
  const { query } = await db.connect();
  await query(store.begin);
  if (isPostgres) await query('LOCK TABLE outbox_events IN SHARE MODE');
  return () => query('ROLLBACK');
}

describe('a source', { concurrency: true }, () => {
  it("stores a message's body, type, key, group and headers", async (t) => {
    const body = '{ "b":1.10,\n"é": 12345678901234567890 }';
    const { events, worker } = await stored(t, [
      { body, headers: { id: '1', type: 'order.placed', key: 'k', group: 'acme', note: 'a: b' } },
      { subject: 'events.bare', body: '2' },
    ]);
    const { headers, ...full } = events.find(({ key }) => key === 'k');
    assert.deepEqual(
      [full.tag, full.payload, full.group_key, headers],
      ['shop.order.placed', body, 'acme', { id: '1', note: 'a: b' }],
    );
    assert.equal(events.find(({ key }) => key === null).tag, 'shop.events.bare');
    const metrics = await (await worker.get('/metrics')).text();
    assert.match(metrics, /^onceward_source_messages_total{outcome="stored",source="shop"} 2$/m);
    assert.match(metrics, /^onceward_source_lag_messages{source="shop"} 0$/m);
  });

  it('ends a loop through a publisher of all tags with a dead letter', async (t) => {
    const { db, publishing, reading } = await scene(t);
    await db.append({ tag: 'a', payload: '1' });
    const [worker] = [reading(), publishing()];
    await worker.logs(/dead letter.*in a loop/);
    const events = await received(db);
    assert.deepEqual(events.map(({ tag, failed_at }) => [tag, failed_at !== null]).sort(), [
      ['shop.a', false],
      ['shop.shop.a', false],
      ['shop.shop.shop.a', true],
    ]);
  });

  it('stores a repeat once, by each kind of id, but not another body or subject', async (t) => {
    const cloudEvent = (source) => ({ 'ce-specversion': '1.0', 'ce-source': source, 'ce-id': '1' });
    const firsts = [
      { headers: { id: '1' }, body: 1 },
      { headers: cloudEvent('/a'), body: 2 },
      { headers: { 'Nats-Msg-Id': '1' }, body: 3 },
      { body: 4 },
    ];
    const { db, server, worker } = await stored(t, firsts);
    await server.publish(
      ...firsts,
      { headers: { id: '1' }, body: 5 },
      { headers: { id: '1' }, body: 1, subject: 'events.b' },
      { headers: cloudEvent('/b'), body: 2 },
    );
    // The server itself drops a repeat of `Nats-Msg-Id` for a while.
    await worker.until(async () => (await server.count()) === 11 || server.publish(firsts[2]));
    await server.allAcknowledged();
    assert.deepEqual(await payloadsIn(db), ['1', '1', '2', '2', '3', '4', '4', '5']);
    assert.equal((await worker.statusOf('shop')).repeats, 3);
  });

  it('acknowledges what is not JSON as a dead letter, which does not hold its key', async (t) => {
    const headers = { key: 'k' };
    const { events, status } = await stored(t, [
      { headers, body: 'not JSON' },
      { headers, body: Buffer.from([0xff, 0x00]) },
      { headers: { ...headers, Status: '503' }, body: '' },
      { headers: { ...headers, Status: '100' }, body: '' },
      { headers, body: 1 },
    ]);
    const dead = events.filter((event) => event.failed_at);
    assert.deepEqual(dead.map(({ payload }) => payload).sort(), [
      '',
      '',
      'base64:/wA=',
      'not JSON',
    ]);
    for (const { key, last_error } of dead) {
      assert.equal(key, null);
      assert.match(last_error, /at sequence [1-4] of the stream EVENTS .* not JSON/);
    }
    assert.deepEqual([status.stored, status.dead_letters], [1, 4]);
  });

  it('finds the id and the key after a header with no value', async (t) => {
    const message = { headers: { first: '', id: '1', second: '', key: 'k' } };
    const { events } = await stored(t, [message, message]);
    assert.deepEqual(
      events.map(({ key, headers }) => [key, headers]),
      [['k', { first: '', id: '1', second: '' }]],
    );
  });

  it('acknowledges nothing that it could not commit, however often it is killed', async (t) => {
    const stage = await scene(t);
    const { db, server, reading } = stage;
    const [first, second] = [reading(), reading()];
    await Promise.all([first, second].map((worker) => worker.logs(/working until/)));
    const isReading = async (worker) => (await worker.statusOf('shop')).state === 'working';
    await first.until(async () => (await isReading(first)) || isReading(second));
    const inTurn = (await isReading(first)) ? [first, second] : [second, first];

    const unlock = await lock(db);
    await server.publish(...keyedMessages(700));
    for (const [n, worker] of inTurn.entries()) {
      await server.consumerWhen((info) => info.delivered.consumer_seq >= 700 * (n + 1));
      await worker.close();
      assert.equal((await server.consumer()).num_ack_pending, 700);
    }
    await unlock();
    assert.deepEqual(await received(db), []);
    await server.publish(...keyedMessages(70, 700));
    reading();
    await assertStored(stage, 770);
  });

  it('goes on if the stream drops some of what a killed worker left', async (t) => {
    const stage = await scene(t);
    const { db, server, reading } = stage;
    const worker = reading();
    await worker.logs(/working until/);
    const unlock = await lock(db);
    await server.publish({ body: -1 }, ...keyedMessages(70));
    await server.consumerWhen((info) => info.num_ack_pending === 71);
    await worker.close();
    await unlock();
    await server.api.streams.deleteMessage('EVENTS', 1);
    await server.publish(...keyedMessages(70, 70));
    reading();
    await assertStored(stage, 140);
  });

  it('waits for a database that refuses events, and says so', async (t) => {
    const stage = await scene(t);
    const { db, server, reading } = stage;
    const worker = reading();
    await worker.logs(/working until/);
    await db.query('ALTER TABLE outbox_events RENAME TO elsewhere');
    await server.publish(...keyedMessages(70));
    await complains(worker, 'shop', /the database did not store/);
    assert.equal((await server.consumer()).ack_floor.stream_seq, 0);

    await db.query('ALTER TABLE elsewhere RENAME TO outbox_events');
    await assertStored(stage, 70);
    await worker.reaches('shop', 'working');
  });

  it('is sent only a part of a backlog while the database is locked', async (t) => {
    const stage = await scene(t);
    const { db, server, reading } = stage;
    const worker = reading();
    await worker.logs(/working until/);
    const unlock = await lock(db);
    await server.publish(...keyedMessages(1200));
    const { num_pending } = await server.consumerWhen((info) => info.num_ack_pending >= 1000);
    assert.equal(num_pending, 200);
    await unlock();
    await assertStored(stage, 1200);
  });

  it("keeps each key's order through kills in the middle of a backlog", async (t) => {
    const stage = await scene(t);
    const { server, reading } = stage;
    await server.publish(...keyedMessages(2100));
    for (let kills = 0; kills < 3; ++kills) {
      const worker = reading();
      await worker.until(async () => {
        const status = await worker.statusOf('shop');
        return status?.stored > 0 || status?.lag === 0;
      });
      await worker.close();
    }
    reading();
    await assertStored(stage, 2100);
  });
});
