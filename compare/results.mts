import { nameOf, type Trial } from './trial.mts';

/** The line of JSON that a run prints. */
export type Figures = Record<string, unknown>;

export interface Run {
  round: number;
  trial: Trial;
  figures: Figures;
  /** With the making of its database and its events. */
  elapsed_s: number;
}

function figureIn({ trial, figures }: Run, name: string): number {
  const value = figures[name];
  if (typeof value !== 'number') throw new Error(`${nameOf(trial)} gave no figure ${name}`);
  return value;
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (Number(sorted[Math.floor(middle)]) + Number(sorted[Math.ceil(middle)])) / 2;
}

export class Results {
  readonly runs: Run[] = [];

  has(trial: Trial): boolean {
    return this.#runsOf(trial).length > 0;
  }

  median(trial: Trial, figure = 'events_per_s'): number {
    return median(this.#runsOf(trial).map((run) => figureIn(run, figure)));
  }

  /** The share of its trial's median within which nine in ten rates lie. */
  spread(): number {
    const distances = this.runs
      .filter(({ figures }) => 'events_per_s' in figures)
      .map((run) => Math.abs(figureIn(run, 'events_per_s') / this.median(run.trial) - 1))
      .sort((a, b) => a - b);
    return distances[Math.ceil(distances.length * 0.9) - 1] ?? 0;
  }

  #runsOf(trial: Trial): Run[] {
    return this.runs.filter((run) => nameOf(run.trial) === nameOf(trial));
  }
}
