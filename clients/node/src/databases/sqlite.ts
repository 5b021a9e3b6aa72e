import type { DatabaseSync, DatabaseSyncOptions, StatementSync } from 'node:sqlite';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { currentAttempt } from '../attempt.js';
import type { Statement } from '../engine/protocol.js';
import type { Connection } from '../options.js';
import type { Database, Held } from './database.js';
import { overlay, type Loan } from './loan.js';

const busy = 5;
const runs = ['run', 'get', 'all', 'iterate'] as const;

/** The one connection, which runs get in the order in which they asked. */
class Sqlite implements Database {
  readonly rollback: Statement[] = [['ROLLBACK']];
  private opened?: DatabaseSync;
  private readonly prepared = new Map<string, StatementSync>();
  private line: Promise<unknown> = Promise.resolve();
  private loan?: Loan;
  /** One that is left open would hold an old snapshot, and so keep the connection from writing. */
  private readonly iterators: Iterator<unknown>[] = [];

  constructor(private readonly connect: () => DatabaseSync) {}

  private get db(): DatabaseSync {
    return (this.opened ??= this.connect());
  }

  async take(): Promise<Held> {
    const before = this.line;
    const { promise, resolve: passOn } = Promise.withResolvers<undefined>();
    this.line = promise;
    // In a turn of its own, the transaction has no other code of the program's between its awaits.
    await before.then(() => nextTurn());
    let isHeld = true;
    const run = async (statements: Statement[]) => {
      if (!isHeld) throw new Error('the transaction was rolled back');
      return this.run(statements);
    };
    return {
      isLost: false,
      run,
      begin: async (statements, mayWait) => {
        // SQLite's own wait would block the event loop, and so whoever has the lock in this process.
        while (isHeld && !this.tryToBegin()) {
          if (!mayWait()) return null;
          await sleep(1);
        }
        return run(statements);
      },
      lend: (loan) => this.lend(loan),
      release: () => {
        if (!isHeld) return;
        isHeld = false;
        passOn(undefined);
        this.run(this.opened?.isTransaction ? [['ROLLBACK']] : []);
      },
    };
  }

  close(): void {
    void this.line.then(() => this.opened?.close());
  }

  private tryToBegin(): boolean {
    try {
      if (!this.db.isTransaction) this.run([['BEGIN IMMEDIATE']]);
      return true;
    } catch (error) {
      if (((error as { errcode: number }).errcode & 0xff) === busy) return false;
      throw error;
    }
  }

  private run(statements: Statement[]): string[] {
    for (const iterator of this.iterators.splice(0)) iterator.return?.();
    let rows: unknown[] = [];
    for (const [sql, ...values] of statements) {
      let statement = this.prepared.get(sql);
      if (!statement) {
        this.prepared.set(sql, (statement = this.db.prepare(sql)));
        statement.setReturnArrays(true);
      }
      rows = statement.all(...values);
    }
    return (rows as unknown[][]).map((row) => String(row[0]));
  }

  private lend(own: Loan): Connection {
    const { db } = this;
    this.loan = own;
    const guarded =
      (sql: string, target: object, method: (...args: never[]) => unknown) =>
      (...args: unknown[]) => {
        // A handler may use a statement that an earlier one has prepared.
        const now = this.loan;
        const loan = now && now.owner === currentAttempt.getStore() ? now : own;
        if (loan.absorbs(sql)) return { changes: 0, lastInsertRowid: 0 };
        loan.check(sql, db.isOpen && db.isTransaction);
        const result = Reflect.apply(method, target, args);
        if (method.name === 'iterate') this.iterators.push(result);
        return result;
      };
    const prepare = (sql: string, ...options: []) => {
      const statement = db.prepare(sql, ...options);
      const guard = (name: (typeof runs)[number]) => guarded(sql, statement, statement[name]);
      return overlay(statement, Object.fromEntries(runs.map((name) => [name, guard(name)])));
    };
    const exec = (sql: string) => void guarded(sql, db, db.exec)(sql);
    return overlay(db, { prepare, exec, close: () => undefined }) as Connection;
  }
}

export function openSqlite(path: string, options: DatabaseSyncOptions): Database {
  return new Sqlite(() => {
    // Loaded only now, as Node.js 22 warns that it is experimental.
    const db = new (process.getBuiltinModule('node:sqlite').DatabaseSync)(path, options);
    db.exec('PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY');
    // The engine makes the checkpoints, in a way that is safe with every version of SQLite.
    db.exec('PRAGMA wal_autocheckpoint = 0');
    return db;
  });
}
