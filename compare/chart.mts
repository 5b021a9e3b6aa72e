// Draws the rates of the first table as groups of bars, in SVG.

import { rate } from './numbers.mts';
import type { Results } from './results.mts';
import { chartGroups, peerRows, runsOn } from './rows.mts';
import { peerTrials, trialOf, type Store, type Trial } from './trial.mts';

const width = 640;
const barsLeft = 140;
const longestBar = 420;
const lineHeight = 21;
const groupGap = 11;

function trialsOfGroup(workload: string, store: Store): Trial[] {
  const own = peerRows
    .filter((row) => (row.against ?? row.workload) === workload && runsOn(row, store) && !row.shows)
    .map((row) => trialOf('Onceward', store, row.workload));
  return [...own, ...peerTrials(store, workload)];
}

function bar(label: string, value: number, share: number, colour: string, y: number): string {
  const length = Math.max(1, Math.round(share * longestBar));
  return (
    `<text x="${barsLeft - 10}" y="${y}" text-anchor="end">${label}</text>` +
    `<rect x="${barsLeft}" y="${y - 12}" width="${length}" height="15" rx="2" fill="${colour}"/>` +
    `<text x="${barsLeft + length + 8}" y="${y}">${rate(value)}</text>`
  );
}

/** It leaves out what was not measured. */
export function chart(results: Results): string {
  const lines: string[] = [];
  let y = 30;
  for (const { workload, store } of chartGroups) {
    const trials = trialsOfGroup(workload, store).filter((trial) => results.has(trial));
    if (trials.length < 2) continue;
    y += lineHeight + groupGap;
    lines.push(`<text x="16" y="${y}" font-weight="600">${workload}, ${store}</text>`);
    const highest = Math.max(...trials.map((trial) => results.median(trial)));
    for (const trial of trials) {
      // In the group of `effect`, Onceward's `effect-sql` is "Onceward, sql".
      const label = trial.contestant + trial.workload.replace(workload, '').replace('-', ', ');
      const colour = trial.contestant === 'Onceward' ? '#4f46e5' : '#a8afbd';
      const value = results.median(trial);
      y += lineHeight;
      lines.push(bar(label, value, value / highest, colour, y));
    }
  }
  const height = y + 20;
  const size = `width="${width}" height="${height}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${width} ${height}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2430">`,
    `<rect ${size} fill="#fff"/>`,
    '<text x="16" y="30" font-size="15" font-weight="600">Events a second (each group has its own scale)</text>',
    ...lines,
    '</svg>\n',
  ].join('\n');
}
