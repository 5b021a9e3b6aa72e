// What a reader must know of the machine and the runs to judge the figures.

import { readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { percent } from './numbers.mts';
import type { Options } from './options.mts';
import type { Results } from './results.mts';
import { peerNames } from './trial.mts';

function installedVersion(name: string): string {
  const manifest = join(import.meta.dirname, 'node_modules', name, 'package.json');
  return JSON.parse(readFileSync(manifest, 'utf8')).version;
}

/** As a list in Markdown. */
export function conditions({ runs, scale }: Options, postgres: string, results: Results): string {
  const versions = [
    `PostgreSQL ${postgres}`,
    `Node.js ${process.versions.node}`,
    ...peerNames.map((name) => `${name} ${installedVersion(name)}`),
  ];
  const processor = cpus()[0]?.model.trim();
  const method =
    runs === 1
      ? 'Each figure is from a single run.'
      : `Each figure is the median of ${runs} runs. Nine in ten rates lay within ${percent(results.spread())} of their median.`;
  const size = scale === 1 ? '' : ` A run had ${scale} times the usual number of events.`;
  return [
    `- **Machine.** The databases and the workers shared ${availableParallelism()} cores (${processor}).`,
    `- **Versions.** These were ${new Intl.ListFormat('en-GB').format(versions)}.`,
    `- **Runs.** ${method}${size}`,
  ].join('\n');
}
