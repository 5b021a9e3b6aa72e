import { AsyncLocalStorage } from 'node:async_hooks';
import type { SentEvent, Step } from './engine/protocol.js';
import type { Event } from './events.js';
import type { Connection } from './options.js';

/** One attempt to hand an event to a subscriber. */
export interface Delivery {
  /** Aborts at the deadline, and when the relay gives the handler up. It can then commit nothing. */
  readonly signal: AbortSignal;
  /** Aborts when the relay begins to stop. A long handler can then throw `Snooze`. */
  readonly stopping: AbortSignal;
}

export interface Call<Tx = Connection> extends Delivery {
  /** The same on every attempt. Pass it to whatever you call. */
  readonly idempotencyKey: string;
  /**
   * Records the call's result: commits a receipt, the writes of `effect` and the settle together.
   * Gives false, and skips `effect`, if the receipt exists. If it rejects, the attempt has failed.
   */
  commit(effect: (tx: Tx) => unknown): Promise<boolean>;
}

/** One call of a handler. */
export class Attempt implements Delivery {
  #aborter?: AbortController;

  constructor(
    public inherit: Step['inherit'],
    readonly schema: string | null,
    readonly stopping: AbortSignal,
  ) {}

  // Made on first use, as that takes longer than the rest of a delivery.
  get aborter(): AbortController {
    return (this.#aborter ??= new AbortController());
  }

  get signal(): AbortSignal {
    return this.aborter.signal;
  }
}

/** It is a class, as an object with a getter of its own is slow to make. */
export class AttemptedCall {
  readonly stopping: AbortSignal;

  constructor(
    private readonly attempt: Attempt,
    readonly idempotencyKey: string | undefined,
    readonly commit: Call<unknown>['commit'],
  ) {
    this.stopping = attempt.stopping;
  }

  get signal(): AbortSignal {
    return this.attempt.signal;
  }
}

export const currentAttempt = new AsyncLocalStorage<Attempt>();

export function eventOf(sent: SentEvent): Event<string> {
  const { id, tag, payload: rawPayload, key, group, headers, attempt } = sent;
  const payload: unknown = JSON.parse(rawPayload);
  const createdAt = new Date(sent.created_at);
  return { id, tag, payload, rawPayload, key, group, headers, attempt, createdAt };
}
