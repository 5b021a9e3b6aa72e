import { randomUUID } from 'node:crypto';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import { append, migrate, type AppendOptions } from 'onceward';
import pg from 'pg';

export const orgs = 1000;
export const isPostgres = (db: string): boolean => /^postgres(ql)?:/.test(db);

export interface Rule {
  id: string;
  org_id: number;
  n: number;
  pad: string;
}

export const rule = (n: number): Rule => ({
  id: randomUUID(),
  org_id: n % orgs,
  n,
  pad: 'x'.repeat(120),
});

/** The benchmark's own connection. */
export class Bench {
  readonly db: string;
  readonly connection: pg.Client | DatabaseSync;

  private constructor(db: string) {
    this.db = db;
    this.connection = isPostgres(db)
      ? new pg.Client(db)
      : new DatabaseSync(db, { timeout: 60_000 });
  }

  static async open(db: string): Promise<Bench> {
    await migrate({ db });
    const bench = new Bench(db);
    if (bench.connection instanceof pg.Client) await bench.connection.connect();
    if ((await bench.number('SELECT count(*) FROM outbox_events')) > 0) {
      throw new Error('the database holds events; give an empty one');
    }
    return bench;
  }

  async run(sql: string): Promise<void> {
    await (this.connection instanceof pg.Client
      ? this.connection.query(sql)
      : this.connection.exec(sql));
  }

  async number(sql: string): Promise<number> {
    const { connection } = this;
    const row: unknown =
      connection instanceof pg.Client
        ? (await connection.query(sql)).rows[0]
        : connection.prepare(sql).get();
    return Number(Object.values(row as object)[0]);
  }

  /** Appends the rules from `from` up to `to`, in one transaction. */
  async appendRules(from: number, to: number, options: (n: number) => AppendOptions = () => ({})) {
    await this.run(isPostgres(this.db) ? 'BEGIN' : 'BEGIN IMMEDIATE');
    for (let n = from; n < to; n++) await append(this.connection, 'rule', rule(n), options(n));
    await this.run('COMMIT');
  }

  async awaitSettled(pollMs: number): Promise<void> {
    const open =
      'SELECT 1 FROM outbox_events WHERE processed_at IS NULL AND failed_at IS NULL LIMIT 1';
    while (await this.number(`SELECT count(*) FROM (${open}) AS one`)) await sleep(pollMs);
  }

  async close(): Promise<void> {
    await (this.connection instanceof pg.Client ? this.connection.end() : this.connection.close());
  }
}

export function check(what: string, found: number, expected: number): void {
  if (found !== expected) throw new Error(`${what}: ${found}, and not ${expected}`);
}
