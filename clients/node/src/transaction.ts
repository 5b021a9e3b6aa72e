import { currentAttempt, type Attempt } from './attempt.js';
import type { Database, Held } from './databases/database.js';
import { Loan } from './databases/loan.js';
import type { Script, SqlError, Statement } from './engine/protocol.js';
import { Failed, failureOf, sqlErrorOf } from './errors.js';
import type { Adapter, Connection } from './options.js';

export type Work = (tx: unknown) => unknown;
type Check = () => Script | undefined;

const openingOf = ({ first, receipts }: Script) => (receipts ? [...first, receipts] : first);
const unavailable = (error: unknown) =>
  new Failed({ kind: 'unavailable', error: sqlErrorOf(error).error }, error);

/** Runs the engine's scripts around handlers, on one connection. What fails throws `Failed`. */
export class Transactions {
  private held?: Held;
  private loan?: Loan;
  private isCut = false;
  /** The new receipts of a script that was begun together with the commit before it. */
  begun?: string[];

  /** With `isShared`, scripts commit only with `commit`. */
  constructor(
    private readonly database: Database,
    private readonly adapter: Adapter<unknown> | undefined,
    private readonly isShared: boolean,
  ) {}

  /** Gives the new receipts, if the script writes any. Gives null once `mayWait` is false. */
  async begin(script: Script, mayWait: () => boolean): Promise<string[] | null> {
    if (this.begun) return this.begun;
    const held = (this.held ??= await this.database.take().catch((error: unknown) => {
      throw unavailable(error);
    }));
    if (this.isCut) held.release();
    if (!mayWait()) return null;
    try {
      return await held.begin(openingOf(script), mayWait);
    } catch (error) {
      held.release();
      throw sqlErrorOf(error).code ? new Failed(failureOf(error), error) : unavailable(error);
    }
  }

  /** Calls `work`, and then `check`, which may give the next script. Then it settles, or undoes. */
  async apply(script: Script, attempt: Attempt, work: Work | null, check: Check) {
    const held = this.held as Held;
    let isAtCommit = false;
    try {
      if (work) await currentAttempt.run(attempt, () => this.lend(held, attempt, work));
      if (this.loan?.breach) throw this.loan.breach;
      const next = check();
      isAtCommit = true;
      const ending: Statement[] = this.isShared ? script.last : [...script.last, ['COMMIT']];
      const beginning: Statement[] = this.isShared ? [] : [['BEGIN']];
      // That saves a round trip. If it fails, the engine reads in the rows which script has.
      const joins = next && this.database.joinsStatements;
      const rows = await held.run(joins ? [...ending, ...beginning, ...openingOf(next)] : ending);
      this.begun = joins ? rows : undefined;
    } catch (error) {
      const undo = await this.undo(script);
      if (held.isLost && !(error instanceof Failed)) throw unavailable(error);
      const failure = failureOf(this.loan?.breach ?? error);
      throw new Failed({ ...failure, at_commit: isAtCommit, undo }, error);
    }
  }

  async undo(script: Script): Promise<SqlError | undefined> {
    const held = this.held as Held;
    const attempt = (statements: Statement[]) =>
      held.run(statements).then(() => undefined, sqlErrorOf);
    const error = await attempt(script.undo);
    if (error || !this.isShared) await attempt(this.database.rollback);
    if (error) held.release();
    return error;
  }

  async commit(): Promise<void> {
    await this.held?.run([['COMMIT']]).catch((error: unknown) => {
      throw new Failed({ ...failureOf(error), at_commit: true }, error);
    });
  }

  /** Rolls back what is not committed, and lets the handler run no further statement. */
  close(): void {
    this.isCut = true;
    if (this.loan) this.loan.isOver = true;
    this.held?.release();
  }

  private async lend(held: Held, attempt: Attempt, work: Work): Promise<void> {
    const loan = (this.loan = new Loan(attempt));
    const connection = held.lend(loan);
    const { adapter } = this;
    try {
      await (adapter ? viaOrm(adapter, connection, loan, work) : work(connection));
    } finally {
      // The handler may not have waited for all of its statements.
      for (let awaited; awaited !== loan.idle;) await (awaited = loan.idle);
      loan.isOver = true;
    }
  }
}

async function viaOrm(adapter: Adapter<unknown>, connection: Connection, loan: Loan, work: Work) {
  let worked: Promise<void> | undefined;
  const once = async (tx: unknown) => {
    loan.isWithOrm = false;
    await (async () => work(tx))().finally(() => (loan.isWithOrm = true));
  };
  loan.isWithOrm = true;
  // What the ORM makes of the handler's error is of no use, and it might even hide it.
  await adapter(connection, (tx) => (worked ??= once(tx))).finally(() => worked);
  if (!worked) throw new Error('the adapter did not call the handler');
}
