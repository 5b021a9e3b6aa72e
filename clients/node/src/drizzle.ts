import type { DatabaseSync, SQLInputValue } from 'node:sqlite';
import { sql } from 'drizzle-orm';
import type { Executor } from './append.js';
import type { Adapter, Connection } from './options.js';

/** Gives handlers a Drizzle transaction. `connect` makes your database on the relay's connection. */
export function drizzleAdapter<Tx>(
  connect: (connection: Connection) => { transaction(work: (tx: Tx) => Promise<void>): unknown },
): Adapter<Tx> {
  return async (connection, work) => connect(connection).transaction(work);
}

type Runs<Method extends string> = Record<Method, (query: never) => unknown>;

/** For `append` and `cancel`, in a Drizzle transaction on `pg` or on SQLite. */
export function fromDrizzle(tx: Runs<'execute'> | Runs<'all'>): Executor {
  const query: Executor['rowsOf'] = (parts, values) => sql(parts, ...values) as never;
  if ('all' in tx) {
    return { dialect: 'sqlite', rowsOf: (...args) => tx.all(query(...args) as never) as unknown[] };
  }
  const rowsOf: Executor['rowsOf'] = async (...args) =>
    ((await tx.execute(query(...args) as never)) as { rows: [] }).rows;
  return { dialect: 'postgres', rowsOf };
}

/** What `drizzle` of `drizzle-orm/sqlite-proxy` needs, to work on `node:sqlite`. */
export function sqliteProxy(db: DatabaseSync) {
  return async (
    text: string,
    values: SQLInputValue[],
    method: 'run' | 'all' | 'values' | 'get',
  ) => {
    const statement = db.prepare(text);
    statement.setReturnArrays(true);
    return { rows: statement[method === 'values' ? 'all' : method](...values) as unknown[] };
  };
}
