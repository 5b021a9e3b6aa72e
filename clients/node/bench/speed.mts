import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { append, Relay, type Connection, type SubscriberOptions } from 'onceward';
import { check, isPostgres, orgs, rule, type Bench, type Rule } from './database.mts';

type Subscribe = (relay: Relay, count: (events: number) => void) => void;

/** Times a backlog from the relay's start until the last event is settled. */
async function timeBacklog(bench: Bench, events: number, subscribe: Subscribe) {
  for (let n = 0; n < events; n += 5000) await bench.appendRules(n, Math.min(n + 5000, events));
  const tidy = isPostgres(bench.db)
    ? ['ANALYZE', 'CHECKPOINT']
    : ['PRAGMA wal_checkpoint(TRUNCATE)'];
  for (const sql of tidy) await bench.run(sql);

  const relay = new Relay({ db: bench.db });
  const { promise: allSeen, resolve } = Promise.withResolvers<undefined>();
  let seen = 0;
  subscribe(relay, (more) => (seen += more) >= events && resolve(undefined));
  const began = performance.now();
  await relay.start();
  await allSeen;
  await bench.awaitSettled(2);
  const seconds = (performance.now() - began) / 1000;
  await relay.stop();
  check('processed', await bench.number('SELECT count(processed_at) FROM outbox_events'), events);
  return { events_per_s: Math.round(events / seconds) };
}

async function timeEffects(bench: Bench, events: number, subscribe: Subscribe) {
  const rows = Array.from({ length: orgs }, (_, org) => `(${org}, 0)`);
  await bench.run(`CREATE TABLE bench_quota (org_id INTEGER PRIMARY KEY, active_rules BIGINT NOT NULL);
    INSERT INTO bench_quota VALUES ${rows.join()}`);
  const result = await timeBacklog(bench, events, subscribe);
  check('effects', await bench.number('SELECT sum(active_rules) FROM bench_quota'), events);
  return result;
}

const countOnSqlite = (tx: Connection) =>
  tx.prepare('UPDATE bench_quota SET active_rules = active_rules + 1 WHERE org_id = ?');

// The rows are locked in order, so that two batches cannot deadlock.
const countAllOnPostgres = `
  WITH totals AS (SELECT org_id, count(*) AS n FROM unnest($1::int[]) AS org_id GROUP BY org_id),
    locked AS (SELECT org_id, n FROM bench_quota JOIN totals USING (org_id) ORDER BY org_id FOR UPDATE OF bench_quota)
  UPDATE bench_quota SET active_rules = active_rules + n FROM locked WHERE bench_quota.org_id = locked.org_id`;

export function drain(bench: Bench, events: number) {
  return timeBacklog(bench, events, (relay, count) =>
    relay.on('bench', 'rule').calls(() => count(1)),
  );
}

export const effect = (bench: Bench, events: number) => effectWith({}, bench, events);

export const effectShared = (bench: Bench, events: number) =>
  effectWith({ sharedCommit: true }, bench, events);

function effectWith(options: SubscriberOptions, bench: Bench, events: number) {
  const text = 'UPDATE bench_quota SET active_rules = active_rules + 1 WHERE org_id = $1';
  const onPostgres = isPostgres(bench.db);
  return timeEffects(bench, events, (relay, count) =>
    relay.on('bench.quota', 'rule', options).adds(async (event, tx) => {
      const { org_id } = event.payload as Rule;
      if (onPostgres) await tx.query({ name: 'count', text, values: [org_id] });
      else countOnSqlite(tx).run(org_id);
      count(1);
    }),
  );
}

export function effectBatch(bench: Bench, events: number) {
  return timeEffects(bench, events, (relay, count) =>
    relay.on('bench.quota', 'rule').addsBatch(async (batch, tx) => {
      const ids = batch.map((event) => (event.payload as Rule).org_id);
      if (isPostgres(bench.db)) {
        await tx.query({ name: 'count', text: countAllOnPostgres, values: [ids] });
      } else {
        const statement = countOnSqlite(tx);
        for (const id of ids) statement.run(id);
      }
      count(batch.length);
    }),
  );
}

/** From before an append until its handler starts, with one event at a time. */
export async function latency(bench: Bench, events: number) {
  const handler = new EventEmitter();
  const relay = new Relay({ db: bench.db });
  relay.on('bench', 'rule').calls(() => handler.emit('start', performance.now()));
  await relay.start();
  await sleep(500);
  const samples: number[] = [];
  for (let n = 0; n < events; n++) {
    const start = once(handler, 'start');
    const began = performance.now();
    await append(bench.connection, 'rule', rule(n));
    samples.push((await start)[0] - began);
    await sleep(20);
  }
  await relay.stop();
  check('processed', await bench.number('SELECT count(processed_at) FROM outbox_events'), events);
  samples.sort((a, b) => a - b);
  const at = (share: number) => Number(samples[Math.floor(share * (events - 1))]?.toFixed(2));
  return { p50_ms: at(0.5), p99_ms: at(0.99) };
}
