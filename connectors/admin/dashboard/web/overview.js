import { pauseButton, resumeButton, retryButton } from './actions.js';
import { getLatest } from './api.js';
import { brokers } from './brokers.js';
import { barChart, sparkline } from './chart.js';
import { findingLine } from './doctor.js';
import { formFields, h } from './dom.js';
import { holdLine, holdPills, limitsLine } from './flow.js';
import { age, counted, number } from './format.js';
import { chips, empty, errorLine, heading, pill, subscriberChoice, table, tabs } from './parts.js';
import { prose } from './prose.js';
import { go, href } from './route.js';
import { isOverdue } from './timers.js';

const ranges = ['5m', '1h', '24h'];
const mostFindings = 4;
const longLagMs = 60_000;

/** @type {Record<Subscriber['state'], [Tone, string]>} */
const states = {
  paused: ['calm', 'Paused'],
  held: ['warn', 'Held'],
  limited: ['busy', 'At its limit'],
  stalled: ['bad', 'Stalled'],
  failing: ['warn', 'Failing'],
  working: ['busy', 'Working'],
  idle: ['good', 'Up to date'],
};

/** @param {Subscriber} subscriber */
function needsAttention({ state, failed, retrying, held_groups }) {
  return failed + retrying + held_groups > 0 || !['limited', 'working', 'idle'].includes(state);
}

/**
 * Everything that is wrong, the worst first, or else what the subscriber is doing.
 * @param {Subscriber} subscriber
 */
function stateOf(subscriber) {
  const { state, failed, retrying } = subscriber;
  const wrongs = [
    state === 'stalled' && pill(...states.stalled),
    ...holdPills(subscriber),
    failed > 0 && pill('bad', 'Dead letters'),
    retrying > 0 && pill(...states.failing),
    state === 'paused' && pill(...states.paused),
    state === 'limited' && pill(...states.limited),
  ].filter(Boolean);
  const pills = wrongs.length > 0 ? wrongs : pill(...states[state]);
  return [h('span.pills', {}, pills), holdLine(subscriber)];
}

/** @param {Backlog} backlog */
function tiles({ pending, running, retrying, failed, lag_ms }) {
  /** @type {(name: string, value: string, note: string, to: string, tone?: Tone | false) => Content} */
  const tile = (name, value, note, to, tone) =>
    h(
      `a.card.tile.${tone || ''}`,
      { href: to },
      h('span', {}, name),
      h('strong', {}, value),
      h('small', {}, note),
    );
  const waiting = href('events', { state: 'pending' });
  return h(
    'div.tiles',
    {},
    tile('Pending', number(pending), 'waiting for a handler', waiting),
    tile('Running', number(running), 'under a lease', href('events', { state: 'running' })),
    tile(
      'Retrying',
      number(retrying),
      'failed their last attempt',
      waiting,
      retrying > 0 && 'warn',
    ),
    tile('Dead letters', number(failed), 'waiting for you', href('dead'), failed > 0 && 'bad'),
    tile('Lag', age(lag_ms), 'of the oldest pending', waiting, lag_ms > longLagMs && 'warn'),
  );
}

/** @param {Finding[]} findings */
function attention(findings) {
  const more = findings.length - mostFindings;
  return (
    findings.length > 0 &&
    h(
      'ul.card.attention',
      { 'aria-label': 'Needs attention' },
      findings.slice(0, mostFindings).map(findingLine),
      more > 0 && h('li', {}, h('a', { href: href('doctor') }, counted(more, 'more finding'))),
    )
  );
}

/**
 * @param {Activity} activity
 * @param {Fields[string]} subscriber
 */
function bothCharts(activity, subscriber) {
  const shown = activity.subscribers.filter(({ name }) => !subscriber || name === subscriber);
  const steps = Math.floor((activity.at - activity.start) / activity.step_ms) + 1;
  const total = (/** @type {'processed' | 'failures'} */ kind) =>
    Array.from({ length: steps }, (_, step) =>
      shown.reduce((sum, series) => sum + (series[kind][step] ?? 0), 0),
    );
  return [
    barChart({ title: 'Throughput', noun: 'event', tone: 'busy' }, activity, total('processed')),
    barChart({ title: 'Failures', noun: 'failure', tone: 'bad' }, activity, total('failures')),
  ];
}

/**
 * @param {Backlog} backlog
 * @param {Activity | undefined} activity
 * @param {string} range
 * @param {Fields[string]} subscriber
 */
