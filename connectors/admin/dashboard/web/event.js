import { deadLetterButtons, retryButton } from './actions.js';
import { ApiError, get, messageOf } from './api.js';
import { h } from './dom.js';
import { bytes, utc } from './format.js';
import { button, chip, deliveryState, empty, fact, heading, isBackingOff } from './parts.js';
import { laidOut } from './payload.js';
import { prose } from './prose.js';
import { redraw } from './route.js';
import { timeline } from './timeline.js';
import { waits } from './why.js';

/**
 * @param {EventFacts} event
 * @param {DeliveryHistory} delivery
 */
function deliveryCard(event, delivery) {
  const { id } = event;
  const { subscriber } = delivery;
  return h(
    'article.card.delivery',
    { 'data-key': `${id} ${subscriber}` },
    h(
      'header',
      {},
      h('h3', {}, subscriber ?? 'Not routed'),
      deliveryState(delivery),
      h(
        'div.tools',
        {},
        delivery.state === 'failed' && deadLetterButtons(id, delivery),
        isBackingOff(delivery) && retryButton({ id, subscriber }),
      ),
    ),
    timeline(event, delivery),
  );
}

/** @param {EventHistory} history */
function facts({ event: { tag, key, group, created_at }, headers }) {
  return h(
    'dl.card.facts',
    {},
    fact('Tag', chip('tag', tag)),
    fact('Ordering key', key ? chip('key', key) : h('span.faint', {}, 'None')),
    fact('Group', group ? chip('group', group) : h('span.faint', {}, 'None')),
    fact('Appended', utc(created_at)),
    headers.map(([name, text]) => fact(name, h('code.id', {}, text))),
  );
}

/**
 * @param {EventHistory} history
 * @returns {Content}
 */
function details(history) {
  const { event, payload_bytes, payload_cut } = history;
  const cut = `Only its start is shown. \`onceward show ${event.id} --json\` gives all of it.`;
  return [
    heading(event.tag, h('code.id', {}, event.id), button('refresh', 'Refresh', redraw)),
    h(
      'div.halves',
      {},
      h(
        'section',
        {},
        waits(history.why),
        h('h2', {}, 'Deliveries'),
        event.deliveries.map((delivery) => deliveryCard(event, delivery)),
      ),
      h(
        'section',
        {},
        h('h2', {}, 'Event'),
        facts(history),
        h(
          'article.card',
          {},
          h('header', {}, h('h3', {}, 'Payload'), h('span.faint', {}, bytes(payload_bytes))),
          h('pre.payload', { tabindex: '0' }, laidOut(event.payload)),
        ),
        payload_cut && h('p.faint', {}, prose(cut)),
      ),
    ),
  ];
}

/** @type {Page} */
export async function eventPage(_backlog, { id }) {
  try {
    const history = await get('event', { id: id?.trim() });
    const finished = history.event.deliveries.every(({ state }) => state === 'processed');
    const every_ms = finished ? undefined : 2000;
    return { title: history.event.tag, every_ms, content: details(history) };
  } catch (error) {
    if (!(error instanceof ApiError && error.refusesInput)) throw error;
    const content = [heading('Event', id), empty('search', 'No such event', messageOf(error))];
    return { title: 'Event', content };
  }
}
