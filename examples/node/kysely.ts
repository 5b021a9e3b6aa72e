// Kysely on SQLite.

import assert from 'node:assert/strict';
import { DatabaseSync } from 'node:sqlite';
import { Kysely } from 'kysely';
import { append, migrate, Relay } from 'onceward';
import { fromKysely, kyselyAdapter, sqliteDialect } from 'onceward/kysely';
import { drain } from 'onceward/testing';

interface Tables {
  invoices: { order_id: number };
}

const db = new Kysely<Tables>({
  dialect: sqliteDialect(new DatabaseSync('shop.db', { timeout: 5000 })),
});
await db.schema.createTable('invoices').addColumn('order_id', 'integer').execute();
await migrate({ db: 'shop.db' });

const relay = new Relay({ db: 'shop.db', adapter: kyselyAdapter<Tables>() });
relay.on('billing.invoices', ['order.placed']).adds(async (event, tx) => {
  await tx.insertInto('invoices').values({ order_id: event.payload.id }).execute();
});

await db
  .transaction()
  .execute((tx) => append(fromKysely(tx), 'order.placed', { id: 1, cents: 500 }));

await drain(relay);
assert.equal((await db.selectFrom('invoices').selectAll().execute()).length, 1);