function charts(backlog, activity, range, subscriber) {
  const choices = ranges.map((text) => ({
    text,
    to: href('', { range: text, subscriber }),
    chosen: text === range,
  }));
  const onchange = (/** @type {Event} */ event) => go('', { range, ...formFields(event) });
  return h(
    'section',
    {},
    h(
      'div.bar-of-tools',
      {},
      h('h2', {}, 'Activity'),
      h('form', { onchange }, subscriberChoice(backlog, subscriber)),
      tabs('Time range', choices),
    ),
    h(
      'div.charts',
      {},
      activity ? bothCharts(activity, subscriber) : h('p.card.counting', {}, 'Counting…'),
    ),
  );
}

/**
 * @param {Backlog} backlog
 * @param {Activity | undefined} activity
 */
function subscribers(backlog, activity) {
  if (backlog.subscribers.length === 0) {
    const how = 'One appears when a relay starts with it, or after `onceward subscribe NAME TAG`.';
    return empty('inbox', 'No subscribers yet', prose(how));
  }
  /** @type {(count: number, to: string, tone?: Tone) => Content} */
  const figure = (count, to, tone) =>
    count === 0
      ? h('span.faint', {}, '0')
      : h(`a.count.${tone ?? ''}`, { href: to }, number(count));
  /** @type {(subscriber: string, state?: string) => string} */
  const rows = (subscriber, state) => href('events', { subscriber, state });
  /** @type {import('./parts.js').Column<Subscriber>[]} */
  const columns = [
    {
      name: 'Subscriber',
      kind: 'lead',
      cell: (s) => {
        const error = s.hold_reason || s.error;
        const name = h('a.name', { href: rows(s.name) }, s.name);
        return [name, chips(s.tags), limitsLine(s), error && errorLine(error)];
      },
    },
    { name: 'State', kind: 'state', cell: stateOf },
    {
      name: 'Activity',
      kind: 'trend',
      cell: ({ name }) => sparkline(activity?.subscribers.find((series) => series.name === name)),
    },
    { name: 'Pending', kind: 'figure', cell: (s) => figure(s.pending, rows(s.name, 'pending')) },
    { name: 'Running', kind: 'figure', cell: (s) => figure(s.running, rows(s.name, 'running')) },
    {
      name: 'Retrying',
      kind: 'figure',
      cell: (s) => figure(s.retrying, rows(s.name, 'pending'), 'warn'),
    },
    {
      name: 'Dead',
      kind: 'figure',
      cell: (s) => figure(s.failed, href('dead', { subscriber: s.name }), 'bad'),
    },
    {
      name: 'Lag',
      kind: 'figure',
      cell: ({ lag_ms }) => (lag_ms > 0 ? age(lag_ms) : h('span.faint', {}, '0s')),
    },
    {
      name: 'Actions',
      kind: 'actions',
      cell: (s) => {
        const isHeld = !s.paused && (s.held_until !== null || s.held_groups > 0);
        const canRetry = s.retrying > 0 && s.held_until === null;
        return [
          canRetry && retryButton({ subscriber: s.name }),
          isHeld && resumeButton(s.name),
          pauseButton(s),
        ];
      },
    },
  ];
  return table('Subscribers', columns, backlog.subscribers, ({ name }) => name);
}

/** @type {Page} */
export async function overview(backlog, query) {
  const range = ranges.find((known) => known === query.range) ?? ranges[0];
  const troubled = backlog.subscribers.filter(needsAttention).length;
  const soonest = await getLatest(5000, 'timers');
  const overdue = soonest?.timers.some((timer) => isOverdue(timer, soonest.at));
  // The doctor reads every row, so it is asked only to explain trouble that cheaper reads show.
  const limited = backlog.subscribers.some(({ state }) => state === 'limited');
  const unserved = backlog.lag_ms > longLagMs && backlog.running === 0 && !limited;
  const trouble = troubled > 0 || backlog.failed > 0 || backlog.retrying > 0 || unserved || overdue;
  const [diagnosis, activity, clients = []] = await Promise.all([
    trouble ? getLatest(10_000, 'doctor') : undefined,
    getLatest(5000, 'activity', { range }),
    getLatest(1000, 'brokers'),
  ]);
  const isBrokerDown = clients.some(({ state }) => state === 'down');
  const all = counted(backlog.subscribers.length, 'subscriber');
  let summary = `${troubled} of ${all} ${troubled === 1 ? 'needs' : 'need'} attention.`;
  if (troubled === 0)
    summary =
      trouble || isBrokerDown ? 'Some events are not being delivered.' : 'Nothing is stuck.';
  return {
    title: 'Overview',
    at: backlog.at,
    every_ms: 2000,
    keeps_place: true,
    content: [
      heading('Overview', summary),
      tiles(backlog),
      h('div.optional', {}, attention(diagnosis?.findings ?? [])),
      h('section', {}, h('h2', {}, 'Subscribers'), subscribers(backlog, activity)),
      h('div.optional', {}, brokers(clients)),
      charts(backlog, activity, range, query.subscriber),
    ],
  };
}
