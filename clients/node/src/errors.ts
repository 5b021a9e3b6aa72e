import { inspect } from 'node:util';
import { DatabaseError } from 'pg';
import type { Failure, SqlError } from './engine/protocol.js';
import { milliseconds, type Duration } from './options.js';

/** Thrown by a handler: no retry can help, so the event becomes a dead letter at once. */
export class PermanentError extends Error {}

/** Thrown by a handler: pauses its subscriber in every process. The attempt does not count. */
export class PauseSubscriber extends Error {}

/** Thrown by a handler: the event is due again after `delay`, and the attempt does not count. */
export class Snooze extends Error {
  readonly delayMs: number;

  constructor(delay: Duration) {
    super('the handler snoozed the event');
    this.delayMs = milliseconds(delay);
  }
}

/** Thrown by a handler: the attempt failed, and the next is due after `delay`. */
export class RetryAfter extends Error {
  readonly delayMs: number;
  readonly hold: 'event' | 'group' | 'subscriber';
  readonly holdMs: number;

  /** With `hold`, the event's whole group or subscriber waits too, for `holdFor` or else `delay`. */
  constructor(
    delay: Duration,
    reason = 'the handler asked for a retry',
    options: { hold?: RetryAfter['hold']; holdFor?: Duration } = {},
  ) {
    super(reason);
    this.delayMs = milliseconds(delay);
    this.hold = options.hold === 'group' || options.hold === 'subscriber' ? options.hold : 'event';
    this.holdMs = milliseconds(options.holdFor ?? delay);
  }
}

/** An error whose report to the engine is known already. */
export class Failed extends Error {
  constructor(
    readonly failure: Failure,
    cause?: unknown,
  ) {
    super(failure.error, { cause });
  }
}

/** The engine stores less, and refuses a message that is far longer. */
const cut = (text: string) => text.slice(0, 8192).toWellFormed();

type Thrown = { message?: unknown; cause?: unknown; errors?: unknown[] } & Record<string, unknown>;

/** The messages of an error and of its causes, and the code of the first that is the database's. */
export function sqlErrorOf(thrown: unknown): SqlError {
  const texts: unknown[] = [];
  let code: unknown;
  for (let at = thrown as Thrown | undefined; at && texts.length < 5;) {
    // An ORM wraps the driver's error in one that quotes the statement's values.
    texts.push(at.params && at.cause ? '' : at.message);
    if (at instanceof DatabaseError) code ??= at.code;
    if (at.code === 'ERR_SQLITE_ERROR') code ??= at.errcode;
    at = (at.cause ?? at.errors?.[0]) as Thrown | undefined;
  }
  const text = texts.filter((each) => each && typeof each === 'string').join(': ');
  const what = thrown instanceof Error ? thrown.constructor.name : inspect(thrown);
  return { error: cut(text || `the handler threw ${what}`), code: code ? String(code) : undefined };
}

export function failureOf(thrown: unknown): Failure {
  if (thrown instanceof Failed) return thrown.failure;
  const { error, code } = sqlErrorOf(thrown);
  if (thrown instanceof PermanentError) return { kind: 'permanent', error };
  if (thrown instanceof PauseSubscriber) return { kind: 'pause', error };
  if (thrown instanceof Snooze) return { kind: 'snooze', error, delay_ms: thrown.delayMs };
  if (!(thrown instanceof RetryAfter)) return { kind: 'error', error, code };
  const { delayMs, hold, holdMs } = thrown;
  return { kind: 'retry_after', error, delay_ms: delayMs, hold, hold_ms: holdMs };
}
