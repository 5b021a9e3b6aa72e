import type { DatabaseSync, DatabaseSyncOptions } from 'node:sqlite';
import type { PoolClient, PoolConfig } from 'pg';

/** A number and a unit, such as `250ms`, `30s`, `2m`, `1h` or `7d`. */
export type Duration = string;

/** It is one of the two, by the relay's database. Write `Relay<PoolClient>` to have that checked. */
export type Connection = PoolClient & DatabaseSync;

/** Calls `work` inside an ORM's transaction on `connection`, and passes on what it throws. */
export type Adapter<Tx> = (
  connection: Connection,
  work: (tx: Tx) => Promise<void>,
) => Promise<unknown>;

interface Policy {
  timeout?: Duration;
  lease?: Duration;
  maxAttempts?: number | 'unlimited';
  retryDelay?: Duration;
  maxRetryDelay?: Duration;
  concurrency?: number;
}

export interface SubscriberOptions extends Policy {
  start?: 'beginning' | 'now';
  formerly?: string;
  identity?: string;
  maxBatch?: number;
  sharedCommit?: boolean;
  maxRunning?: number;
  rate?: string;
  groupMaxRunning?: number;
  groupRate?: string;
  breakerFailures?: number;
  breakerWait?: Duration;
}

/** But for the last three, these are the settings of the worker's file. */
export interface RelayOptions<Tx = Connection> extends Policy {
  /** A PostgreSQL URL or a SQLite path. */
  db: string | undefined;
  schema?: string;
  migrate?: boolean;
  start?: 'now';
  pollInterval?: Duration;
  shutdownGrace?: Duration;
  deliverTwice?: boolean;
  inheritHeaders?: string[];
  retention?: { processed?: Duration; receipts?: Duration; keep?: string[]; interval?: Duration };
  log?: { level?: 'debug' | 'info' | 'warning' | 'error'; format?: 'text' | 'json' };
  postgres?: { maxConnections?: number };
  admin?: { listen: string; tokenEnv?: string; [setting: string]: unknown };
  inbox?: { listen: string; tokenEnv?: string; [setting: string]: unknown };
  adapter?: Adapter<Tx>;
  /** For the connections that handlers get. */
  driverOptions?: PoolConfig | DatabaseSyncOptions;
  /** The path of the `onceward` program: else `ONCEWARD_ENGINE`, else the one in this package. */
  engine?: string;
}

export const longestTimerMs = 2 ** 31 - 1;
const unitsMs: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

export function milliseconds(duration: Duration): number {
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(duration) ?? [];
  const length = Math.ceil(Number(count) * Number(unitsMs[unit]));
  if (length <= 36500 * 864e5) return length;
  throw new TypeError(`${JSON.stringify(duration)} is not a duration like '250ms' or '7d'`);
}

/** The options with their names as the engine spells them. */
export function forEngine(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(forEngine);
  // JSON would make null of these, which means that the option is not set.
  if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
  if (typeof value !== 'object' || value === null) return value;
  const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [snake(k), forEngine(v)]));
}

/** An error of the engine's, with the names of options as they are spelt here. */
export function fromEngine(error: string): string {
  const nameOrOption =
    /subscriber "[^"]*"|\b(max|retry|poll|shutdown|deliver|inherit|breaker|group|shared)(_(?!key)[a-z]+)+\b/g;
  return error.replace(nameOrOption, (found, isOption) =>
    isOption ? found.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()) : found,
  );
}
