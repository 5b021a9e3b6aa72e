// Runs one workload on another job queue, checks its result, and prints one line of JSON.

import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import type { OpenPeer } from './peer.mts';
import { workloads } from './workloads.mts';

// Only one is loaded, so that the others do not count in its memory.
const peers = new Map<string, () => Promise<{ open: OpenPeer }>>([
  ['graphile-worker', () => import('./graphile_worker.mts')],
  ['pg-boss', () => import('./pg_boss.mts')],
  ['plainjob', () => import('./plainjob.mts')],
]);

// `process.resourceUsage` may give the peak of the process that started this one.
function peakMegabytes(): number {
  const kilobytes = /^VmHWM:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1];
  return Math.round(Number(kilobytes) / 1024);
}

const text = { type: 'string', default: '' } as const;
const { values } = parseArgs({ options: { peer: text, workload: text, db: text, events: text } });
const load = peers.get(values.peer);
const workload = workloads.get(values.workload);
const events = Number(values.events);
if (!load || !workload || !values.db || !Number.isInteger(events) || events < 1) {
  const choice = (names: Map<string, unknown>) => [...names.keys()].join('|');
  console.error(
    `Usage: main.mts --peer ${choice(peers)} --workload ${choice(workloads)} --db EMPTY_DATABASE --events N`,
  );
  process.exit(2);
}

// More than eight transactions at once only contend.
const concurrency = values.workload === 'effect' ? 8 : 24;
const { open } = await load();
const figures = await workload(await open(values.db, concurrency), events);
const report = { workload: values.workload, events, ...figures, peak_rss_mb: peakMegabytes() };
process.stdout.write(`${JSON.stringify(report)}\n`, () => process.exit());
