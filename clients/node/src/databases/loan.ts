import { PermanentError } from '../errors.js';

const stringOrComment =
  /\bE'[^'\\]*((?:\\.|'')[^'\\]*)*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\2|--[^\n]*|\/\*.*?\*\//gis;
const selfEnded = 'the handler ended its transaction by itself; do not commit or roll back in it';

/** A handler's right to use the transaction. Without it, its statements could commit by themselves. */
export class Loan {
  isOver = false;
  breach?: Error;
  /** While an ORM begins or ends what it takes for its own transaction. */
  isWithOrm = false;
  /** When the handler's statements so far have ended. */
  idle: Promise<unknown> | undefined;

  /** `owner` is what `currentAttempt` has inside the handler. */
  constructor(readonly owner: unknown) {}

  /** Whether to leave the statement out, as the relay begins and ends the real transaction. */
  absorbs(sql: string): boolean {
    return this.isWithOrm && /^\s*(begin|commit|rollback)\s*;?\s*$/i.test(sql);
  }

  check(sql: string, isInTransaction: boolean): void {
    if (this.isOver) throw new Error('the transaction is over, as its handler has ended');
    if (endsTransaction(sql)) this.breach ??= new PermanentError(selfEnded);
    if (this.breach) throw this.breach;
    if (!isInTransaction) throw new Error('the transaction has ended early');
  }
}

// The engine learns of such a statement too, but only once a part of the effect may have committed.
function endsTransaction(sql: string): boolean {
  if (!/\b(commit|abort|rollback|end)\b/i.test(sql)) return false;
  const code = sql.replace(stringOrComment, ' ');
  const ending = /(^|;)\s*(commit|abort|rollback(?!\s+(\w+\s+)?to\b))\b/i;
  return ending.test(code) || (/(^|;)\s*end\b/i.test(code) && !/\b(trigger|atomic)\b/i.test(code));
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
