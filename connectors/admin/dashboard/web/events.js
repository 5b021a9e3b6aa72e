import { deadLetterButtons, repairButtons } from './actions.js';
import { ApiError, get, messageOf } from './api.js';
import { fieldsOf, formFields, h } from './dom.js';
import { number } from './format.js';
import { icon } from './icons.js';
import { pager } from './pager.js';
import {
  button,
  columnsFor,
  deliveryState,
  empty,
  errorLine,
  heading,
  moment,
  ownerColumns,
  subscriberChoice,
  table,
  tabs,
} from './parts.js';
import { prose } from './prose.js';
import { go, href, redraw } from './route.js';

const states = [
  [undefined, 'All'],
  ['pending', 'Pending'],
  ['running', 'Running'],
  ['processed', 'Processed'],
  ['failed', 'Dead'],
];

/** @type {import('./parts.js').Column<Row>[]} */
const columns = [
  {
    name: 'Event',
    kind: 'lead',
    cell: ({ id, tag }) => [
      h('a.name', { href: href('event', { id }) }, tag),
      h('code.id', {}, id),
    ],
  },
  { name: 'State', kind: 'state', cell: deliveryState },
  {
    name: 'Subscriber',
    kind: 'wide',
    cell: ({ subscriber, state, last_error }) => [
      subscriber ?? h('span.faint', {}, 'Not routed'),
      state !== 'processed' && last_error && errorLine(last_error),
    ],
  },
  ...ownerColumns,
  { name: 'Attempts', kind: 'figure', cell: ({ attempts }) => number(attempts) },
  { name: 'Appended', kind: 'figure', cell: ({ created_at }) => moment(created_at) },
  {
    name: 'Actions',
    kind: 'actions',
    cell: (row) => row.state === 'failed' && deadLetterButtons(row.id, row),
  },
];

/** @param {Row[]} rows */
function rowTable(rows) {
  return table(
    'Events',
    columnsFor(rows, columns),
    rows,
    ({ id, subscriber }) => `${id} ${subscriber}`,
  );
}

/**
 * The first page of the search with those changes. Only dead letters have a cause.
 * @param {Fields} query
 * @param {Fields} changes
 * @returns {Fields}
 */
function changed(query, changes) {
  /** @type {Fields} */
  const search = { ...query, ...changes, cursor: null, skipped: null };
  return search.state === 'failed' ? search : { ...search, cause: null };
}

/** @param {Fields} query */
function stateTabs(query) {
  const choices = states.map(([state, text = '']) => {
    /** Makes the link carry what was typed and not yet searched for. */
    const onclick = (/** @type {Event} */ { currentTarget: link }) => {
      const typed = fieldsOf(/** @type {HTMLFormElement} */ (document.forms.namedItem('search')));
      const to = href('events', changed(query, { ...typed, state }));
      /** @type {Element} */ (link).setAttribute('href', to);
    };
    const to = href('events', changed(query, { state }));
    return { text, to, chosen: state === query.state, onclick };
  });
  return tabs('State', choices);
}

/**
 * @param {Backlog} backlog
 * @param {Fields} query
 */
function searchForm(backlog, query) {
  /** @type {(name: string, label: string, placeholder: string) => Content} */
  const field = (name, label, placeholder) =>
    h(
      'label',
      {},
      label,
      h('input', {
        name,
        placeholder,
        value: query[name] ?? '',
        autocomplete: 'off',
        autocapitalize: 'off',
        spellcheck: 'false',
      }),
    );
  const onsubmit = (/** @type {Event} */ event) => go('events', changed(query, formFields(event)));
  return h(
    'form.card.search',
    { name: 'search', role: 'search', onsubmit },
    field('id', 'Event id', 'A UUID'),
    field('tag', 'Tag', 'Exact, or prefix*'),
    field('key', 'Ordering key', 'Exact'),
    field('group', 'Group', 'Exact'),
    h('label', {}, 'Subscriber', subscriberChoice(backlog, query.subscriber)),
    h('button.button.solid.primary', {}, icon('search'), 'Search'),
  );
}

/** @param {Fields[string]} pasted Copying often takes the space or the quotes around a word too. */
function bare(pasted) {
  return pasted?.trim().replace(/^["'`“](.+)["'`”]$/, '$1');
}

/**
 * A tag, a key or a group may truly end in a space, so the text is first tried as it is.
 * Gives the rows, and the search that found them.
 * @param {Fields} query
 */
async function find(query) {
  const exact = { ...query, id: bare(query.id) };
  const tidy = { ...exact, tag: bare(query.tag), key: bare(query.key), group: bare(query.group) };
  const found = await get('events', exact);
  const isTidy = tidy.tag === query.tag && tidy.key === query.key && tidy.group === query.group;
  if (found.rows.length > 0 || isTidy) return { found, search: exact };
  return { found: await get('events', tidy), search: tidy };
}

/**
 * Requeue and Discard, for all that a search for one group's dead letters finds.
 * @param {Fields} search
 */
function groupRepairs({ state, id, tag, key, group, subscriber, cause }) {
  if (state !== 'failed' || !group) return undefined;
  const scope = `Every dead letter of the group ${group} that this search finds, on every page.`;
  return repairButtons({ id, tag, key, group, subscriber, cause }, scope, ' all');
}

/** @param {Fields} query */
function nothingFound(query) {
  if (Object.keys(query).length === 0) {
    return empty(
      'inbox',
      'No events yet',
      prose('Append one with `onceward append order.placed`.'),
    );
  }
  const { tag, key, group, cause, state } = query;
  const reasons = [
    (tag || key) && 'A tag or a key must match in full, and capitals count.',
    group && 'A group must match in full, and capitals count.',
    cause && 'Only the dead letters of one cause were searched.',
    !state || state === 'processed'
      ? 'Processed events are kept only for their retention.'
      : 'Choose All to search the events in other states too.',
  ];
  return empty('search', 'Nothing matches', reasons.filter(Boolean).join(' '));
}

/**
 * @param {Fields} query
 * @returns {Promise<{content: Content, repairs?: Content, every_ms?: number}>}
 */
async function results(query) {
  const { found, search } = await find(query);
  const { rows, next } = found;
  const list = rows.length > 0 ? rowTable(rows) : nothingFound(query);
  const repairs = rows.length > 0 && groupRepairs(search);
  // A full first page stays as it is, or new events would push its rows away as they are read.
  const isSteady = Boolean(query.cursor) || !next;
  const follows = isSteady && rows.some(({ state }) => state !== 'processed');
  return {
    content: [list, pager('events', query, found)],
    repairs,
    every_ms: follows ? 4000 : undefined,
  };
}

/** @param {unknown} error */
function refusal(error) {
  if (!(error instanceof ApiError && error.refusesInput)) throw error;
  const content = empty('alert', 'That search cannot be made', messageOf(error));
  return { content, repairs: undefined, every_ms: undefined };
}

/** @type {Page} */
export async function events(backlog, query) {
  const { content, repairs, every_ms } = await results(query).catch(refusal);
  const anyCause = href('events', changed(query, { cause: null }));
  const summary = query.cause
    ? ['The dead letters of one cause, newest first. ', h('a', { href: anyCause }, 'Any cause')]
    : 'One row for each subscriber of an event, newest first.';
  return {
    title: 'Events',
    every_ms,
    content: [
      heading('Events', summary, stateTabs(query), repairs, button('refresh', 'Refresh', redraw)),
      searchForm(backlog, query),
      h('div.stack', {}, content),
    ],
  };
}
