import type { DatabaseSync, SQLInputValue } from 'node:sqlite';
import { Kysely, PostgresDialect, sql, SqliteDialect } from 'kysely';
import type { KyselyConfig, QueryExecutorProvider, Transaction } from 'kysely';
import type { Executor } from './append.js';
import type { Adapter } from './options.js';

/** Gives handlers a Kysely transaction. `config` has your plugins and your log. */
export function kyselyAdapter<DB>(
  config: Omit<KyselyConfig, 'dialect'> = {},
): Adapter<Transaction<DB>> {
  return (connection, work) => {
    const pool = { connect: async () => connection, end: async () => undefined, options: {} };
    const dialect =
      'prepare' in connection ? sqliteDialect(connection) : new PostgresDialect({ pool });
    return new Kysely<DB>({ ...config, dialect }).transaction().execute(work);
  };
}

/** For `append` and `cancel`, in a Kysely transaction on PostgreSQL or SQLite. */
export function fromKysely(tx: QueryExecutorProvider): Executor {
  return {
    dialect: sql`${0}`.compile(tx).sql === '$1' ? 'postgres' : 'sqlite',
    rowsOf: async (parts, values) => (await sql(parts, ...values).execute(tx)).rows,
  };
}

/** Kysely's dialect for `node:sqlite`. */
export function sqliteDialect(db: DatabaseSync): SqliteDialect {
  const prepare = (text: string) => {
    const statement = db.prepare(text);
    return {
      reader: statement.columns().length > 0,
      all: (values: readonly unknown[]) => statement.all(...(values as SQLInputValue[])),
      run: (values: readonly unknown[]) => statement.run(...(values as SQLInputValue[])),
      iterate: (values: readonly unknown[]) => statement.iterate(...(values as SQLInputValue[])),
    };
  };
  return new SqliteDialect({ database: { prepare, close: () => db.close() } });
}
