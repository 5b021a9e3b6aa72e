// It compiles only if each marked line does not.

import type { DatabaseSync } from 'node:sqlite';
import { append, RawJson, Relay } from 'onceward';

declare module 'onceward' {
  interface Events {
    'order.placed': { id: number };
    'order.paid': { id: number; cents: number };
    'user.renamed': { name: string };
  }
}

declare const db: DatabaseSync;
declare function expectType<T>(value: T): void;

await append(db, 'order.placed', { id: 1 });
await append(db, 'order.placed', new RawJson('{"id":1}'));
// @ts-expect-error: no such tag
await append(db, 'order.plased', { id: 1 });
// @ts-expect-error: the payload of another tag
await append(db, 'order.placed', { name: 'a' });

const relay = new Relay<DatabaseSync>({ db: 'app.db' });
// @ts-expect-error: no such tag
relay.on('s', ['order.plased']);

relay.on('s', ['order.*']).adds((event, tx) => {
  expectType<number>(event.payload.id);
  // @ts-expect-error: only one of the tags has it
  expectType<unknown>(event.payload.cents);
  if (event.tag === 'order.paid') expectType<number>(event.payload.cents);
  // @ts-expect-error: that is pg's
  tx.query('SELECT 1');
});

relay.on('t', 'user.renamed').callsBatch((events) => {
  // @ts-expect-error: it is a string
  expectType<number | undefined>(events[0]?.payload.name);
});
relay.on('u', ['onceward.dead_letter']).calls((event) => expectType<string>(event.payload.error));
