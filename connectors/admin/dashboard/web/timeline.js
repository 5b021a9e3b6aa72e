// The history of one delivery, newest first.

import { h } from './dom.js';
import { counted } from './format.js';
import { moment } from './parts.js';

/** After these errors, the relay itself may give an attempt back or start the count again. */
const recounted = /^(the lease expired|no subscription matches)/;

/**
 * @param {Tone} tone
 * @param {string} text
 * @param {number | null} time
 * @param {string | null} [error]
 */
function step(tone, text, time, error) {
  return h(
    `li.${tone}`,
    { 'data-key': `${text} ${time}` },
    h('p', {}, h('span', {}, text), time !== null && moment(time)),
    error && h('pre.error', {}, error),
  );
}

/**
 * Where the delivery stands now.
 * @param {Delivery} delivery
 * @param {string | null} error
 */
function lastStep({ state, attempts, available_at, processed_at, failed_at }, error) {
  if (state === 'processed') return step('good', `Processed on attempt ${attempts}`, processed_at);
  if (state === 'running') return step('busy', `Attempt ${attempts} is running`, null);
  if (state === 'pending') return step('calm', `Attempt ${attempts + 1} due`, available_at, error);
  return step('bad', `Dead letter after ${counted(attempts, 'attempt')}`, failed_at, error);
}

/**
 * The number of the attempt that follows the last failure. A dead letter has none.
 * @param {Delivery} delivery
 */
function currentAttempt({ state, attempts }) {
  if (state === 'failed') return Infinity;
  return state === 'pending' ? attempts + 1 : attempts;
}

/**
 * @param {EventFacts} event
 * @param {DeliveryHistory} delivery
 */
export function timeline({ created_at }, delivery) {
  const { failures, last_error } = delivery;
  const newestFirst = [...failures].reverse();
  const history = newestFirst.map(({ at, attempt, error }, place) => {
    const later = newestFirst[place - 1];
    // No row records a requeue, but the attempts after one are counted from 1 again.
    const restarted = (later?.attempt ?? currentAttempt(delivery)) <= attempt;
    return [
      restarted && !recounted.test(error) && step('busy', 'Requeued', null),
      error === later?.error
        ? step('warn', `Attempt ${attempt} failed the same way`, at)
        : step('warn', `Attempt ${attempt} failed`, at, error),
    ];
  });
  return h(
    'ol.timeline',
    {},
    lastStep(delivery, last_error === newestFirst[0]?.error ? null : last_error),
    history,
    step('calm', 'Appended', created_at),
  );
}
