import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { migrate, Relay } from 'onceward';
import pg from 'pg';

export function tempFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'onceward-node-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** The rows of a statement as arrays, on either driver. */
export async function rows(connection, sql) {
  if (connection.query) return (await connection.query({ text: sql, rowMode: 'array' })).rows;
  return connection.prepare(sql).all().map(Object.values);
}

export async function eventually(condition) {
  for (const end = Date.now() + 60_000; !(await condition()); await sleep(10)) {
    if (Date.now() > end) throw new Error(`this never held: ${condition}`);
  }
}

export async function emptyPostgres() {
  const server = process.env.ONCEWARD_TEST_POSTGRES;
  if (!server) throw new Error('ONCEWARD_TEST_POSTGRES is not set; use scripts/with-postgres');
  const admin = new pg.Client(server);
  await admin.connect();
  const url = new URL(server);
  const name = `node_${randomBytes(6).toString('hex')}`;
  url.pathname = name;
  await admin.query(`CREATE DATABASE ${name}`);
  const drop = () => admin.query(`DROP DATABASE ${name} WITH (FORCE)`).then(() => admin.end());
  return { db: url.href, drop };
}

/** A case on each of the stores, with an outbox and an empty table `effects`. */
export function onStores(name, run, stores = ['sqlite', 'postgres']) {
  for (const store of stores) {
    test(`${name}, on ${store}`, async (t) => {
      const { db, drop } =
        store === 'sqlite' ? { db: join(tempFolder(t), 'app.db') } : await emptyPostgres();
      const own = drop ? new pg.Client(db) : new DatabaseSync(db, { timeout: 60_000 });
      const relays = [];
      const relay = (options) => {
        relays.push(new Relay({ db, log: { level: 'error' }, ...options }));
        return relays.at(-1);
      };
      const column = async (sql) => (await rows(own, sql)).map(([value]) => value);
      const effects = () => column('SELECT n FROM effects ORDER BY n');
      try {
        await own.connect?.();
        await migrate({ db });
        await rows(own, 'CREATE TABLE effects (n integer)');
        await run({ store, db, own, relay, column, effects });
      } finally {
        await Promise.all(relays.map((each) => each.stop()));
        await (drop ? own.end().then(drop) : own.close());
      }
    });
  }
}
