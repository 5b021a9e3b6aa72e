import type { Drained } from './engine/protocol.js';
import type { Relay } from './relay.js';

/**
 * Delivers all that is due, and each event twice, so that a handler which is not idempotent shows.
 * Rejects if an attempt fails, unless `mayFail`.
 */
export async function drain<Tx>(relay: Relay<Tx>, { mayFail = false } = {}): Promise<Drained> {
  const drained = await relay.drainOnce({ deliverTwice: true });
  const failures = drained.retried + drained.failed;
  if (failures === 0 || mayFail) return drained;
  throw new Error(`${failures} of the deliveries failed; the log on stderr has their errors`);
}
