import { Attempt, AttemptedCall, currentAttempt, eventOf } from './attempt.js';
import type { Database } from './databases/database.js';
import type { Failure, Order, Script, SentEvent, Step } from './engine/protocol.js';
import { Failed, failureOf } from './errors.js';
import { longestTimerMs, type Adapter } from './options.js';
import type { Handler } from './subscription.js';
import { startSpan, type AttemptSpan } from './trace.js';
import { Transactions, type Work } from './transaction.js';

/** What the runs of one engine share. */
export interface Host {
  send(message: object): void;
  database: Database;
  adapter?: Adapter<unknown>;
  schema: string | null;
  stopping: AbortSignal;
}

type Prepared = { script?: Script; error?: string };
/** For each event whose `commit` was called, how that has failed, if it has. */
type Commits = Map<number, Failed | undefined>;

/** Works through the steps of one of the engine's orders, and reports on them. */
export class Run {
  private step = 0;
  private attempt?: Attempt;
  private firstStart?: number;
  private start = 0;
  private isLast = false;
  private aborted?: Failed;
  private timer?: NodeJS.Timeout;
  private commitMs = 0;
  private lastCommit: Promise<unknown> = Promise.resolve();
  private open?: Transactions;
  /** By step, until its outcome is known. */
  private readonly spans = new Map<number, AttemptSpan>();
  /** Takes the answer to `prepare`. */
  notePrepared?: (prepared: Prepared) => void;

  constructor(
    private readonly order: Order,
    private readonly handler: Handler,
    private readonly host: Host,
  ) {}

  /** Never rejects. It ends only when the handler does, so the engine knows what is stuck. */
  async perform(): Promise<void> {
    let failure: Failure | undefined;
    try {
      await (this.handler.kind === 'calls' ? this.callAll() : this.applyAll());
    } catch (error) {
      failure = failureOf(this.aborted ?? error);
    }
    clearTimeout(this.timer);
    this.endSpans(failure);
    this.leave();
    const { order, step, commitMs } = this;
    this.host.send({ type: 'ended', id: order.id, step, failure, commit_ms: Math.floor(commitMs) });
  }

  abort(why: string): void {
    this.aborted ??= new Failed({ kind: 'timeout', error: `the handler ${why}` });
    this.open?.close();
    this.endSpans(this.aborted.failure);
    this.notePrepared?.({ error: this.aborted.message });
    this.attempt?.aborter.abort(this.aborted);
  }

  private readonly mayStart = (): boolean => {
    const { order, firstStart, host } = this;
    if (this.aborted || this.isLast || host.stopping.aborted) return false;
    const isQuick = firstStart === undefined || performance.now() - firstStart <= order.within_ms;
    return isQuick && Date.now() <= order.start_by;
  };

  private readonly checkDeadline = (): undefined => {
    // A handler that blocks the event loop has kept the timer from firing.
    if (performance.now() - this.start > this.order.timeout_ms) this.abort('ran out of time');
    if (this.aborted) throw this.aborted;
  };

  // A timer that the handler has started keeps its context, and may go on to append for anybody.
  private leave(): void {
    if (this.attempt) this.attempt.inherit = undefined;
    this.attempt = undefined;
  }

  private begin(step: Step): Attempt {
    this.leave();
    this.start = performance.now();
    if (this.firstStart === undefined) {
      this.firstStart = this.start;
      this.host.send({ type: 'started', id: this.order.id, step: 0 });
      this.timer = setTimeout(() => this.noteSlow(), this.order.within_ms);
    }
    return (this.attempt = new Attempt(step.inherit, this.host.schema, this.host.stopping));
  }

  // The engine can then settle the earlier steps, and give the later ones to other runs.
  private noteSlow(): void {
    const { order, step } = this;
    this.isLast = true;
    if (order.steps.length > 1 && step < order.steps.length) {
      this.host.send({ type: 'started', id: order.id, step, last: true });
    }
    const leftMs = this.start + order.timeout_ms - performance.now();
    if (leftMs > longestTimerMs) return;
    this.timer = setTimeout(() => this.abort('ran out of time'), Math.max(leftMs, 1));
  }

  /** Calls the handler inside its span. `rest` are its arguments after the events. */
  private invoke(events: SentEvent[], ...rest: unknown[]): unknown {
    const { subscriber, batch, call } = this.handler;
    const span = startSpan(subscriber, events);
    if (span) this.spans.set(this.step, span);
    const work = () => call(batch ? events.map(eventOf) : eventOf(events[0] as SentEvent), ...rest);
    return span ? span.run(work) : work();
  }

