// Runs one trial, in a process of its own.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Options } from './options.mts';
import type { Figures } from './results.mts';
import { scaled, type Trial } from './trial.mts';

const longestRunMinutes = 10;
const crowdRows = 1_000_000;

function commandFor(trial: Trial, db: string, { programs, scale }: Options): [string, string[]] {
  const { contestant, workload } = trial;
  const common = ['--workload', workload, '--db', db, '--events', `${scaled(trial.events, scale)}`];
  if (contestant === 'Onceward') {
    const crowd = workload === 'crowded' ? ['--crowd', `${scaled(crowdRows, scale)}`] : [];
    return [join(programs, 'onceward-bench'), [...common, ...crowd, '--json']];
  }
  const script =
    contestant === 'TypeScript'
      ? [join(import.meta.dirname, '../clients/node/bench/main.mts')]
      : [join(import.meta.dirname, 'dist/main.mjs'), '--peer', contestant];
  return [process.execPath, ['--no-warnings', ...script, ...common]];
}

/** Throws if the run fails its own check, takes too long, or is stopped by `stop`. */
export async function measure(
  trial: Trial,
  db: string,
  options: Options,
  stop: AbortSignal,
): Promise<Figures> {
  stop.throwIfAborted();
  const child = spawn(...commandFor(trial, db, options), {
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, ONCEWARD_ENGINE: join(options.programs, 'onceward') },
    timeout: longestRunMinutes * 60_000,
  });
  const kill = () => child.kill();
  stop.addEventListener('abort', kill);
  const [output, [status, signal]] = await Promise.all([text(child.stdout), once(child, 'close')]);
  stop.removeEventListener('abort', kill);

  stop.throwIfAborted();
  if (child.killed) throw new Error(`it took more than ${longestRunMinutes} minutes`);
  if (status !== 0) throw new Error(`it ended with ${signal ?? `status ${status}`}`);
  return JSON.parse(output);
}
