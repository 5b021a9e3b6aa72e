// The buttons that change something.

import { ApiError, get, messageOf, post } from './api.js';
import { counted, number } from './format.js';
import { ask, toast } from './notices.js';
import { button } from './parts.js';
import { currentVisit, redraw, withQuery } from './route.js';

/** @typedef {['good' | 'warn', string]} Outcome It is good only if all went as the user meant. */

const names = new Intl.ListFormat('en');
const byOthers = 'requeued or discarded by someone else';
let busy = false;

/** @param {() => Promise<Outcome | undefined>} action Gives nothing if it was cancelled. */
async function perform(action) {
  if (busy) return;
  busy = true;
  document.body.classList.add('busy-cursor');
  try {
    const outcome = await action();
    if (outcome) toast(...outcome);
  } catch (error) {
    toast('bad', messageOf(error));
  }
  busy = false;
  document.body.classList.remove('busy-cursor');
  redraw();
}

/**
 * @param {string} done
 * @param {Repaired} repaired
 * @param {(string | false)[]} caveats
 * @returns {Outcome}
 */
function outcomeOf(done, { unfinished }, ...caveats) {
  const stopped = unfinished && 'That took long, so it stopped there; repeat it for the rest.';
  const sentences = [done, stopped, ...caveats].filter(Boolean);
  return [sentences.length > 1 ? 'warn' : 'good', sentences.join(' ')];
}

/** @param {string[]} paused */
function pauseCaveat(paused) {
  const [is, it] = paused.length === 1 ? ['is', 'it'] : ['are', 'them'];
  return (
    paused.length > 0 &&
    `${names.format(paused)} ${is} paused, and will get no event until you resume ${it}.`
  );
}

const repairs = /** @type {const} */ ({
  requeue: {
    verb: 'Requeue',
    done: 'Requeued',
    kind: 'primary',
    effect: 'Each is due at once, with all its attempts again. Mend the cause first.',
  },
  discard: {
    verb: 'Discard',
    done: 'Discarded',
    kind: 'danger',
    effect: 'Each is deleted without being delivered. This cannot be undone.',
  },
});

/**
 * @param {keyof typeof repairs} name
 * @param {Fields} filter
 * @param {string} scope
 * @param {string} [warning]
 * @returns {Promise<Outcome | undefined>}
 */
async function repair(name, filter, scope, warning) {
  const { verb, done, kind, effect } = repairs[name];
  const nothing = `Nothing was ${done.toLowerCase()}.`;
  /** @type {Outcome} */
  const gone = ['warn', `${nothing} Those dead letters are gone already, ${byOthers}.`];
  const visit = currentVisit();
  const { count, sighting } = await get('count', filter);
  if (count === 0) return gone;
  const what = `${verb} ${counted(count, 'dead letter')}`;
  const text = [warning, scope, effect];
  if (!(await ask({ title: `${what}?`, text, yes: what, kind }, visit))) return undefined;
  try {
    const repaired = await post(name, { ...filter, confirmed: sighting });
    if (repaired.count === 0) return gone;
    const missed = repaired.unfinished ? 0 : count - repaired.count;
    return outcomeOf(
      `${done} ${counted(repaired.count, 'dead letter')}.`,
      repaired,
      missed > 0 && `The other ${number(missed)} had been ${byOthers}.`,
      name === 'requeue' && pauseCaveat(repaired.paused),
    );
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
    return visit.aborted ? undefined : repair(name, filter, scope, messageOf(error));
  }
}

/**
 * Requeue and Discard, for the dead letters that the filter selects.
 * @param {Fields} filter
 * @param {string} scope Says which those are, as a sentence.
 * @param {string} suffix Follows the verb on the buttons.
 */
export function repairButtons(filter, scope, suffix = '') {
  return /** @type {const} */ (['requeue', 'discard']).map((name) =>
    button(name, repairs[name].verb + suffix, () => perform(() => repair(name, filter, scope)), {
      key: withQuery(name, filter),
      kind: name === 'discard' ? 'danger' : undefined,
    }),
  );
}

/**
 * @param {string} id
 * @param {Delivery} delivery
 */
export function deadLetterButtons(id, { subscriber }) {
  const scope = subscriber ? `Event ${id}, for ${subscriber}.` : `Event ${id}.`;
  return repairButtons({ id, subscriber }, scope);
}

/**
 * @param {Fields} filter
 * @returns {Promise<Outcome>}
 */
async function retry(filter) {
  const repaired = await post('retry', filter);
  if (repaired.count > 0) {
    return outcomeOf(`Ended the backoff of ${counted(repaired.count, 'event')}.`, repaired);
  }
  const noBackoff = 'No event is backing off: each is due already, running or finished.';
  return outcomeOf('Nothing was retried.', repaired, pauseCaveat(repaired.paused) || noBackoff);
}

/** @param {Fields} filter */
export function retryButton(filter) {
  const of = filter.subscriber ? `for ${filter.subscriber}` : undefined;
  return button('retry', 'Retry now', () => perform(() => retry(filter)), { of });
}

/**
 * @param {'pause' | 'resume'} action
 * @param {string} name
 * @param {string} key
 */
function switchButton(action, name, key) {
  const [text, done] =
    action === 'resume'
      ? ['Resume', `Resumed ${name}.`]
      : ['Pause', `Paused ${name}, in every process. Its events will wait.`];
  /** @type {() => Promise<Outcome>} */
  const send = () => post(action, { subscriber: name }).then(() => ['good', done]);
  return button(action, text, () => perform(send), { of: name, key });
}

/** @param {Subscriber} subscriber */
export function pauseButton({ name, paused }) {
  return switchButton(paused ? 'resume' : 'pause', name, 'toggle');
}

/**
 * Ends a subscriber's holds, and closes its breaker.
 * @param {string} name
 */
export function resumeButton(name) {
  return switchButton('resume', name, 'resume');
}
