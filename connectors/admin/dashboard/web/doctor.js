import { resumeButton } from './actions.js';
import { get } from './api.js';
import { h } from './dom.js';
import { counted } from './format.js';
import { icon } from './icons.js';
import { button, empty, fact, heading, pill } from './parts.js';
import { prose } from './prose.js';
import { href, redraw } from './route.js';

/** @type {Record<string, string>} */
const titles = {
  schema_behind: 'The schema is behind',
  durability_off: 'Durability is off',
  dead_letters: 'Dead letters',
  blocked_key: 'An ordering key is blocked',
  no_worker: 'No worker',
  no_subscription: 'No subscription',
  failing: 'Attempts are failing',
  paused: 'Paused',
  held: 'Held',
  long_transaction: 'A long transaction',
  cleanup_overdue: 'Cleanup is overdue',
  large_tables: 'Large tables',
  misdated: 'Times in the wrong unit',
  damaged: 'The database is damaged',
  stalled: 'A worker is stalled',
  write_locked: 'The write lock is held',
  shared_name: 'Two programs share a name',
  retention_differs: 'Retentions differ',
  timers_overdue: 'Timers are overdue',
};

/**
 * Where to see the rows of a finding, if it has any.
 * @param {Finding} finding
 */
function rowsOf({ kind, subscriber }) {
  if (kind === 'dead_letters') return href('dead', { subscriber });
  if (kind === 'timers_overdue') return href('timers');
  const waits = ['blocked_key', 'no_worker', 'no_subscription', 'failing', 'paused', 'held'];
  return waits.includes(kind) ? href('events', { subscriber, state: 'pending' }) : undefined;
}

/** @param {Finding} finding */
function keyOf({ kind, subscriber }) {
  return `${kind} ${subscriber}`;
}

/** @param {Finding} finding */
export function findingLine(finding) {
  return h(
    `li.${finding.at_risk ? 'bad' : 'warn'}`,
    { 'data-key': keyOf(finding) },
    icon('alert'),
    h('p', {}, prose(finding.problem)),
    h('a', { href: rowsOf(finding) ?? href('doctor') }, 'Inspect'),
  );
}

/** @param {Finding} finding */
function findingCard(finding) {
  const rows = rowsOf(finding);
  return h(
    'article.card.finding',
    { 'data-key': keyOf(finding) },
    h(
      'header',
      {},
      h(
        'h2',
        {},
        titles[finding.kind] ?? finding.kind,
        finding.subscriber && h('span.faint', {}, ` · ${finding.subscriber}`),
      ),
      finding.at_risk ? pill('bad', 'At risk') : pill('warn', 'Warning'),
      h(
        'div.tools',
        {},
        finding.kind === 'held' && finding.subscriber && resumeButton(finding.subscriber),
        rows && h('a.button', { href: rows }, 'Inspect'),
      ),
    ),
    h('dl.facts', {}, fact('Problem', prose(finding.problem)), fact('Cure', prose(finding.cure))),
  );
}

/** @type {Page} */
export async function doctor() {
  const { at_risk, findings, notes } = await get('doctor', { fresh: 'true' });
  const verdict = at_risk ? 'Events are at risk.' : 'No event is at risk.';
  const summary =
    findings.length > 0 ? `${counted(findings.length, 'finding')}. ${verdict}` : verdict;
  const checked =
    'No dead letters, blocked keys or unserved events, and the database is durable, current and tidy.';
  return {
    title: 'Doctor',
    content: [
      heading('Doctor', summary, button('refresh', 'Check again', redraw)),
      h(
        'div.stack',
        {},
        findings.length > 0 ? findings.map(findingCard) : empty('check', 'All is well', checked),
        notes.map((note) => h('p.note', {}, icon('info'), h('span', {}, prose(note)))),
      ),
    ],
  };
}
