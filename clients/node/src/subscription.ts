import type { Call, Delivery } from './attempt.js';
import type { SentEvent } from './engine/protocol.js';
import type { SubscriberOptions } from './options.js';

export interface Handler {
  subscriber: string;
  tags: readonly string[];
  options: SubscriberOptions;
  kind: 'sets' | 'adds' | 'calls';
  batch: boolean;
  onDead?: boolean;
  call: (...args: unknown[]) => unknown;
}

type Failure = NonNullable<SentEvent['failure']>;
type OnDead<E, Tx> = (event: E, failure: Failure, tx: Tx) => unknown;

/** A subscription that has its handler. */
export interface Handled<E, Tx> {
  /** Compensates for an event that has become a dead letter. It runs once, as `adds` does. */
  onDead(handler: OnDead<E, Tx>, options?: SubscriberOptions): void;
}

/** Say here what the handler does, and the relay makes that safe. It fails an attempt by throwing. */
export class Subscription<E, Tx> {
  /** @internal */
  constructor(
    private readonly terms: Pick<Handler, 'subscriber' | 'tags' | 'options'>,
    private readonly keep: (handler: Handler) => void,
  ) {}

  /** It writes a state, so that running it again changes nothing. That commits with the settle. */
  sets(handler: (event: E, tx: Tx, delivery: Delivery) => unknown): Handled<E, Tx> {
    return this.add('sets', false, handler);
  }

  /** It increments, inserts or appends. That commits with a receipt and the settle, and so once. */
  adds(handler: (event: E, tx: Tx, delivery: Delivery) => unknown): Handled<E, Tx> {
    return this.add('adds', false, handler);
  }

  /** It talks to the outside world, and holds no transaction. */
  calls(handler: (event: E, call: Call<Tx>) => unknown): Handled<E, Tx> {
    return this.add('calls', false, handler);
  }

  /** A batch that fails is split until the failing events stand alone. */
  setsBatch(handler: (events: E[], tx: Tx, delivery: Delivery) => unknown): Handled<E, Tx> {
    return this.add('sets', true, handler);
  }

  /** As `setsBatch`, without the events that have a receipt. */
  addsBatch(handler: (events: E[], tx: Tx, delivery: Delivery) => unknown): Handled<E, Tx> {
    return this.add('adds', true, handler);
  }

  /** A failure is a failed attempt for all of them. */
  callsBatch(handler: (events: E[], calls: Call<Tx>[]) => unknown): Handled<E, Tx> {
    return this.add('calls', true, handler);
  }

  private add(kind: Handler['kind'], batch: boolean, given: unknown): Handled<E, Tx> {
    const handler = { ...this.terms, kind, batch, call: given as Handler['call'] };
    if (typeof given !== 'function') throw new TypeError('a handler must be a function');
    this.keep(handler);
    const mourner = { ...handler, kind: 'adds' as const, batch: false, onDead: true };
    return {
      onDead: (call, options = {}) => this.keep({ ...mourner, options, call } as Handler),
    };
  }
}
