// Uses the names of release 0.2's npm package. It must go on passing as it is.

import assert from 'node:assert/strict';
import { DatabaseSync } from 'node:sqlite';
import * as onceward from 'onceward';

const { append, cancel, migrate, RawJson, Relay } = onceward;
const { PauseSubscriber, PermanentError, RetryAfter, Snooze } = onceward;

await migrate({ db: 'app.db' });
const db = new DatabaseSync('app.db', { timeout: 5000 });
db.exec('CREATE TABLE done (what TEXT); BEGIN IMMEDIATE');
await append(db, 'order.placed', new RawJson('{"n":1.0}'), {
  key: 'k',
  group: 'acme',
  headers: { tenant: 'acme' },
});
await append(db, 'order.unpaid', {}, { timer: 'remind', delay: '1h', maxDelay: '2h' });
assert.equal(await cancel(db, 'remind'), true);
db.exec('COMMIT');

const relay = new Relay({
  db: 'app.db',
  timeout: '30s',
  maxAttempts: 3,
  retryDelay: '1h',
  pollInterval: '1s',
  shutdownGrace: '10s',
  inheritHeaders: ['tenant'],
  retention: { keep: ['order.*'] },
  log: { level: 'error' },
});
const note = (tx, what) => tx.prepare('INSERT INTO done VALUES (?)').run(what);
const on = (name, options) => relay.on(name, ['order.*'], options);
const throwing = (error) => () => Promise.reject(error);

on('sets', { sharedCommit: true, start: 'beginning' }).sets((event, tx, delivery) => {
  const { id, tag, payload, rawPayload, key, group, headers, attempt } = event;
  assert.ok(id && !delivery.signal.aborted && !delivery.stopping.aborted);
  assert.deepEqual(
    [tag, payload.n, rawPayload, key, group, headers.tenant, attempt],
    ['order.placed', 1, '{"n":1.0}', 'k', 'acme', 'acme', 1],
  );
  note(tx, 'sets');
});
on('adds', { maxRunning: 2, rate: '9/1s' }).adds((_, tx) => note(tx, 'adds'));
on('calls', { groupMaxRunning: 2, groupRate: '9/1s' }).calls(async (_, call) => {
  assert.ok(call.idempotencyKey);
  await call.commit((tx) => note(tx, 'calls'));
});
on('setsBatch', { maxBatch: 10 }).setsBatch((_, tx) => note(tx, 'setsBatch'));
on('addsBatch', { formerly: 'batch' }).addsBatch((_, tx) => note(tx, 'addsBatch'));
on('callsBatch').callsBatch((_, [call]) => call.commit((tx) => note(tx, 'callsBatch')));
on('dies')
  .calls(throwing(new PermanentError('dead')))
  .onDead((_, failure, tx) => note(tx, failure.error));
on('retries', { breakerFailures: 5, breakerWait: '1m' }).calls(
  throwing(new RetryAfter('1h', 'busy', { hold: 'group', holdFor: '1m' })),
);
on('snoozes').calls(throwing(new Snooze('1h')));
on('pauses').calls(throwing(new PauseSubscriber('gone')));

const { failed, retried } = await relay.drainOnce();
assert.deepEqual([failed, retried], [1, 1]);
await relay.drainOnce();
await relay.start();
assert.equal((await relay.stop()).abandoned, 0);

const done = db.prepare('SELECT what FROM done ORDER BY what').all();
console.log(done.map((row) => row.what).join(' '));
