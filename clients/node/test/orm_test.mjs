import assert from 'node:assert/strict';
import { once } from 'node:events';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle as onPostgres } from 'drizzle-orm/node-postgres';
import { drizzle as onSqlite } from 'drizzle-orm/sqlite-proxy';
import { Kysely, PostgresDialect, sql as kyselySql } from 'kysely';
import { append, cancel, Snooze } from 'onceward';
import { drizzleAdapter, fromDrizzle, sqliteProxy } from 'onceward/drizzle';
import { fromKysely, kyselyAdapter, sqliteDialect } from 'onceward/kysely';
import { drain } from 'onceward/testing';
import { onStores } from './support.mjs';

const drizzleOn = (db) => (db.query ? onPostgres(db) : onSqlite(sqliteProxy(db)));
const onePool = (client) => ({ connect: async () => Object.assign(client, { release() {} }) });
const kyselyOn = (db) =>
  new Kysely({
    dialect: db.query ? new PostgresDialect({ pool: onePool(db) }) : sqliteDialect(db),
  });

const orms = {
  Drizzle: {
    adapter: drizzleAdapter(drizzleOn),
    from: fromDrizzle,
    transact: (db, work) => drizzleOn(db).transaction(work),
    run: async (tx, text) => (tx.run ? tx.run(drizzleSql.raw(text)) : tx.execute(text)),
  },
  Kysely: {
    adapter: kyselyAdapter(),
    from: fromKysely,
    transact: (db, work) => kyselyOn(db).transaction().execute(work),
    run: (tx, text) => kyselySql.raw(text).execute(tx),
  },
};

for (const [name, { adapter, from, transact, run }] of Object.entries(orms)) {
  const insert = (tx, n) => run(tx, `INSERT INTO effects VALUES (${n})`);

  onStores(`${name}: appends and effects commit with its transactions, once`, async (it) => {
    const undone = transact(it.own, async (tx) => {
      await append(from(tx), 'a', 1);
      throw new Error('undone');
    });
    await assert.rejects(undone, /undone/);
    await transact(it.own, async (tx) => {
      await append(from(tx), 'a', 2, { group: "o'$1" });
      await append(from(tx), 'a', 3, { timer: 't', delay: '1h' });
      assert.deepEqual([await cancel(from(tx), 't'), await cancel(from(tx), 't')], [true, false]);
    });

    const relay = it.relay({ adapter });
    relay.on('s', ['a']).adds(async ({ payload }, tx) => {
      await insert(tx, payload);
      await append(from(tx), 'b', 10 * payload);
    });
    relay.on('t', ['b']).calls(({ payload, group }, call) => {
      assert.equal(group, "o'$1");
      return call.commit((tx) => insert(tx, payload));
    });
    await drain(relay);
    assert.deepEqual(await it.effects(), [2, 20]);
  });

  onStores(`${name}: a handler that fails, commits or is late leaves no effect`, async (it) => {
    let late;
    const mistakes = [
      () => undefined,
      (tx) => run(tx, 'SELECT absent FROM effects'),
      () => Promise.reject(new Snooze('1h')),
      (tx) => run(tx, 'commit'),
      (tx, { signal }) => (late = once(signal, 'abort').then(() => insert(tx, 9))),
    ];
    const relay = it.relay({ adapter, retryDelay: '1h' });
    const handler = async ({ payload }, tx, delivery) => {
      await insert(tx, payload);
      await mistakes[payload](tx, delivery);
    };
    relay.on('s', ['a']).adds(handler);
    relay.on('t', ['late'], { timeout: '2s' }).adds(handler);
    for (const n of [0, 1, 2, 3]) await append(it.own, 'a', n);
    assert.deepEqual(await relay.drainOnce(), { processed: 1, retried: 1, failed: 1, snoozed: 1 });
    await append(it.own, 'late', 4);
    assert.equal((await relay.drainOnce()).retried, 1);
    await assert.rejects(late);

    assert.deepEqual(await it.effects(), [0]);
    const errors = await it.column('SELECT last_error FROM outbox_events ORDER BY payload');
    assert.match(errors[1], /^(no such column: absent|column "absent" does not exist)$/);
    assert.match(errors[3], /ended its transaction by itself/);
  });
}

onStores("Drizzle: a nested transaction is a savepoint in the handler's", async (it) => {
  const { adapter, run } = orms.Drizzle;
  await append(it.own, 'a', 1);
  const relay = it.relay({ adapter });
  relay.on('s', ['a']).adds(async (_, tx) => {
    await tx.transaction((inner) => run(inner, 'INSERT INTO effects VALUES (1)'));
    const failing = tx.transaction(async (inner) => {
      await run(inner, 'INSERT INTO effects VALUES (2)');
      await run(inner, 'SELECT absent');
    });
    await assert.rejects(failing);
  });
  await drain(relay);
  assert.deepEqual(await it.effects(), [1]);
});
