import type { Statement } from '../engine/protocol.js';
import type { Connection } from '../options.js';

export interface Database {
  /** Whether the statements of one call share a round trip. */
  readonly joinsStatements?: boolean;
  /** Waits until a connection is free. */
  take(): Promise<Held>;
  close(): void;
}

/** A connection that one run has to itself. */
export interface Held {
  /** Whether the connection has failed. */
  readonly isLost: boolean;
  /**
   * Begins a transaction unless one is open, and then does as `run`. While the database is locked it
   * waits, and gives null once `mayWait` is false.
   */
  begin(statements: Statement[], mayWait: () => boolean): Promise<string[] | null>;
  /** Gives the first column of the last statement's rows. */
  run(statements: Statement[]): Promise<string[]>;
  /** The connection as a handler gets it. */
  lend(loan: Loan): Connection;
  /** Rolls back what is open, even in the middle of a statement. Only the first call counts. */
  release(): void;
}

/** A handler's right to use the transaction. Without it, its statements could commit by themselves. */
export class Loan {
  isOver = false;
  /** While an ORM begins or ends what it takes for its own transaction. */
  isWithOrm = false;
  /** When the handler's statements so far have ended. */
  idle: Promise<unknown> | undefined;

  /** `owner` is what `currentAttempt` has inside the handler. */
  constructor(readonly owner: unknown) {}

  /** Whether to leave the statement out, as the relay begins and ends the real transaction. */
  absorbs(sql: unknown): boolean {
    return this.isWithOrm && /^\s*(begin|commit|rollback)\s*;?\s*$/i.test(String(sql));
  }

  check(isInTransaction: boolean): void {
    if (this.isOver) {
      throw new Error(
        'the transaction is over, as its handler has returned or passed its deadline',
      );
    }
    if (!isInTransaction) throw new Error('the transaction has ended early');
  }
}

/** `target`, with `overrides` in place of some members. */
export function overlay<T extends object>(target: T, overrides: Record<string, unknown>): T {
  return new Proxy(target, {
    get(_, name) {
      if (typeof name === 'string' && Object.hasOwn(overrides, name)) return overrides[name];
      const member: unknown = Reflect.get(target, name);
      return typeof member === 'function' && name !== 'constructor' ? member.bind(target) : member;
    },
  });
}
