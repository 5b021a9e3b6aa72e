import { repairButtons } from './actions.js';
import { getCauses } from './api.js';
import { formFields, h } from './dom.js';
import { counted, number } from './format.js';
import { chips, empty, heading, moment, subscriberChoice } from './parts.js';
import { go, href } from './route.js';

/** @param {Cause} cause */
function causeCard({
  id,
  subscriber,
  count,
  tags,
  first_failed_at,
  last_failed_at,
  error,
  example,
}) {
  const owner = subscriber ?? 'No subscriber';
  const rows = href('events', { state: 'failed', subscriber, cause: id });
  const times =
    count === 1
      ? ['Failed ', moment(last_failed_at)]
      : ['First failed ', moment(first_failed_at), ', last ', moment(last_failed_at)];
  return h(
    'article.card.cause',
    { 'data-key': `${id} ${subscriber}` },
    h(
      'a.tally.bad',
      { href: rows },
      h('strong', {}, number(count)),
      count === 1 ? 'event' : 'events',
    ),
    h(
      'div.about',
      {},
      h('header', {}, h('h2', {}, owner), chips(tags)),
      id ? h('pre.error', {}, error) : h('p', {}, 'Other causes, too many to list apart.'),
      h(
        'p.faint',
        {},
        times,
        ' · ',
        h('a', { href: href('event', { id: example }) }, 'Latest event'),
      ),
    ),
    h(
      'div.tools',
      {},
      h('a.button', { href: rows }, 'List'),
      id && repairButtons({ cause: id }, `${owner}: ${error}`),
    ),
  );
}

/** @type {Page} */
export async function deadLetters(backlog, { subscriber }) {
  const { causes: all, at } = await getCauses();
  const causes = all.filter((cause) => !subscriber || cause.subscriber === subscriber);
  const total = causes.reduce((sum, { count }) => sum + count, 0);
  const summary =
    total > 0
      ? `${counted(total, 'dead letter')} with ${counted(causes.length, 'cause')}.`
      : 'Events that failed for good, by cause.';
  const scope = `Every dead letter of ${subscriber ?? 'every subscriber'}, whatever its cause.`;
  const onchange = (/** @type {Event} */ event) => go('dead', formFields(event));
  const none = 'An event that uses up its attempts waits here until you requeue or discard it.';
  return {
    title: 'Dead letters',
    at,
    every_ms: 4000,
    content: [
      heading(
        'Dead letters',
        summary,
        h('form', { onchange }, subscriberChoice(backlog, subscriber)),
        total > 0 && repairButtons({ subscriber, all: 'true' }, scope, ' all'),
      ),
      h(
        'div.stack',
        {},
        total > 0 ? causes.map(causeCard) : empty('check', 'No dead letters', none),
      ),
    ],
  };
}
