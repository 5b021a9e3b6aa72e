// What a handler in JavaScript can do by mistake. tests/clients has the cases for every client.

import assert from 'node:assert/strict';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { append } from 'onceward';
import { drain } from 'onceward/testing';
import { eventually, onStores, rows } from './support.mjs';

const insert = (tx, n) => rows(tx, `INSERT INTO effects VALUES (${n})`);
const errors = (it) =>
  it.column('SELECT last_error FROM outbox_events WHERE last_error IS NOT NULL');

onStores('work that a failed handler has left behind cannot write', async (it) => {
  await append(it.own, 'a', 1);
  const { promise: failed, resolve: goOn } = Promise.withResolvers();
  let left;
  const relay = it.relay();
  relay.on('s', ['a']).adds((_, tx) => {
    left = failed.then(() => insert(tx, 1));
    return Promise.all([left, Promise.reject(new Error('the other part'))]);
  });
  await relay.start();
  await eventually(async () => (await errors(it)).length === 1);
  goOn();
  await assert.rejects(left, /the transaction is over/);
  assert.deepEqual(await it.effects(), []);
});

onStores(
  'a statement that the handler has not waited for commits with it, or fails it',
  async (it) => {
    for (const payload of ['1', 'nonsense']) await append(it.own, 'a', payload);
    const relay = it.relay();
    relay.on('s', ['a']).adds(({ payload }, tx) => {
      tx.query('SELECT 1');
      tx.query(`INSERT INTO effects VALUES (${payload})`);
    });
    assert.deepEqual(await relay.drainOnce(), { processed: 1, retried: 1, failed: 0, snoozed: 0 });
    assert.deepEqual(await it.effects(), [1]);
  },
  ['postgres'],
);

onStores('after its own COMMIT or ROLLBACK, a handler writes nothing', async (it) => {
  for (const ending of ['COMMIT', 'ROLLBACK']) await append(it.own, 'a', ending);
  const relay = it.relay();
  relay
    .on('s.one', ['a'])
    .adds(({ payload }, tx) =>
      Promise.allSettled([insert(tx, 1), rows(tx, payload), insert(tx, 2)]),
    );
  assert.equal((await relay.drainOnce()).failed, 2);
  for (const error of await errors(it)) assert.match(error, /ended its transaction by itself/);
  assert.deepEqual(await it.effects(), []);
  assert.deepEqual(await it.column('SELECT event_id FROM s_receipts'), []);
});

onStores(
  'a statement serves later handlers, and nobody between them',
  async (it) => {
    for (const n of [1, 2, 3]) await append(it.own, 'a', n);
    let statement;
    const relay = it.relay();
    relay.on('s', ['a']).adds((event, tx) => {
      (statement ??= tx.prepare('INSERT INTO effects VALUES (?)')).run(event.payload);
    });
    await relay.start();
    await eventually(async () => (await it.effects()).length === 3);
    assert.throws(() => statement.run(4), /the transaction is over/);
  },
  ['sqlite'],
);

onStores(
  "the relay waits for the application's open transaction without blocking it",
  async (it) => {
    for (const n of [1, 2]) await append(it.own, 'a', n);
    const relay = it.relay();
    relay.on('s', ['a'], { concurrency: 1 }).calls(async ({ payload }, call) => {
      it.own.exec('BEGIN IMMEDIATE');
      const committed = call.commit((tx) => insert(tx, payload));
      for (let turn = 0; turn < 2000; turn++) await yieldToLoop();
      it.own.exec('COMMIT');
      await committed;
    });
    assert.equal((await relay.drainOnce()).processed, 2);
    assert.deepEqual(await it.effects(), [1, 2]);
  },
  ['sqlite'],
);

onStores(
  "a call's commit counts even if the handler drops its promise or its error",
  async (it) => {
    for (const payload of ['1', 'nonsense']) await append(it.own, 'a', payload);
    let kept;
    const relay = it.relay();
    relay.on('s', ['a']).calls(({ payload }, call) => {
      kept = call;
      call.commit((tx) => insert(tx, payload));
    });
    assert.deepEqual(await relay.drainOnce(), { processed: 1, retried: 1, failed: 0, snoozed: 0 });
    await assert.rejects(
      kept.commit((tx) => insert(tx, 2)),
      /before you return/,
    );
    assert.deepEqual(await it.effects(), [1]);
  },
);

onStores('whatever is thrown fails only its own attempt', async (it) => {
  const circular = new Error('circular');
  circular.cause = circular;
  const thrown = [undefined, null, 'text', { a: 1 }, circular, new Error('\ud83d\0'.repeat(1e6))];
  for (const at of thrown.keys()) await append(it.own, 'a', at);
  const relay = it.relay();
  relay.on('s', ['a']).calls(({ payload }) => Promise.reject(thrown[payload]));
  assert.equal((await relay.drainOnce()).retried, thrown.length);
  assert.ok((await errors(it)).includes('the handler threw { a: 1 }'));
});

