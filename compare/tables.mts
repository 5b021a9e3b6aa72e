// Lays the rows out as cells, each of which knows the trials that it needs.

import { megabytes, milliseconds, percent, rate } from './numbers.mts';
import type { Results } from './results.mts';
import { ownRows, peerRows, runsOn, typescriptRows, type Row } from './rows.mts';
import {
  nameOf,
  peersOn,
  peerTrial,
  peerTrials,
  stores,
  trialOf,
  type Contestant,
  type Store,
  type Trial,
} from './trial.mts';

interface Cell {
  trials: Trial[];
  text(results: Results): string;
}

interface Column {
  heading: string;
  cell(row: Row): Cell | undefined;
}

export interface Table {
  /** That of its markers in the page. */
  name: string;
  columns: Column[];
  rows: Row[];
}

function figuresOf(row: Row, trial: Trial, results: Results): string {
  const median = (figure?: string) => results.median(trial, figure);
  if (row.shows === 'memory') return megabytes(median('peak_rss_mb'));
  if (row.shows === 'latency') return ['p50_ms', 'p99_ms'].map(median).map(milliseconds).join(', ');
  return rate(median()) + (row.also ? ` (${rate(median(row.also))})` : '');
}

function ownColumn(contestant: Contestant, store: Store, emphasis = ''): Column {
  return {
    heading: store,
    cell(row) {
      if (!runsOn(row, store)) return undefined;
      const trial = trialOf(contestant, store, row.workload, row.events);
      return {
        trials: [trial],
        text: (results) => emphasis + figuresOf(row, trial, results) + emphasis,
      };
    },
  };
}

function peerColumns(store: Store): Column[] {
  return peersOn(store).map((peer) => ({
    heading: peer,
    cell(row) {
      const trial = peerTrial(peer, row.against ?? row.workload);
      if (!trial || !runsOn(row, store)) return undefined;
      return { trials: [trial], text: (results) => figuresOf(row, trial, results) };
    },
  }));
}

function fastestPeerColumn(store: Store): Column {
  return {
    heading: 'the fastest other',
    cell(row) {
      const trials = peerTrials(store, row.against ?? row.workload);
      if (trials.length === 0 || !runsOn(row, store)) return undefined;
      const text = (results: Results) => {
        const speed = (trial: Trial) =>
          row.shows === 'latency' ? -results.median(trial, 'p50_ms') : results.median(trial);
        const fastest = trials.reduce((a, b) => (speed(b) > speed(a) ? b : a));
        return `${figuresOf(row, fastest, results)}, ${fastest.contestant}`;
      };
      return { trials, text };
    },
  };
}

function shareColumn(store: Store): Column {
  return {
    heading: 'of `drain`',
    cell(row) {
      if (row.shows || !runsOn(row, store)) return undefined;
      const trial = trialOf('Onceward', store, row.workload, row.events);
      const base = trialOf('Onceward', store, row.against ?? 'drain');
      const ofWhat = row.against ? ` of \`${row.against}\`` : '';
      return {
        trials: [base, trial],
        text: (results) => percent(results.median(trial) / results.median(base)) + ofWhat,
      };
    },
  };
}

export const tables: Table[] = [
  {
    name: 'peers',
    rows: peerRows,
    columns: stores.flatMap((store) => [ownColumn('Onceward', store, '**'), ...peerColumns(store)]),
  },
  {
    name: 'workloads',
    rows: ownRows,
    columns: stores.flatMap((store) => [ownColumn('Onceward', store), shareColumn(store)]),
  },
  {
    name: 'typescript',
    rows: typescriptRows,
    columns: [
      ownColumn('TypeScript', 'PostgreSQL', '**'),
      fastestPeerColumn('PostgreSQL'),
      ownColumn('TypeScript', 'SQLite', '**'),
      ...peerColumns('SQLite'),
    ],
  },
];

/** Each trial once. Those of a workload come together, as a machine's speed drifts. */
export function trialsFor(chosen: Table[]): Trial[] {
  const needed = chosen.flatMap(({ rows, columns }) =>
    rows.flatMap((row) => columns.flatMap((column) => column.cell(row)?.trials ?? [])),
  );
  const distinct = new Map(needed.map((trial) => [nameOf(trial), trial]));
  const together = ({ store, workload }: Trial) => `${workload} on ${store}`;
  return [...Map.groupBy(distinct.values(), together).values()].flat();
}

export function markdown({ rows, columns }: Table, results: Results): string {
  const line = (cells: string[]) =>
    `|${cells.map((text) => (text ? ` ${text} |` : ' |')).join('')}`;
  const cellsOf = (row: Row) => columns.map((column) => column.cell(row)?.text(results) ?? '');
  return [
    line(['Workload', ...columns.map(({ heading }) => heading)]),
    `|${'---|'.repeat(columns.length + 1)}`,
    ...rows.map((row) => line([row.label, ...cellsOf(row)])),
  ].join('\n');
}
