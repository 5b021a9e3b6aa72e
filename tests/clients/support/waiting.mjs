import { setTimeout as pause } from 'node:timers/promises';

const patienceMs = 60_000;

/** Gives the first truthy result of `condition`. */
export async function until(condition) {
  const failure = new Error(`this never came true: ${condition}`);
  const end = Date.now() + patienceMs;
  for (let waitMs = 2; Date.now() < end; waitMs = Math.min(2 * waitMs, 50)) {
    const result = await condition();
    if (result) return result;
    await pause(waitMs);
  }
  throw failure;
}
