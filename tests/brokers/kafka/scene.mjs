// What the cases of Kafka have in common.

import assert from 'node:assert/strict';
import { Database } from '../../clients/support/database.mjs';
import { isPostgres } from '../../clients/support/stores.mjs';
import { until } from '../../clients/support/waiting.mjs';
import { Worker } from '../worker.mjs';
import { Cluster } from './cluster.mjs';

/** Each case has its own cluster, and mostly waits. */
export const together = { concurrency: 16 };

export const range = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);

function toml(value) {
  if (typeof value !== 'object' || Array.isArray(value)) return JSON.stringify(value);
  return `{ ${settings(value).join(', ')} }`;
}
const settings = (all) => Object.entries(all).map(([name, it]) => `"${name}" = ${toml(it)}`);
const table = (name, all) => [name, ...settings(all), ''].join('\n');

/** The subscriber `log`. Any failed attempt makes a dead letter, unless `more` says otherwise. */
export function publisherTable(brokers, more) {
  const retries = { max_attempts: 1, retry_delay: '100ms', max_retry_delay: '100ms' };
  const own = { name: 'log', type: 'kafka', tags: ['order*'], brokers, ...retries };
  return (
    table('[relay]', { poll_interval: '100ms', shutdown_grace: '10m' }) +
    table('[[subscriber]]', { ...own, ...more })
  );
}

/**
 * The source `shop`. A rebalance of the mock takes nearly as long as a session. Its first takes
 * 3 s, and never ends if the session is no longer.
 */
export function sourceTable(brokers, { properties, ...more } = {}) {
  const brisk = { 'session.timeout.ms': '3200', 'heartbeat.interval.ms': '300' };
  const own = { name: 'shop', type: 'kafka', brokers, topics: ['orders'] };
  return table('[[source]]', { ...own, properties: { ...brisk, ...properties }, ...more });
}

export const debugLog = table('[log]', { level: 'debug' });

/** Keeps a worker's log, but out of the test's output. */
export function quiet(worker) {
  worker.child.stderr.removeAllListeners('data').on('data', (text) => (worker.log += text));
  return worker;
}

/** Waits until that publisher or source is down for such a cause. */
export function hasProblem(worker, name, pattern) {
  return worker.until(async () => pattern.test((await worker.statusOf(name))?.problem ?? ''));
}

export function healthBecomes(worker, status) {
  return worker.until(async () => (await worker.get('/healthz')).status === status);
}

/** The value of the one series that starts so. */
export async function metric(worker, start) {
  const lines = (await (await worker.get('/metrics')).text()).split('\n');
  const found = lines.filter((line) => line.startsWith(start));
  assert.equal(found.length, 1, `${start} in ${found}`);
  return Number(found[0].split(' ').at(-1));
}

/** Says that the payloads of each key are `{"n": ...}`, and count up through `numbers`. */
export function assertInOrder(pairs, keys, numbers) {
  const seen = {};
  for (const [key, payload] of pairs) (seen[key] ??= []).push(JSON.parse(payload).n);
  assert.deepEqual(seen, Object.fromEntries(keys.map((key) => [key, numbers])));
}

/** A database, a cluster with the topic `orders`, and the means to run the source `shop`. */
export class SourceScene {
  static keys = range(8).map((n) => `key-${n}`);
  #rounds = 0;

  static async for(t, { topics = { orders: 4 }, size } = {}) {
    const [db, cluster] = await Promise.all([Database.for(t), Cluster.for(t, topics, size)]);
    return Object.assign(new SourceScene(), { t, db, cluster });
  }

  start(more, tables = '') {
    return new Worker(this.t, this.db, sourceTable(this.cluster.brokers, more) + tables);
  }

  /** In the order in which they were stored. */
  events() {
    return this.db.query(
      `SELECT event_tag AS tag, ordering_key AS key, group_key, payload, headers, failed_at,
       last_error FROM outbox_events ORDER BY ${isPostgres ? 'seq' : 'rowid'}`,
    );
  }

  committed(group = 'onceward-shop') {
    return this.cluster.committed(group, 'orders');
  }

  commits(count, group) {
    return until(async () => (await this.committed(group)) === count);
  }

  /** Produces so many more messages for each key. Two keys share each of four partitions. */
  async produceRounds(count, properties) {
    const messages = range(count, this.#rounds).flatMap((n) =>
      SourceScene.keys.map((key, at) => ({ key, body: `{"n":${n}}`, partition: at % 4 })),
    );
    this.#rounds += count;
    await this.cluster.produce('orders', messages, properties);
  }

  get produced() {
    return this.#rounds * SourceScene.keys.length;
  }

  /** Waits for all of `produceRounds`, and says that each is there once and in order. */
  async storesAll() {
    const count = 'SELECT count(*) AS n FROM outbox_events';
    await until(async () => (await this.db.query(count))[0].n >= this.produced);
    const pairs = (await this.events()).map(({ key, payload }) => [key, payload]);
    assertInOrder(pairs, SourceScene.keys, range(this.#rounds));
  }

  /** Also waits until no message could come again. */
  async finishesAll() {
    await this.commits(this.produced);
    await this.storesAll();
  }
}