  /** Ends the open spans of the first `steps`. */
  private endSpans(failure?: Failure, steps = Infinity): void {
    for (const [step, span] of this.spans) {
      if (step < steps && this.spans.delete(step)) span.end(failure);
    }
  }

  private async callAll(): Promise<void> {
    for (const step of this.order.steps) {
      if (!this.mayStart()) return;
      const attempt = this.begin(step);
      const commits: Commits = new Map();
      const calls = step.events.map((event, at) => {
        const commit = (effect: Work) => this.commit(attempt, commits, at, effect);
        return new AttemptedCall(attempt, event.idempotency_key, commit);
      });
      try {
        await currentAttempt.run(attempt, () =>
          this.invoke(step.events, this.handler.batch ? calls : calls[0]),
        );
      } catch (error) {
        throw [...commits.values()].find((failed) => failed && failed.cause === error) ?? error;
      } finally {
        // The handler may not have waited for its commits.
        if (commits.size > 0) await this.lastCommit;
        this.leave();
      }
      for (const failed of commits.values()) if (failed) throw failed;
      this.checkDeadline();
      this.endSpans();
      this.step++;
    }
  }

  private commit(attempt: Attempt, commits: Commits, event: number, effect: Work) {
    if (attempt !== this.attempt || (commits.has(event) && !commits.get(event))) {
      return Promise.reject(new Error('commit once for each event, before you return'));
    }
    const inTurn = this.lastCommit.then(() => this.commitCall(attempt, event, effect));
    const result = inTurn.catch((error: unknown) => {
      const failed = error instanceof Failed ? error : new Failed(failureOf(error), error);
      commits.set(event, failed);
      throw failed.cause ?? failed;
    });
    commits.set(event, undefined);
    this.lastCommit = result.catch(() => undefined);
    return result;
  }

  private async commitCall(attempt: Attempt, event: number, effect: Work) {
    this.checkDeadline();
    this.host.send({ type: 'prepare', id: this.order.id, step: this.step, event });
    const { script, error } = await new Promise<Prepared>((r) => (this.notePrepared = r));
    if (!script) throw new Error(error);
    return this.using(false, async (transactions) => {
      const isNew = Boolean((await transactions.begin(script, () => !this.aborted))?.length);
      if (!this.aborted) this.host.send({ type: 'started', id: this.order.id, step: this.step });
      this.checkDeadline();
      await transactions.apply(script, attempt, isNew ? effect : null, this.checkDeadline);
      return isNew;
    });
  }

  private applyAll(): Promise<void> {
    const { shared, steps } = this.order;
    return this.using(shared, async (transactions) => {
      try {
        for (const step of steps) if (!(await this.apply(transactions, step))) break;
      } catch (error) {
        // The engine reads in the rows whether the steps before it have made it.
        if (shared && this.step > 0) {
          this.endSpans(await transactions.commit().then(() => undefined, failureOf), this.step);
        }
        throw error;
      }
      if (!shared || this.step === 0) return;
      const began = performance.now();
      this.step--;
      await transactions.commit();
      this.step++;
      this.commitMs = performance.now() - began;
    });
  }

  /** Gives false if the step has not started. */
  private async apply(transactions: Transactions, step: Step): Promise<boolean> {
    const script = step.script as Script;
    const mayBegin = transactions.begun ?? this.mayStart();
    const receipts = mayBegin && (await transactions.begin(script, this.mayStart));
    if (!receipts) return false;
    if (!this.mayStart()) return transactions.undo(script).then(() => false);

    let events: SentEvent[] = step.events;
    if (script.receipts && receipts.length < events.length) {
      const fresh = new Set(receipts);
      events = events.filter((event) => fresh.has(event.id));
    }
    const attempt = this.begin(step);
    const work = (tx: unknown) =>
      this.invoke(events, ...(this.handler.onDead ? [events[0]?.failure, tx] : [tx, attempt]));
    await transactions.apply(script, attempt, events.length > 0 ? work : null, () => {
      this.checkDeadline();
      return this.mayStart() ? this.order.steps[this.step + 1]?.script : undefined;
    });
    if (!this.order.shared) this.endSpans();
    this.step++;
    return true;
  }

  private using<T>(isShared: boolean, use: (it: Transactions) => Promise<T>): Promise<T> {
    const it = (this.open = new Transactions(this.host.database, this.host.adapter, isShared));
    return use(it).finally(() => it.close());
  }
}
