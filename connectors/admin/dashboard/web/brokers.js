// This worker's publishers and sources, on the overview.

import { h } from './dom.js';
import { number } from './format.js';
import { errorLine, pill, table } from './parts.js';
import { href } from './route.js';

/** @type {Record<BrokerClient['state'], [Tone, string]>} */
const states = {
  connecting: ['calm', 'Connecting'],
  working: ['good', 'Connected'],
  standby: ['calm', 'Standing by'],
  down: ['bad', 'Down'],
};
const brokerNames = { nats: 'NATS', kafka: 'Kafka' };

/**
 * A count that only a source has.
 * @param {string} name
 * @param {'stored' | 'repeats' | 'dead_letters' | 'lag'} member
 * @returns {import('./parts.js').Column<BrokerClient>}
 */
function sourceColumn(name, member) {
  const cell = (/** @type {BrokerClient} */ client) => {
    const count = client.role === 'source' ? client[member] : null;
    return count ? number(count) : h('span.faint', {}, count === null ? '–' : '0');
  };
  return { name, kind: 'figure', cell };
}

/** @param {BrokerClient} client */
function lead({ name, role, broker, problem }) {
  const isSource = role === 'source';
  const events = href('events', isSource ? { tag: `${name}.*` } : { subscriber: name });
  return [
    h('a.name', { href: events }, name),
    h('span.why', {}, `${isSource ? 'Reads from' : 'Publishes to'} ${brokerNames[broker]}`),
    problem !== '' && errorLine(problem),
  ];
}

/** @param {BrokerClient[]} clients */
export function brokers(clients) {
  if (clients.length === 0) return false;
  /** @type {import('./parts.js').Column<BrokerClient>[]} */
  const columns = [
    { name: 'Name', kind: 'lead', cell: lead },
    { name: 'State', kind: 'state', cell: ({ state }) => pill(...states[state]) },
    sourceColumn('Stored', 'stored'),
    sourceColumn('Repeats', 'repeats'),
    sourceColumn('Dead', 'dead_letters'),
    sourceColumn('Unread', 'lag'),
  ];
  return h(
    'section',
    {},
    h('h2', {}, 'Brokers, in this worker'),
    table('Brokers', columns, clients, ({ role, name }) => `${role} ${name}`),
  );
}
