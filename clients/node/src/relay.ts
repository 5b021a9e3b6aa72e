import { setTimeout as sleep } from 'node:timers/promises';
import type { Drained, Message, Stopped } from './engine/protocol.js';
import { runSession, type Plan } from './engine/session.js';
import type { Event, Matching, Pattern } from './events.js';
import type { Connection, RelayOptions, SubscriberOptions } from './options.js';
import { Subscription, type Handler } from './subscription.js';

const firstRestartMs = 100;
const longestRestartMs = 30_000;

/** Delivers events to subscribers. Add them all, then call `start` or `drainOnce`. */
export class Relay<Tx = Connection> {
  readonly #options: RelayOptions<Tx>;
  readonly #handlers: Handler[] = [];
  #running?: { stop: AbortController; over: Promise<Message | undefined> };

  constructor(options: RelayOptions<Tx>) {
    this.#options = { ...options };
  }

  /** A subscriber's name is its identity. What you give here is checked when the relay starts. */
  on<const P extends Pattern>(name: string, tags: P | P[], options: SubscriberOptions = {}) {
    const terms = { subscriber: name, tags: [tags].flat() as string[], options };
    return new Subscription<Event<Matching<P>>, Tx>(terms, (handler) => {
      if (this.#running) throw new Error('the relay is running; add subscribers before the start');
      this.#handlers.push(handler);
    });
  }

  /**
   * Makes the tables, records the subscriptions, and delivers in the background until `stop`.
   * Rejects if an option is refused or the database cannot be opened. It outlasts later outages.
   */
  async start(): Promise<void> {
    await new Promise((ready, refuse) => {
      this.#run({}, (plan) => supervise(plan, () => ready(undefined))).then(ready, refuse);
    });
  }

  /** In place of `start`: gives each due event one attempt. `overrides` hold for this call. */
  async drainOnce(overrides: Partial<RelayOptions<Tx>> = {}): Promise<Drained> {
    const last = (await this.#run(overrides, (plan) => runSession(plan, true))) ?? {};
    const { processed = 0, retried = 0, failed = 0, snoozed = 0 } = last as Partial<Drained>;
    return { processed, retried, failed, snoozed };
  }

  /** Lets handlers finish within `shutdownGrace`, and frees the other events. */
  async stop(): Promise<Stopped> {
    this.#running?.stop.abort();
    const last = await this.#running?.over.catch(() => undefined);
    return { abandoned: last?.type === 'stopped' ? last.abandoned : 0 };
  }

  #run(overrides: object, work: (plan: Plan) => Promise<Message | undefined>) {
    if (this.#running) throw new Error('the relay is running already; stop it first');
    const options = { ...this.#options, ...overrides } as Plan['options'];
    const stop = new AbortController();
    const plan = { options, handlers: this.#handlers, cwd: process.cwd(), stop: stop.signal };
    this.#running = { stop, over: work(plan).finally(() => (this.#running = undefined)) };
    return this.#running.over;
  }
}

/** Replaces each engine that ends before the stop. Rejects only if the first is never ready. */
async function supervise(plan: Plan, ready: () => void): Promise<Message | undefined> {
  for (let waitMs = 0; ; waitMs = Math.min(2 * waitMs, longestRestartMs)) {
    let cause = 'the engine was stopped by a signal';
    try {
      const last = await runSession(plan, false, () => {
        waitMs = firstRestartMs;
        ready();
      });
      if (plan.stop.aborted) return last;
    } catch (error) {
      if (waitMs === 0 || plan.stop.aborted) throw error;
      cause = (error as Error).message;
    }
    console.error(`onceward: ${cause}; another starts in ${waitMs} ms`);
    await sleep(waitMs, undefined, { signal: plan.stop });
  }
}

/** Creates or upgrades the tables, for a program that appends and has no relay. */
export async function migrate(options: RelayOptions): Promise<void> {
  await new Relay(options).drainOnce();
}
