// What the cases of a publisher and of a source begin with, and what they check in the end.

import assert from 'node:assert/strict';
import { Database } from '../../clients/support/database.mjs';
import { Worker } from '../worker.mjs';
import { Server } from './server.mjs';

const toml = (keys) =>
  Object.entries(keys)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`)
    .join('');

/** The table of the subscriber `bus`. Its first failed attempt makes a dead letter. */
export const publisher = ({ url }, keys = {}) =>
  `[[subscriber]]\n${toml({ name: 'bus', type: 'nats', tags: ['*'], url, max_attempts: 1, ...keys })}`;

/** The table of the source `shop`. */
export const source = ({ url }, keys = {}) =>
  `[[source]]\n${toml({ name: 'shop', type: 'nats', url, stream: 'EVENTS', ...keys })}`;

/** A database and a running server, which gets the `options`. */
export async function scene(t, options) {
  const db = await Database.for(t);
  const server = await Server.for(t, options);
  return {
    db,
    server,
    publishing: (keys, more) => new Worker(t, db, publisher(server, keys), more),
    reading: (keys, more) => new Worker(t, db, source(server, keys), more),
  };
}

/** Waits until it is down for that reason. */
export function complains(worker, name, reason) {
  return worker.until(async () => reason.test((await worker.statusOf(name))?.problem));
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);
const keyOf = (n) => `key-${n % 7}`;

/** Events and messages whose payloads count up, over a few keys. */
export const keyedEvents = (count, from) =>
  range(count, from).map((n) => ({ tag: 'a', key: keyOf(n), payload: `${n}` }));
export const keyedMessages = (count, from) =>
  range(count, from).map((n) => ({ headers: { key: keyOf(n) }, body: n }));

function assertInOrder(pairs, count) {
  const byKey = (all) => Map.groupBy(all, ([key]) => key);
  assert.deepEqual(byKey(pairs), byKey(range(count).map((n) => [keyOf(n), n])));
}

/** Waits for all events, and checks that the stream has `keyedEvents(count)` once and in order. */
export async function assertPublished({ db, server }, worker, count) {
  const unfinished = 'SELECT 1 FROM outbox_events WHERE processed_at IS NULL AND failed_at IS NULL';
  await worker.until(async () => (await db.query(`${unfinished} LIMIT 1`)).length === 0);
  const dead = await db.query('SELECT last_error FROM outbox_events WHERE failed_at IS NOT NULL');
  assert.deepEqual(dead, []);
  const messages = await server.messages();
  assertInOrder(
    messages.map(({ headers, body }) => [headers.key, Number(body)]),
    count,
  );
}

/** The events of the source `shop`. Those of a key are in their order. */
export async function received(db) {
  const rows = await db.query(
    `SELECT event_tag AS tag, payload, ordering_key AS key, group_key, headers, failed_at, last_error
     FROM outbox_events WHERE event_tag LIKE 'shop.%' ORDER BY position, id`,
  );
  return rows.map((row) => ({ ...row, headers: JSON.parse(row.headers ?? '{}') }));
}

export const payloadsIn = async (db) => (await received(db)).map((row) => row.payload).sort();

/** Waits for all messages, and checks that `keyedMessages(count)` are stored once and in order. */
export async function assertStored({ db, server }, count) {
  await server.allAcknowledged();
  assertInOrder(
    (await received(db)).map(({ key, payload }) => [key, Number(payload)]),
    count,
  );
}
