import type { DatabaseSync, DatabaseSyncOptions, StatementSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import { currentAttempt } from '../attempt.js';
import type { Statement } from '../engine/protocol.js';
import type { Connection } from '../options.js';
import type { Database, Held } from './database.js';
import { overlay, type Loan } from './loan.js';

const busy = 5;

/** The one connection, which runs get in the order in which they asked. */
class Sqlite implements Database {
  private opened?: DatabaseSync;
  private readonly prepared = new Map<string, StatementSync>();
  private line: Promise<unknown> = Promise.resolve();
  private loan?: Loan;

  constructor(private readonly connect: () => DatabaseSync) {}

  private get db(): DatabaseSync {
    return (this.opened ??= this.connect());
  }

  async take(): Promise<Held> {
    const before = this.line;
    const { promise, resolve: passOn } = Promise.withResolvers<undefined>();
    this.line = promise;
    await before;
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
        if (this.opened?.isTransaction) this.opened.exec('ROLLBACK');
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
        return Reflect.apply(method, target, args);
      };
    const prepare = (sql: string, ...options: []) => {
      const statement = db.prepare(sql, ...options);
      return overlay(statement, {
        run: guarded(sql, statement, statement.run),
        get: guarded(sql, statement, statement.get),
        all: guarded(sql, statement, statement.all),
        iterate: guarded(sql, statement, statement.iterate),
      });
    };
    const exec = (sql: string) => void guarded(sql, db, db.exec)(sql);
    return overlay(db, { prepare, exec, close: () => undefined }) as Connection;
  }
}

export function openSqlite(path: string, options: DatabaseSyncOptions): Database {
  return new Sqlite(() => {
    // Loaded only now, as Node.js 22 warns that it is experimental.
    const db = new (process.getBuiltinModule('node:sqlite').DatabaseSync)(path, options);
    try {
      // The engine makes the checkpoints, in a way that is safe with every version of SQLite.
      db.exec(
        'PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0; PRAGMA temp_store = MEMORY',
      );
    } catch (error) {
      db.close();
      throw error;
    }
    return db;
  });
}
