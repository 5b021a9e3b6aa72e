// What several pages show.

import { now } from './api.js';
import { h } from './dom.js';
import { ago, utc } from './format.js';
import { icon } from './icons.js';
import { href } from './route.js';

/** @typedef {import('./icons.js').IconName} IconName */

/**
 * @param {string} title
 * @param {Content} summary
 * @param {Content[]} tools
 */
export function heading(title, summary, ...tools) {
  return h(
    'div.heading',
    {},
    h('div', {}, h('h1', {}, title), h('p', {}, summary)),
    h('div.tools', {}, tools),
  );
}

/**
 * @param {IconName} iconName
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {object} options
 * @param {string} [options.of] Tells a screen reader its object.
 * @param {string} [options.key] Names what it does. It keeps the focus only while that is the same.
 * @param {'primary' | 'danger'} [options.kind]
 */
export function button(iconName, text, onclick, { of, key = text, kind } = {}) {
  const label = of && `${text} ${of}`;
  const attributes = { type: 'button', onclick, 'aria-label': label, 'data-key': key };
  return h(`button.button.${kind ?? ''}`, attributes, icon(iconName), text);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function pill(tone, text) {
  return h(`span.pill.${tone}`, {}, text);
}

/** @param {Delivery} delivery */
export function isBackingOff(delivery) {
  return delivery.state === 'pending' && delivery.attempts > 0 && delivery.last_error !== null;
}

/** @param {Delivery} delivery */
export function deliveryState(delivery) {
  if (delivery.state === 'failed') return pill('bad', 'Dead letter');
  if (delivery.state === 'processed') return pill('good', 'Processed');
  if (delivery.state === 'running') return pill('busy', 'Running');
  if (isBackingOff(delivery)) return pill('warn', 'Retrying');
  return pill('calm', delivery.available_at > now() + 1000 ? 'Scheduled' : 'Pending');
}

/**
 * One line of a `dl.facts`.
 * @param {string} name
 * @param {Content} value
 */
export function fact(name, value) {
  return [h('dt', {}, name), h('dd', {}, value)];
}

/** @param {number} time */
export function moment(time) {
  return h('time', { datetime: utc(time), title: utc(time) }, ago(now() - time));
}

/**
 * A link to the events with that tag, ordering key or group.
 * @param {'tag' | 'key' | 'group'} field
 * @param {string} text
 */
export function chip(field, text) {
  return h('a.chip', { href: href('events', { [field]: text }), 'data-key': text }, text);
}

/** @param {string[]} tags */
export function chips(tags) {
  return h(
    'span.chips',
    {},
    tags.map((tag) => chip('tag', tag)),
  );
}

/**
 * An error on one line of a table.
 * @param {string} error
 */
export function errorLine(error) {
  return h('span.why.bad', { title: error }, error);
}

/**
 * Links that choose one of a few views.
 * @param {string} label
 * @param {{text: string, to: string, chosen: boolean, onclick?: (event: Event) => void}[]} choices
 */
export function tabs(label, choices) {
  const links = choices.map(({ text, to, chosen, onclick }) =>
    h('a', { href: to, 'aria-current': chosen && 'true', onclick }, text),
  );
  return h('nav.tabs', { 'aria-label': label }, links);
}

/**
 * A choice of one subscriber, or all.
 * @param {Backlog} backlog
 * @param {Fields[string]} chosen
 */
export function subscriberChoice(backlog, chosen) {
  const names = new Set(backlog.subscribers.map(({ name }) => name));
  if (chosen) names.add(chosen);
  return h(
    'select',
    // With autocomplete, Back would put in the choice that was made last, and not the address's.
    { name: 'subscriber', 'aria-label': 'Subscriber', autocomplete: 'off' },
    h('option', { value: '' }, 'All subscribers'),
    [...names].map((name) =>
      h('option', { value: name, 'data-key': name, selected: name === chosen }, name),
    ),
  );
}

/**
 * @param {IconName} iconName
 * @param {string} title
 * @param {Content} text
 */
export function empty(iconName, title, text) {
  const tone = iconName === 'check' ? 'good' : 'calm';
  return h(
    'div.card.empty',
    {},
    h(`span.emblem.${tone}`, {}, icon(iconName)),
    h('h2', {}, title),
    h('p', {}, text),
  );
}

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} name
 * @property {string} kind Its class. On a phone, `lead`, `wide` and `actions` show no name.
 * @property {(item: Item) => Content} cell
 */

/** @type {Column<{key: string | null, group: string | null}>[]} */
export const ownerColumns = [
  {
    name: 'Key',
    kind: 'key',
    cell: ({ key }) => (key ? chip('key', key) : h('span.faint', {}, '–')),
  },
  {
    name: 'Group',
    kind: 'key',
    cell: ({ group }) => (group ? chip('group', group) : h('span.faint', {}, '–')),
  },
];

/**
 * Leaves out the column of groups if no item has one.
 * @template {{group: string | null}} Item
 * @param {Item[]} items
 * @param {Column<Item>[]} columns
 */
export function columnsFor(items, columns) {
  const hasGroups = items.some(({ group }) => group);
  return columns.filter(({ name }) => hasGroups || name !== 'Group');
}

/**
 * @template Item
 * @param {string} label
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
export function table(label, columns, items, keyOf) {
  const head = columns.map(({ name, kind }) =>
    h(`th.${kind}`, { scope: 'col' }, h('span', {}, name)),
  );
  const row = (/** @type {Item} */ item) =>
    columns.map(({ name, kind, cell }) => h(`td.${kind}`, { 'data-name': name }, cell(item)));
  const rows = items.map((item) => h('tr', { 'data-key': keyOf(item) }, row(item)));
  return h(
    'div.card.scrolls',
    {},
    h('table', { 'aria-label': label }, h('thead', {}, h('tr', {}, head)), h('tbody', {}, rows)),
  );
}
