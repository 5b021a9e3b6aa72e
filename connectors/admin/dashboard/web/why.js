// Why an event waits, as `onceward why` says it.

import { resumeButton } from './actions.js';
import { h } from './dom.js';
import { utc } from './format.js';
import { fact, pill } from './parts.js';
import { prose } from './prose.js';
import { href } from './route.js';

/**
 * The reasons that a delivery's own card does not tell.
 * @type {Record<string, [Tone, string] | undefined>}
 */
const labels = {
  delayed: ['calm', 'Delayed'],
  backing_off: ['warn', 'Backing off'],
  behind_key: ['warn', 'Behind its key'],
  paused: ['warn', 'Paused'],
  no_worker: ['bad', 'No worker'],
  no_subscription: ['bad', 'No subscription'],
  stalled: ['bad', 'Stalled'],
  rate: ['calm', 'At its rate'],
  max_running: ['calm', 'At its limit'],
  held: ['warn', 'Held'],
  queued: ['calm', 'Queued'],
};

/** @param {Explanation} explanation */
function answer({ subscriber, reason, until, blocked_by, text, command }) {
  const label = labels[reason];
  if (!label) return null;
  return h(
    'article.card.finding.wait',
    { 'data-key': `why ${subscriber}` },
    h(
      'header',
      {},
      h('h3', {}, subscriber ?? 'No subscriber'),
      pill(...label),
      reason === 'held' && subscriber && h('div.tools', {}, resumeButton(subscriber)),
    ),
    h(
      'dl.facts',
      {},
      fact('Why', prose(text)),
      until !== null && fact('Until', utc(until)),
      blocked_by && fact('Behind', h('a', { href: href('event', { id: blocked_by }) }, blocked_by)),
      command && fact('To free it', h('code', {}, command)),
    ),
  );
}

/**
 * @param {Explanation[]} explanations
 * @returns {Content}
 */
export function waits(explanations) {
  const cards = explanations.map(answer).filter((card) => card !== null);
  return cards.length > 0 && [h('h2', { 'data-key': 'why' }, 'Why it waits'), cards];
}
