// A shop on PostgreSQL, whose URL is in DATABASE_URL.

import assert from 'node:assert/strict';
import { append, cancel, migrate, PermanentError, Relay } from 'onceward';
import { drain } from 'onceward/testing';
import pg from 'pg';

declare module 'onceward' {
  interface Events {
    'order.placed': { id: number; cents: number };
    'order.unpaid': { id: number };
    RuleActivated: { org: string };
  }
}

const charges = new Map<string, number>();

/** Stands for a payment provider, which drops a repeat by its key. */
async function charge(cents: number, key: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  charges.set(key, cents);
  return `charge-${key}`;
}

const relay = new Relay<pg.PoolClient>({ db: process.env.DATABASE_URL, timeout: '10s' });

relay.on('stats.revenue', ['order.placed']).adds(async (event, tx) => {
  await tx.query('UPDATE revenue SET cents = cents + $1', [event.payload.cents]);
});

relay
  .on('payments.charge', ['order.placed'], { rate: '50/1s' })
  .calls(async ({ payload }, call) => {
    if (payload.cents === 0) throw new PermanentError('there is nothing to charge');
    const id = await charge(payload.cents, call.idempotencyKey, call.signal);
    await call.commit(async (tx) => {
      await tx.query('UPDATE orders SET charge = $1 WHERE id = $2', [id, payload.id]);
      await cancel(tx, `remind-${payload.id}`);
    });
  })
  .onDead(async ({ payload }, failure, tx) => {
    await tx.query('UPDATE orders SET problem = $1 WHERE id = $2', [failure.error, payload.id]);
  });

await migrate({ db: process.env.DATABASE_URL });
const client = new pg.Client(process.env.DATABASE_URL);
await client.connect();
await client.query(`CREATE TABLE orders (id integer PRIMARY KEY, charge text, problem text);
  CREATE TABLE revenue AS SELECT 0 AS cents`);

async function placeOrder(id: number, cents: number): Promise<void> {
  await client.query('BEGIN');
  await client.query('INSERT INTO orders VALUES ($1)', [id]);
  await append(client, 'order.placed', { id, cents }, { key: `order-${id}`, group: 'acme' });
  await append(client, 'order.unpaid', { id }, { timer: `remind-${id}`, delay: '3d' });
  await client.query('COMMIT');
}

await placeOrder(1, 500);
await drain(relay);
assert.deepEqual((await client.query('SELECT cents FROM revenue')).rows, [{ cents: 500 }]);

assert.deepEqual([...charges.values()], [500]);
await placeOrder(2, 0);
await drain(relay, { mayFail: true });
const { rows } = await client.query(
  'SELECT charge IS NOT NULL AS paid, problem FROM orders ORDER BY id',
);
assert.deepEqual(rows, [
  { paid: true, problem: null },
  { paid: false, problem: 'there is nothing to charge' },
]);
assert.deepEqual((await client.query('SELECT name FROM outbox_timers')).rows, [
  { name: 'remind-2' },
]);
await client.end();

await relay.start();
process.once('SIGTERM', () => void relay.stop());

process.kill(process.pid, 'SIGTERM');
