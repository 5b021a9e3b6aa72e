// The options of scripts/compare, whose help describes them.

import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { docs } from './page.mts';
import { tables, type Table } from './tables.mts';

export interface Options {
  runs: number;
  scale: number;
  /** With only the chosen rows. */
  tables: Table[];
  programs: string;
  /** The folder for the page and the chart, if they are to be written. */
  into?: string;
  json?: string;
  /** Only look for mistakes. The script asks for this before it builds. */
  check: boolean;
}

function tablesOf(workloads: string[]): Table[] {
  const known = new Set(tables.flatMap(({ rows }) => rows.map((row) => row.workload)));
  const unknown = workloads.find((workload) => !known.has(workload));
  if (unknown !== undefined) {
    throw new Error(`--only: "${unknown}" is none of ${[...known].join(', ')}`);
  }
  return tables.map((table) => ({
    ...table,
    rows: table.rows.filter((row) => workloads.includes(row.workload)),
  }));
}

/** Throws if the command line is wrong. */
export function readOptions(): Options {
  const { values } = parseArgs({
    options: {
      runs: { type: 'string', default: '3' },
      scale: { type: 'string', default: '1' },
      only: { type: 'string' },
      programs: { type: 'string', default: join(import.meta.dirname, '../build/bin') },
      into: { type: 'string' },
      json: { type: 'string' },
      check: { type: 'boolean', default: false },
    },
  });
  const runs = Number(values.runs);
  const scale = Number(values.scale);
  if (!Number.isInteger(runs) || runs < 1) throw new Error('--runs: give a whole number from 1');
  if (!(scale > 0 && scale <= 1)) throw new Error('--scale: give a number above 0, up to 1');
  const isFull = scale === 1 && values.only === undefined;
  return {
    runs,
    scale,
    tables: values.only === undefined ? tables : tablesOf(values.only.split(',')),
    programs: resolve(values.programs),
    into: values.into ?? (isFull ? docs : undefined),
    json: values.json,
    check: values.check,
  };
}
