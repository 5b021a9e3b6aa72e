// Runs every trial in turn, round after round, and reports the medians. scripts/compare starts it.

import { writeFileSync } from 'node:fs';
import { chart } from './chart.mts';
import { conditions } from './conditions.mts';
import { postgresVersion, withEmptyDatabase } from './databases.mts';
import { measure } from './measure.mts';
import { milliseconds, rate } from './numbers.mts';
import { readOptions, type Options } from './options.mts';
import { pageWith, writePage } from './page.mts';
import { Results, type Figures } from './results.mts';
import { markdown, trialsFor } from './tables.mts';
import { nameOf, scaled } from './trial.mts';

const say = (message: string) => console.error(`compare: ${message}`);

const headline = ({ events_per_s, p50_ms }: Figures) =>
  events_per_s ? `${rate(Number(events_per_s))} a second` : milliseconds(Number(p50_ms));

function stopOnSignals(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGHUP', 'SIGINT', 'SIGTERM']) {
    process.on(name, () => controller.abort(new Error(`it was stopped by ${name}`)));
  }
  return controller.signal;
}

async function runRounds(options: Options, server: string): Promise<Results> {
  const trials = trialsFor(options.tables);
  const results = new Results();
  const stop = stopOnSignals();
  const keepRuns = () => {
    const record = { scale: options.scale, runs: results.runs };
    if (options.json) writeFileSync(options.json, `${JSON.stringify(record, null, 2)}\n`);
  };
  keepRuns();

  for (let round = 1; round <= options.runs; round++) {
    for (const [index, trial] of trials.entries()) {
      const name = nameOf({ ...trial, events: scaled(trial.events, options.scale) });
      const began = Date.now();
      const figures = await withEmptyDatabase(trial.store, server, (db) =>
        measure(trial, db, options, stop),
      ).catch((error: Error) => {
        throw new Error(`${name} failed: ${error.message}. The page and the chart are unchanged.`);
      });
      results.runs.push({ round, trial, figures, elapsed_s: (Date.now() - began) / 1000 });
      keepRuns();
      const place = `round ${round}/${options.runs}, run ${index + 1}/${trials.length}`;
      say(`${place}: ${name}: ${headline(figures)}`);
    }
  }
  return results;
}

async function compare(options: Options): Promise<void> {
  const { tables, into } = options;
  const names = [...tables.map(({ name }) => name), 'conditions'];
  // A missing marker is to show now, and not after the last run.
  if (into) pageWith(new Map(names.map((name) => [name, ''])));
  if (options.check) return;

  const server = process.env.ONCEWARD_TEST_POSTGRES;
  if (!server) throw new Error('there is no server; run scripts/compare, which starts one');
  const postgres = await postgresVersion(server);
  const results = await runRounds(options, server);

  const parts = new Map(
    tables.map((table) => [table.name, table.rows.length > 0 ? markdown(table, results) : '']),
  );
  parts.set('conditions', conditions(options, postgres, results));
  console.log([...parts.values()].filter(Boolean).join('\n\n'));
  if (!into) return;
  writePage(into, pageWith(parts), chart(results));
  say(`wrote performance.md and performance.svg in ${into}`);
}

function giveUp(message: string, status: number): never {
  say(message);
  process.exit(status);
}

function optionsOrUsage(): Options {
  try {
    return readOptions();
  } catch (error) {
    return giveUp(`${(error as Error).message}; see --help`, 2);
  }
}

await compare(optionsOrUsage()).catch((error: Error) => giveUp(error.message, 1));