onStores('the test helper shows a handler that is not idempotent', async (it) => {
  await append(it.own, 'a', 1);
  const relay = it.relay();
  relay.on('wrong', ['a']).sets((_, tx) => insert(tx, 1));
  relay.on('right', ['a']).adds((_, tx) => insert(tx, 2));
  relay.on('broken', ['b']).calls(() => Promise.reject(new Error('no')));
  await drain(relay);
  assert.deepEqual(await it.effects(), [1, 1, 2]);
  await append(it.own, 'b', 1);
  await assert.rejects(drain(relay), /1 of the deliveries failed/);
});

onStores('words that only look like the end of a transaction pass', async (it) => {
  await append(it.own, 'a', 1);
  const own = {
    sqlite: 'CREATE TRIGGER t AFTER DELETE ON effects BEGIN SELECT 1; END',
    postgres: "DO $b$ BEGIN PERFORM E'\\'; commit'; END $b$; SELECT E'\\'; commit'",
  }[it.store];
  const relay = it.relay();
  relay.on('s', ['a']).adds(async (_, tx) => {
    for (const sql of [
      own,
      `SELECT 'it''s; commit' AS "; end" /* ; commit */ -- ; rollback`,
      'SAVEPOINT s; INSERT INTO effects VALUES (2); ROLLBACK TRANSACTION TO s',
      'INSERT INTO effects VALUES (CASE WHEN true THEN 1 END)',
    ]) {
      await (tx.query ? tx.query(sql) : tx.exec(sql));
    }
  });
  await drain(relay);
  assert.deepEqual(await it.effects(), [1]);
});

onStores(
  'an iterator that a handler leaves open keeps no later handler from writing',
  async (it) => {
    await rows(it.own, 'CREATE TABLE two AS SELECT 1 AS n UNION SELECT 2');
    const kept = [];
    const relay = it.relay();
    relay.on('s', ['a']).adds(({ payload }, tx) => {
      kept.push(tx.prepare('SELECT n FROM two').iterate());
      kept.at(-1).next();
      return insert(tx, payload);
    });
    await relay.start();
    for (const n of [1, 2, 3]) {
      await append(it.own, 'a', n);
      await eventually(async () => (await it.effects()).length === n);
    }
  },
  ['sqlite'],
);

onStores(
  "no handler runs inside another's synchronous transaction",
  async (it) => {
    for (let n = 0; n < 500; n++) await append(it.own, 'a', n);
    let steps = 0;
    let mixed = 0;
    const relay = it.relay();
    relay.on('s', ['a']).adds(() => {
      const before = steps;
      queueMicrotask(() => (mixed += steps - before));
    });
    relay.on('t', ['a']).calls(() => steps++);
    assert.equal((await relay.drainOnce()).processed, 1000);
    assert.equal(mixed, 0);
  },
  ['sqlite'],
);

onStores(
  'a late query with a callback gets its error there',
  async (it) => {
    await append(it.own, 'a', 1);
    let kept;
    const relay = it.relay();
    relay.on('s', ['a']).adds((_, tx) => {
      kept = tx;
      return new Promise((done) => tx.query('INSERT INTO effects VALUES (1)', done));
    });
    await relay.drainOnce();
    assert.match(String(await new Promise((done) => kept.query('SELECT 1', done))), /is over/);
    assert.deepEqual(await it.effects(), [1]);
  },
  ['postgres'],
);

onStores(
  'only what a running handler appends inherits its group, unless it says no',
  async (it) => {
    await append(it.own, 'a', 'cause', { group: 'acme' });
    const { promise: over, resolve: goOn } = Promise.withResolvers();
    let later;
    const relay = it.relay();
    relay.on('s', ['*']).calls(async ({ tag }) => {
      if (tag !== 'a') return;
      await append(it.own, 'b', 'inherits');
      await append(it.own, 'b', 'none', { group: null });
      later = over.then(() => append(it.own, 'b', 'later'));
    });
    await relay.drainOnce();
    goOn();
    await later;
    const grouped = "SELECT payload FROM outbox_events WHERE group_key = 'acme' ORDER BY 1";
    assert.deepEqual(await it.column(grouped), ['"cause"', '"inherits"']);
  },
);

onStores(
  "another database's error uses an attempt, and a wrapped error keeps both messages",
  async (it) => {
    const raise = "DO $$ BEGIN RAISE 'elsewhere' USING ERRCODE = '40001'; END $$";
    const cause = await it.own.query(raise).catch((error) => error);
    await append(it.own, 'a', 1);
    const relay = it.relay({ maxAttempts: 1 });
    relay.on('s', ['a']).calls(() => Promise.reject(new Error('invoice 7', { cause })));
    assert.equal((await relay.drainOnce()).failed, 1);
    assert.deepEqual(await errors(it), ['invoice 7: elsewhere']);
  },
  ['postgres'],
);
