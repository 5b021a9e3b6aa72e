// Runs one workload on the TypeScript package, checks its result, and prints one line of JSON.

import { parseArgs } from 'node:util';
import { Bench } from './database.mts';
import { chaos, takeover } from './kills.mts';
import { drain, effect, effectBatch, effectShared, latency } from './speed.mts';

type Workload = (bench: Bench, events: number, faults: number) => Promise<object>;

/** Each with its usual number of events. */
const workloads = new Map<string | undefined, [Workload, number]>([
  ['drain', [drain, 100_000]],
  ['effect', [effect, 100_000]],
  ['effect-shared', [effectShared, 100_000]],
  ['effect-batch', [effectBatch, 100_000]],
  ['latency', [latency, 150]],
  ['takeover', [takeover, 10]],
  ['chaos', [chaos, 200_000]],
]);

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { workload: text, db: text, events: text, faults: text } });
const [workload, usualEvents] = workloads.get(values.workload) ?? [];
const events = Number(values.events ?? usualEvents);
const faults = Number(values.faults ?? Math.min(200, events));
if (
  !workload ||
  !values.db ||
  !Number.isInteger(events + faults) ||
  !(faults > 0 && faults <= events)
) {
  const names = [...workloads.keys()].join('|');
  console.error(
    `Usage: main.mts --workload ${names} --db EMPTY_DATABASE [--events N] [--faults N]`,
  );
  process.exit(2);
}

const bench = await Bench.open(values.db);
const result = await workload(bench, events, faults);
await bench.close();
console.log(JSON.stringify({ workload: values.workload, events, ...result }));
