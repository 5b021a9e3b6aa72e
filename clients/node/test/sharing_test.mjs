// One subscriber's trouble, and the others that share its connections.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { append } from 'onceward';
import { eventually, onStores, rows } from './support.mjs';

const insert = (tx) => rows(tx, 'INSERT INTO effects VALUES (1)');

onStores(
  'subscribers that hang in their transactions and commits leave connections to the others',
  async (it) => {
    const { promise: freed, resolve: free } = Promise.withResolvers();
    let hanging = 0;
    const hang = () => (hanging++, freed);
    const relay = it.relay({ timeout: '10m', concurrency: 30 });
    relay.on('one', ['bad']).adds(hang);
    relay.on('two', ['bad']).adds(hang);
    relay.on('three', ['bad']).calls((_, call) => call.commit(hang));
    relay.on('sound', ['good']).adds((_, tx) => insert(tx));
    for (let n = 0; n < 30; n++) await append(it.own, 'bad', n);
    await relay.start();
    try {
      await eventually(() => hanging >= 12);
      for (const n of [1, 2, 3]) {
        await append(it.own, 'good', n);
        await eventually(async () => (await it.effects()).length === n);
      }
      assert.ok(hanging <= 14);
    } finally {
      free();
    }
  },
  ['postgres'],
);

onStores('a call that passes its deadline while its commit waits uses no attempt', async (it) => {
  const { promise: freed, resolve: free } = Promise.withResolvers();
  const { promise: holding, resolve: hold } = Promise.withResolvers();
  const attempts = [];
  const relay = it.relay({ maxAttempts: 1, retryDelay: '10ms', postgres: { maxConnections: 3 } });
  relay.on('holder', ['a']).adds(() => (hold(), freed));
  relay.on('payer', ['b'], { timeout: '1s' }).calls(async ({ attempt }, call) => {
    if (attempts.push(attempt) === 1) {
      void once(call.signal, 'abort').then(free);
      await append(it.own, 'a', 1);
      await holding;
    }
    await call.commit(insert);
  });
  await append(it.own, 'b', 1);
  await relay.start();
  await eventually(async () => (await it.effects()).length === 1);
  assert.ok(attempts.length > 1 && attempts.every((attempt) => attempt === 1));
});

/** Events with the numbers from 1, whose effects note their transactions. */
async function appendForSharing(it, events) {
  await it.own.query(`ALTER TABLE effects ADD COLUMN xact xid8 DEFAULT pg_current_xact_id();
    INSERT INTO outbox_events (event_tag, payload) SELECT 'a', n FROM generate_series(1, ${events}) n`);
  return Array.from({ length: events }, (_, at) => at + 1);
}

const sharing = { sharedCommit: true, concurrency: 1 };
const mostInATransaction = async (it) =>
  Number((await it.column('SELECT count(*) FROM effects GROUP BY xact ORDER BY 1 DESC'))[0]);

onStores(
  'with sharedCommit each handler has its own settings and constraints, and fails alone',
  async (it) => {
    const all = await appendForSharing(it, 400);
    await it.own.query(`CREATE TABLE parents (n integer PRIMARY KEY);
      ALTER TABLE effects ADD FOREIGN KEY (n) REFERENCES parents INITIALLY DEFERRED`);
    const inherited = new Set();
    const runs = [];
    const relay = it.relay({ retryDelay: '1h' });
    relay.on('worker', 'a', sharing).adds(async ({ payload: n }, tx) => {
      runs.push(n);
      const [[tenant]] = await rows(tx, `SELECT current_setting('app.tenant', true)`);
      inherited.add(tenant ?? '');
      await tx.query(`SET LOCAL app.tenant = 't${n}'; INSERT INTO effects VALUES (${n})`);
      if (n === 250) throw new Error('refused');
      if (n === 300) await tx.query('SELECT 1 / 0').catch(() => undefined);
      else if (n !== 350) await tx.query(`INSERT INTO parents VALUES (${n})`);
    });
    const { processed, retried } = await relay.drainOnce();
    assert.deepEqual([processed, retried], [397, 3]);
    const others = all.filter((n) => ![250, 300, 350].includes(n));
    assert.deepEqual(await it.effects(), others);
    assert.deepEqual([...inherited], ['']);
    assert.ok(runs.length <= 403, `${runs.length} runs`);
    const most = await mostInATransaction(it);
    assert.ok(most > 1 && most <= 64, `${most} in a transaction`);
  },
  ['postgres'],
);

onStores(
  "with sharedCommit a handler's temporary tables, cursors and locks do not reach the next",
  async (it) => {
    const all = await appendForSharing(it, 200);
    const locks = new Set();
    const relay = it.relay({ retryDelay: '1h' });
    relay.on('worker', 'a', sharing).adds(async ({ payload: n }, tx) => {
      const held =
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
      locks.add(Number((await rows(tx, held))[0][0]));
      await tx.query(`CREATE TEMP TABLE IF NOT EXISTS stage (n integer) ON COMMIT DROP;
        INSERT INTO stage VALUES (${n}); DECLARE reader CURSOR FOR SELECT n FROM stage;
        INSERT INTO effects (n) SELECT n FROM stage; SELECT pg_advisory_lock(${n})`);
      if (n % 50 === 25) throw new Error('refused');
    });
    await relay.drainOnce();
    assert.deepEqual(
      await it.effects(),
      all.filter((n) => n % 50 !== 25),
    );
    assert.deepEqual([...locks], [0]);
    assert.ok((await mostInATransaction(it)) > 1);
  },
  ['postgres'],
);

onStores(
  'a shared commit holds no earlier locks while a handler waits for one',
  async (it) => {
    const all = await appendForSharing(it, 60);
    await it.own.query('SELECT pg_advisory_lock(1)');
    const relay = it.relay({ maxAttempts: 1 });
    relay.on('worker', 'a', sharing).adds(async ({ payload: n }, tx) => {
      await tx.query(`INSERT INTO effects VALUES (${n})`);
      if (n < 60) return;
      await tx.query('SELECT pg_advisory_xact_lock(1)').catch(() => {
        throw new Error('an error of its own');
      });
    });
    await relay.start();
    await eventually(async () => (await it.effects()).length === 59);
    await it.own.query('SELECT pg_advisory_unlock(1)');
    await eventually(async () => (await it.effects()).length === 60);
    assert.deepEqual(await it.effects(), all);
  },
  ['postgres'],
);
