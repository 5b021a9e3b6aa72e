import type { Statement } from '../engine/protocol.js';
import type { Connection } from '../options.js';
import type { Loan } from './loan.js';

export interface Database {
  /** Whether the statements of one call share a round trip. */
  readonly joinsStatements?: boolean;
  /** What ends a failed handler's transaction, and frees its locks. */
  readonly rollback: Statement[];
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
