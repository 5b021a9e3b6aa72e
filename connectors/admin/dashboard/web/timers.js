import { ApiError, get, messageOf } from './api.js';
import { h } from './dom.js';
import { ago, utc } from './format.js';
import { pager } from './pager.js';
import { chip, columnsFor, empty, heading, ownerColumns, pill, table } from './parts.js';
import { prose } from './prose.js';
import { href } from './route.js';

/** The doctor goes by the same bound. */
const overdueMs = 60_000;

/**
 * @param {Timer} timer
 * @param {number} at The database's time.
 */
export function isOverdue({ due_at }, at) {
  return at - due_at > overdueMs;
}

/**
 * @param {Timer} timer
 * @param {number} at
 */
function stateOf(timer, at) {
  if (isOverdue(timer, at)) return pill('bad', 'Overdue');
  return timer.due_at <= at ? pill('busy', 'Due') : pill('calm', 'Waiting');
}

/**
 * @param {Timer} timer
 * @param {number} at
 */
function dueTime({ due_at }, at) {
  if (Number.isNaN(new Date(due_at).getTime())) return due_at > at ? 'never' : 'long ago';
  return [ago(at - due_at), h('time.id', { datetime: utc(due_at) }, utc(due_at))];
}

/** @param {TimerPage} found */
function timerTable({ at, timers }) {
  /** @type {import('./parts.js').Column<Timer>[]} */
  const columns = [
    { name: 'Timer', kind: 'lead', cell: ({ name }) => h('span.name', {}, name) },
    { name: 'State', kind: 'state', cell: (timer) => stateOf(timer, at) },
    { name: 'Due', kind: 'wide.due', cell: (timer) => dueTime(timer, at) },
    { name: 'Tag', kind: 'key', cell: ({ tag }) => chip('tag', tag) },
    ...ownerColumns,
  ];
  return table('Timers', columnsFor(timers, columns), timers, ({ name }) => name);
}

/** @param {Fields} query */
function noTimers({ cursor }) {
  if (cursor) return empty('clock', 'No later timers', 'They have fired, or were cancelled.');
  const how =
    'A timer appends its event when it is due, and can be replaced or cancelled until then. ' +
    'Set one with `onceward append order.unpaid --timer remind-42 --delay 3d`.';
  return empty('clock', 'No timers', prose(how));
}

/**
 * @param {Fields} query
 * @returns {Promise<Content>}
 */
async function listing(query) {
  const found = await get('timers', { cursor: query.cursor });
  return [
    found.timers.length > 0 ? timerTable(found) : noTimers(query),
    pager('timers', query, { rows: found.timers, next: found.next }),
  ];
}

/** @param {unknown} error */
function refusal(error) {
  if (!(error instanceof ApiError && error.refusesInput)) throw error;
  const back = h('a', { href: href('timers') }, 'Soonest timers');
  return empty('alert', 'No such page of timers', [messageOf(error), ' ', back]);
}

/** @type {Page} */
export async function timersPage(_backlog, query) {
  const content = await listing(query).catch(refusal);
  return {
    title: 'Timers',
    every_ms: 4000,
    content: [
      heading('Timers', 'Events that will be appended when they are due, soonest first.'),
      h('div.stack', {}, content),
    ],
  };
}
