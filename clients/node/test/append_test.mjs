import assert from 'node:assert/strict';
import { append, cancel, migrate, RawJson } from 'onceward';
import { eventually, onStores, rows } from './support.mjs';

onStores('an event is delivered as it was appended, if its transaction commits', async (it) => {
  const text = '{ "big": 12345678901234567890, "line": "\u2028\\u0000" }\n';
  const options = { key: "o'1", group: 'ä$1?', headers: { tenant: 'acme' } };
  await rows(it.own, 'BEGIN');
  await append(it.own, 'a', 'rolled back');
  await rows(it.own, 'ROLLBACK');
  const id = await append(it.own, 'a', new RawJson(text), options);
  await append(it.own, 'a', 'later', { delay: '1h' });

  const seen = [];
  const relay = it.relay();
  relay.on('s', ['a']).calls((event) => seen.push(event));
  await relay.drainOnce();
  const { createdAt } = seen[0];
  const payload = JSON.parse(text);
  assert.deepEqual(seen, [
    { id, tag: 'a', payload, rawPayload: text, attempt: 1, createdAt, ...options },
  ]);
  assert.match(id, /^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);
  const delays = await it.column('SELECT available_at - created_at FROM outbox_events ORDER BY 1');
  assert.equal(Math.round(delays[1] / 60_000), 60);
});

onStores('append refuses what could not be delivered, and the transaction goes on', async (it) => {
  await rows(it.own, 'BEGIN');
  for (const [error, ...args] of [
    [/the tag must be 1 to 255 bytes/, '', {}],
    [/the tag must be/, 'é'.repeat(128), {}],
    [/the payload must be/, 'a', undefined],
    [/the payload must be 1 to 26214400 bytes/, 'a', 'x'.repeat(25 * 2 ** 20)],
    [/the key must be/, 'a', {}, { key: 7 }],
    [/the key must be/, 'a', {}, { key: 'a\0b' }],
    [/the group must be/, 'a', {}, { group: '\ud83d' }],
    [/each header must be/, 'a', {}, { headers: { n: 1 } }],
    [/the headers must be/, 'a', {}, { headers: { n: 'x'.repeat(2 ** 16) } }],
    [/30 is not a duration/, 'a', {}, { delay: 30 }],
    [/only a timer has a maxDelay/, 'a', {}, { maxDelay: '1s' }],
    [/no option "orderingKey"/, 'a', {}, { orderingKey: 'k' }],
  ]) {
    await assert.rejects(append(it.own, ...args), error);
  }
  await assert.rejects(append({}, 'a', {}), /fromDrizzle/);
  assert.throws(() => new RawJson('{'), SyntaxError);
  await append(it.own, 'a', null);
  await rows(it.own, 'COMMIT');
  assert.deepEqual(await it.column('SELECT payload FROM outbox_events'), ['null']);
});

onStores('a timer is replaced whole, keeps its max delay, and can be cancelled', async (it) => {
  await append(it.own, 'a', 1, { timer: 't', delay: '1h', key: 'k' });
  const id = await append(it.own, 'b', 2, { timer: 't', delay: '5h', maxDelay: '2h' });
  const timer = 'SELECT id, event_tag, payload, ordering_key, CAST(due_at - created_at AS integer)';
  assert.deepEqual(await rows(it.own, `${timer} FROM outbox_timers`), [
    [id, 'b', '2', null, 7_200_000],
  ]);
  assert.deepEqual([await cancel(it.own, 't'), await cancel(it.own, 't')], [true, false]);

  const fired = await append(it.own, 'a', 3, { timer: 't' });
  const seen = [];
  const relay = it.relay();
  relay.on('s', '*').calls((event) => seen.push(event.id));
  await relay.drainOnce();
  assert.deepEqual(seen, [fired]);
});

onStores(
  'a handler appends in the schema of its relay',
  async (it) => {
    const schema = 'shop_events';
    await migrate({ db: it.db, schema });
    await append(it.own, 'a', 1, { schema });
    const relay = it.relay({ schema });
    relay.on('s', ['a']).adds((_, tx) => append(tx, 'b', 2));
    relay
      .on('t', ['b'])
      .adds((event, tx) => rows(tx, `INSERT INTO effects VALUES (${event.payload})`));
    await relay.start();
    await eventually(async () => (await it.effects()).length === 1);
    assert.deepEqual(await it.column('SELECT id FROM outbox_events'), []);
  },
  ['postgres'],
);
