// The rows of the tables, and the groups of the chart. They decide which trials are run.

import type { Store } from './trial.mts';

export interface Row {
  workload: string;
  label: string;
  /** What a cell shows, if not the rate. */
  shows?: 'latency' | 'memory';
  /** A second rate of the same run, shown in brackets. */
  also?: 'baseline_per_s' | 'append_per_s';
  /** The peers' workload, if not the same. Or, in `ownRows`, the base of the share, if not `drain`. */
  against?: string;
  only?: Store;
  events?: number;
}

const only = 'PostgreSQL';

// prettier-ignore
export const peerRows: Row[] = [
  { workload: 'drain', label: '`drain`: a `calls` handler that does nothing' },
  { workload: 'effect', label: '`effect`: an `adds` handler that counts' },
  { workload: 'effect-shared', label: '`effect-shared`: the same with `shared_commit`', against: 'effect', only },
  { workload: 'effect-sql', label: '`effect-sql`: the same, by a `sql` subscriber', against: 'effect' },
  { workload: 'effect-batch', label: '`effect-batch`: `effect` in the batch form' },
  { workload: 'pinned', label: '`pinned`: `drain` beside a long transaction', only },
  { workload: 'latency', label: '`latency` from append to handler, p50 and p99', shows: 'latency' },
  { workload: 'drain', label: 'peak memory in `drain`', shows: 'memory' },
];

// prettier-ignore
export const ownRows: Row[] = [
  { workload: 'floor', label: '`floor`: the rows of `drain` by plain SQL, with no relay' },
  { workload: 'drain', label: '`drain` of 1,000,000 events', events: 1_000_000 },
  { workload: 'drain', label: 'peak memory in that', events: 1_000_000, shows: 'memory' },
  { workload: 'crowded', label: '`crowded`: beside 1,000,000 other rows' },
  { workload: 'fanout', label: '`fanout`: deliveries to three subscribers' },
  { workload: 'mixed', label: '`mixed`: 20 subscribers with a tag each' },
  { workload: 'ordered', label: '`ordered`: 1,000 ordering keys' },
  { workload: 'ordered-pinned', label: '`ordered-pinned`: the same beside a long transaction', against: 'ordered', only },
  { workload: 'grouped', label: '`grouped`: 1,000 groups' },
  { workload: 'limited', label: '`limited`: the same, with four limits that are too high to bind' },
  { workload: 'timers', label: '`timers` that are all due' },
  { workload: 'flow', label: '`flow`: while four producers append (and their rate with no worker)', also: 'append_per_s' },
  { workload: 'append', label: '`append` on one thread (and a plain `INSERT` in its place)', also: 'baseline_per_s' },
  { workload: 'inbox', label: '`inbox`: `POST /events` on 32 connections' },
  { workload: 'webhook', label: '`webhook`: to a server on loopback' },
  { workload: 'nats', label: '`nats` (and its client library alone)', also: 'baseline_per_s' },
  { workload: 'kafka', label: '`kafka` (and its client library alone)', also: 'baseline_per_s' },
  { workload: 'insert-latency', label: '`insert-latency`: `latency` with a plain `INSERT`, p50 and p99', shows: 'latency' },
];

export const typescriptRows: Row[] = [
  { workload: 'drain', label: '`drain`' },
  { workload: 'effect', label: '`effect`' },
  { workload: 'effect-shared', label: '`effect-shared`', against: 'effect', only },
  { workload: 'effect-batch', label: '`effect-batch`' },
  { workload: 'latency', label: '`latency`, p50 and p99', shows: 'latency' },
];

/** Each has the bars of the `peerRows` that are that workload, or are set against it. */
export const chartGroups: { workload: string; store: Store }[] = [
  { workload: 'drain', store: 'PostgreSQL' },
  { workload: 'effect', store: 'PostgreSQL' },
  { workload: 'effect-batch', store: 'PostgreSQL' },
  { workload: 'drain', store: 'SQLite' },
  { workload: 'effect', store: 'SQLite' },
];

export const runsOn = (row: Row, store: Store): boolean => (row.only ?? store) === store;
