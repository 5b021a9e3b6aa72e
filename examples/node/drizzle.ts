// Drizzle on PostgreSQL, whose URL is in DATABASE_URL.

import assert from 'node:assert/strict';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import { append, migrate, Relay } from 'onceward';
import { drizzleAdapter, fromDrizzle } from 'onceward/drizzle';
import { drain } from 'onceward/testing';

const url = String(process.env.DATABASE_URL);
const invoices = pgTable('invoices', { orderId: integer('order_id') });
const schema = { invoices };
const db = drizzle(url, { schema });
await db.execute('CREATE TABLE invoices (order_id integer)');
await migrate({ db: url });

const adapter = drizzleAdapter((client) => drizzle(client, { schema }));
const relay = new Relay({ db: url, adapter });
relay.on('billing.invoices', ['order.placed']).adds(async (event, tx) => {
  await tx.insert(invoices).values({ orderId: event.payload.id });
});

await db.transaction((tx) => append(fromDrizzle(tx), 'order.placed', { id: 1, cents: 500 }));

await drain(relay);
assert.deepEqual(await db.query.invoices.findMany(), [{ orderId: 1 }]);
await db.$client.end();
