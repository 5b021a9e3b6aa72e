// One test's database: the faults that it asked for, and what its requests have cost.

import { failure, queriesIn, success } from './api.js';

/**
 * @typedef {import('./api.js').Reply} Reply
 * @typedef {'lose_request' | 'lose_reply' | 'fail_before' | 'fail_after' | 'throttle' | 'deny' | 'export' | 'cut_trigger'} Kind
 * @typedef {{kind: Kind, matching: string, times: number, every: number}} Fault
 */

const holdMs = 1000;

export class Database {
  /** `early` counts the requests that did not wait for a `retry-after`. */
  usage = { requests: 0, rows_read: 0, faults: 0, early: 0 };
  /** @type {(Fault & {seen: number})[]} */
  #faults = [];
  #heldUntil = 0;

  /**
   * @param {import('./runtime.js').Runtime} runtime
   * @param {string} binding
   */
  constructor(runtime, binding) {
    this.runtime = runtime;
    this.binding = binding;
  }

  /**
   * It strikes every `every`th request whose body holds `matching`, `times` times.
   * @param {Fault} fault
   */
  addFault(fault) {
    this.#faults.push({ ...fault, seen: 0 });
  }

  /**
   * A request from the product. With no reply, its connection is to be cut.
   * @param {string} body
   * @param {string} token
   * @returns {Promise<Reply | undefined>}
   */
  async serve(body, token) {
    this.usage.requests += 1;
    const early = performance.now() < this.#heldUntil;
    if (early) this.usage.early += 1;
    const fault = early ? 'throttle' : this.#strike(body);
    if (fault === 'throttle') {
      if (!early) this.#heldUntil = performance.now() + holdMs;
      const headers = { 'retry-after': String(holdMs / 1000) };
      return {
        ...failure(429, 971, 'Please wait and consider throttling your request speed'),
        headers,
      };
    }
    if (fault === 'deny') return failure(401, 10000, `Authentication error for ${token}`);
    if (fault === 'export')
      return failure(400, 7500, 'Currently processing a long-running export.');
    if (fault === 'cut_trigger') return failure(400, 7500, 'incomplete input: SQLITE_ERROR');
    if (fault === 'lose_request') return undefined;
    if (fault === 'fail_before') return { status: 502, body: '<html>Bad gateway</html>' };

    const { reply, rowsRead } = await this.run(body);
    this.usage.rows_read += rowsRead;
    if (fault === 'fail_after') return failure(500, 7500, 'Network connection lost.');
    return fault === 'lose_reply' ? undefined : reply;
  }

  /**
   * A request that is not counted and meets no fault.
   * @param {string} body
   */
  async run(body) {
    let queries;
    try {
      queries = queriesIn(body);
    } catch (error) {
      return { reply: failure(400, 7400, `The request is malformed: ${error}`), rowsRead: 0 };
    }
    const { result = [], error } = await this.runtime.batch(this.binding, queries);
    return {
      reply: error === undefined ? success(result) : failure(400, 7500, error),
      rowsRead: result.reduce((sum, { meta }) => sum + meta.rows_read, 0),
    };
  }

  /** @param {string} body */
  #strike(body) {
    const armed = this.#faults.filter((fault) => fault.times > 0 && body.includes(fault.matching));
    const [fault] = armed.filter((each) => ++each.seen % each.every === 0);
    if (fault === undefined) return undefined;
    fault.times -= 1;
    this.usage.faults += 1;
    return fault.kind;
  }
}
