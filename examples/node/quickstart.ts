// Counts a rule once. It needs only `npm install onceward`.

import { DatabaseSync } from 'node:sqlite';
import { append, Relay } from 'onceward';

const db = new DatabaseSync('app.db', { timeout: 5000 });
db.exec('CREATE TABLE IF NOT EXISTS quota (org TEXT PRIMARY KEY, rules INTEGER)');

const relay = new Relay({ db: 'app.db' }); // or a postgres:// URL, and `tx` is then a client of pg
relay.on('billing.quota', ['RuleActivated']).adds((event, tx) => {
  const count = 'INSERT INTO quota VALUES (?, 1) ON CONFLICT DO UPDATE SET rules = rules + 1';
  tx.prepare(count).run(event.payload.org);
  console.log('counted a rule of', event.payload.org);
});
await relay.start(); // It runs until relay.stop().

db.exec('BEGIN IMMEDIATE');
await append(db, 'RuleActivated', { org: 'acme' });
db.exec('COMMIT');
