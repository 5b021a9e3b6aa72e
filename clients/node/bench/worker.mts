// A process for the workloads that kill. Its arguments are the database, and its role.

import { setTimeout as sleep } from 'node:timers/promises';
import { Relay, type Connection } from 'onceward';
import { isPostgres, type Rule } from './database.mts';

const [, , db = '', role] = process.argv;
const log = { level: 'error' } as const;

function note(tx: Connection, n: number, key: string | null): unknown {
  return isPostgres(db)
    ? tx.query('INSERT INTO bench_effects (n, key) VALUES ($1, $2)', [n, key])
    : tx.prepare('INSERT INTO bench_effects (n, key) VALUES (?, ?)').run(n, key);
}

function forChaos(): Relay {
  const quick = { timeout: '1s', lease: '2s', retryDelay: '10ms', maxRetryDelay: '100ms' };
  const relay = new Relay({ db, log, maxAttempts: 'unlimited', ...quick });
  relay.on('bench.ledger', 'rule').adds(async ({ payload, key }, tx) => {
    const luck = Math.random();
    if (luck < 0.0001) await sleep(1500);
    await note(tx, (payload as Rule).n, key);
    if (luck > 0.998) throw new Error('a failure after the write');
  });
  return relay;
}

/** With default settings. It tells of each start, and never ends a first attempt. */
function forTakeover(): Relay {
  const relay = new Relay({ db, log });
  relay.on('bench.ledger', 'rule').adds(async ({ payload, attempt }, tx) => {
    await note(tx, (payload as Rule).n, null);
    process.send?.('start');
    if (attempt === 1) await new Promise(() => undefined);
  });
  return relay;
}

process.on('disconnect', () => process.exit());
const own = role === 'chaos' ? forChaos() : forTakeover();
// An engine that is killed before it is ready fails the start.
const start = (): Promise<void> =>
  own
    .start()
    .catch((error: Error) => (/SIGKILL/.test(error.message) ? start() : Promise.reject(error)));
await start();
process.send?.('ready');
