import { randomUUID } from 'node:crypto';
import type { DatabaseSync, SQLInputValue } from 'node:sqlite';
import type { ClientBase, Pool } from 'pg';
import { currentAttempt } from './attempt.js';
import type { Payload, Tag } from './events.js';
import { milliseconds, type Duration } from './options.js';
import { isOfTrace, traceHeaders, withoutTrace } from './trace.js';

export interface AppendOptions {
  /** Events with the same ordering key reach each subscriber one after another. */
  key?: string | null;
  /** Whose event it is, such as a tenant. In a handler it defaults to that of the event it handles. */
  group?: string | null;
  headers?: Record<string, string>;
  delay?: Duration;
  /** Sets or replaces this timer, which appends the event after `delay` unless it is cancelled. */
  timer?: string;
  /** The timer is due at most this long after it was first set. Give it with each replacement. */
  maxDelay?: Duration;
  /** On PostgreSQL, where the tables are. In a handler it defaults to the relay's. */
  schema?: string;
}

/** Runs a statement in an ORM's transaction. `values` go between the `parts` of its text. */
export interface Executor {
  dialect: 'postgres' | 'sqlite';
  rowsOf(parts: TemplateStringsArray, values: unknown[]): unknown[] | Promise<unknown[]>;
}

type Target = ClientBase | Pool | DatabaseSync | Executor;

/** A payload that is stored as this JSON text, byte for byte. */
export class RawJson {
  constructor(readonly text: string) {
    JSON.parse(text);
  }
}

export const relaysToNudge = new Set<() => void>();

const known = ['key', 'group', 'headers', 'delay', 'timer', 'maxDelay', 'schema'];
const isText = (text: unknown): text is string =>
  typeof text === 'string' && text.isWellFormed() && !text.includes('\0');

/** Appends an event, which is delivered if and only if the transaction commits. Gives its id. */
export async function append<T extends Tag>(
  tx: Target,
  tag: T,
  payload: Payload<T> | RawJson,
  options: AppendOptions = {},
): Promise<string> {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`append has no option "${unknown}"; it has ${known.join(', ')}`);
  const { key = null, timer, delay, maxDelay } = options;
  if (maxDelay !== undefined && timer === undefined) {
    throw new TypeError('only a timer has a maxDelay; name the timer, or leave that out');
  }
  const inherited = currentAttempt.getStore()?.inherit;
  const group = options.group === undefined ? (inherited?.group ?? null) : options.group;
  const given: unknown = payload;
  const id = newId();
  const values = [
    id,
    checked('tag', tag),
    checked('payload', given instanceof RawJson ? given.text : JSON.stringify(given), 25 * 2 ** 20),
    key === null ? null : checked('key', key),
    group === null ? null : checked('group', group),
    headersOf(options.headers ?? {}, inherited?.headers ?? {}),
  ];

  const executor = executorOf(tx);
  const isPostgres = executor.dialect === 'postgres';
  const now = isPostgres ? "floor(date_part('epoch', statement_timestamp()) * 1000)" : Date.now();
  const mostMs = maxDelay === undefined ? Infinity : milliseconds(maxDelay);
  const due = `${now} + ${Math.min(milliseconds(delay ?? '0s'), mostMs)}`;
  const columns = 'id, event_tag, payload, ordering_key, group_key, headers';
  if (timer === undefined) {
    const [time, value] = delay === undefined ? ['', ''] : [', available_at', `, ${due}`];
    const into = `${table('outbox_events', options)} (${columns}${time})`;
    await execute(executor, `INSERT INTO ${into} VALUES (\0, \0, \0, \0, \0, \0${value})`, values);
  } else {
    const latest = maxDelay === undefined ? 'excluded.due_at' : `t.created_at + ${mostMs}`;
    const sql = `INSERT INTO ${table('outbox_timers', options)} AS t (${columns}, name, due_at)
      VALUES (\0, \0, \0, \0, \0, \0, \0, ${due}) ON CONFLICT (name) DO UPDATE
      SET (${columns}, due_at) = (${columns.replace(/\w+/g, 'excluded.$&')},
        ${isPostgres ? 'least' : 'min'}(excluded.due_at, ${latest}))`;
    await execute(executor, sql, [...values, checked('timer', timer)]);
  }
  nudgeAfterCommit(tx);
  return id;
}

/** Cancels a timer, if and only if the transaction commits. False if it has fired, or was never set. */
export async function cancel(tx: Target, timer: string, options: { schema?: string } = {}) {
  const sql = `DELETE FROM ${table('outbox_timers', options)} WHERE name = \0 RETURNING name`;
  return (await execute(executorOf(tx), sql, [checked('timer', timer)])).length > 0;
}

/** A UUIDv7. */
function newId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

function checked(what: string, text: unknown, mostBytes = 255): string {
  if (isText(text) && text !== '' && Buffer.byteLength(text) <= mostBytes) return text;
  throw new TypeError(`the ${what} must be 1 to ${mostBytes} bytes of well-formed text, no NUL`);
}

function headersOf(
  given: Record<string, string>,
  inherited: Record<string, string>,
): string | null {
  // An event with a trace of its own gets no part of another.
  const hasTrace = (headers: object) => Object.keys(headers).some(isOfTrace);
  const own = hasTrace(given) ? given : { ...given, ...traceHeaders() };
  const all = Object.entries({ ...(hasTrace(own) ? withoutTrace(inherited) : inherited), ...own });
  if (all.length === 0) return null;
  if (!all.flat().every(isText)) throw new TypeError('each header must be well-formed text');
  return checked('headers', JSON.stringify(Object.fromEntries(all)), 2 ** 16);
}

function table(name: string, options: AppendOptions): string {
  const schema = options.schema ?? currentAttempt.getStore()?.schema;
  return schema ? `"${checked('schema', schema).replaceAll('"', '""')}".${name}` : name;
}

/** In `sql`, a NUL stands for each of the values. */
function execute(executor: Executor, sql: string, values: unknown[]) {
  const parts = sql.split('\0');
  return executor.rowsOf(Object.assign(parts, { raw: parts }), values);
}

function executorOf(tx: Target): Executor {
  const has = (method: string) => typeof Reflect.get(Object(tx), method) === 'function';
  if (has('rowsOf')) return tx as Executor;
  const onPostgres: Executor['rowsOf'] = async (parts, values) => {
    const text = parts.reduce((sql, part, n) => `${sql}$${n}${part}`);
    return (await (tx as ClientBase).query(text, values)).rows;
  };
  const onSqlite: Executor['rowsOf'] = (parts, values) =>
    (tx as DatabaseSync).prepare(parts.join('?')).all(...(values as SQLInputValue[]));
  if (has('query')) return { dialect: 'postgres', rowsOf: onPostgres };
  if (has('prepare')) return { dialect: 'sqlite', rowsOf: onSqlite };
  throw new TypeError('give a client of pg, a DatabaseSync, fromDrizzle(tx) or fromKysely(tx)');
}

const awaitingCommit = new WeakSet<object>();

// Only a shortcut for the relays of this process. They, and all others, also watch the database.
function nudgeAfterCommit(tx: Target): void {
  if (relaysToNudge.size === 0 || awaitingCommit.has(tx)) return;
  const client = tx as ClientBase;
  const nudge = () => {
    if (client.getTransactionStatus?.() === 'T') return void client.once('drain', nudge);
    awaitingCommit.delete(tx);
    for (const nudgeRelay of relaysToNudge) nudgeRelay();
  };
  awaitingCommit.add(tx);
  if ('getTransactionStatus' in tx) nudge();
  else setImmediate(nudge);
}
