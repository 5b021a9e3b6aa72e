// The workloads of `onceward-bench`, for another queue. Each throws if its result is wrong.

import { setTimeout as sleep } from 'node:timers/promises';
import { organisations, sample, type Handler, type Peer, type Sample } from './peer.mts';

type Workload = (peer: Peer, events: number) => Promise<Record<string, number>>;

/** Which jobs the handlers have finished. */
class Ledger {
  readonly #seen: Uint8Array;
  readonly #all = Promise.withResolvers<undefined>();
  #missing: number;
  #repeats = 0;

  constructor(events: number) {
    this.#seen = new Uint8Array(events);
    this.#missing = events;
  }

  readonly note = ({ n }: Sample): void => {
    if (this.#seen[n] !== 0) this.#repeats++;
    else if (--this.#missing === 0) this.#all.resolve(undefined);
    this.#seen[n] = 1;
  };

  /** Ends the run. The queue would only retry the job. */
  readonly fail = this.#all.reject;

  /** Waits until every job was handled, and the queue has recorded that. */
  async settled({ store, busySql }: Peer): Promise<void> {
    await this.#all.promise;
    while (await store.number(busySql)) await sleep(2);
    expect('jobs that ran again', this.#repeats, 0);
  }
}

function expect(what: string, found: number, due: number): void {
  if (found !== due) throw new Error(`${what}: ${found}, where ${due} were due`);
}

function need<Feature>(feature: Feature | undefined, name: string): Feature {
  if (!feature) throw new Error(`this queue cannot run the workload, as it has no ${name}`);
  return feature;
}

async function preload(peer: Peer, events: number): Promise<void> {
  const step = 1000;
  for (let first = 0; first < events; first += step) {
    const length = Math.min(step, events - first);
    await peer.addAll(Array.from({ length }, (_, offset) => sample(first + offset)));
  }
  await peer.store.tidy();
}

/** The clock runs from the worker's start to the last settle. */
async function timeWorker(peer: Peer, events: number, start: (ledger: Ledger) => Promise<unknown>) {
  const ledger = new Ledger(events);
  const began = performance.now();
  await Promise.all([start(ledger), ledger.settled(peer)]);
  return { events_per_s: Math.round(events / ((performance.now() - began) / 1000)) };
}

function noting<Work extends Sample | Sample[]>(ledger: Ledger, effect: Handler<Work>) {
  return async (work: Work) => {
    try {
      await effect(work);
    } catch (error) {
      return ledger.fail(error);
    }
    if (Array.isArray(work)) work.forEach(ledger.note);
    else ledger.note(work);
  };
}

async function auditEffects({ store }: Peer, events: number): Promise<void> {
  const due = `(${events + organisations - 1} - org_id) / ${organisations}`;
  const wrong = await store.number(`SELECT count(*) FROM counters WHERE total <> ${due}`);
  expect('wrong counters', wrong, 0);
  expect('effects', await store.number('SELECT sum(total) FROM counters'), events);
  expect('receipts', await store.number('SELECT count(*) FROM receipts'), events);
}

const drain: Workload = async (peer, events) => {
  await preload(peer, events);
  return timeWorker(peer, events, (ledger) => peer.work(ledger.note));
};

const pinned: Workload = async (peer, events) => {
  const pinSnapshot = need(peer.store.pinSnapshot, 'snapshots');
  await preload(peer, events);
  await pinSnapshot();
  return timeWorker(peer, events, (ledger) => peer.work(ledger.note));
};

const effect: Workload = async (peer, events) => {
  const { count } = peer.store;
  await preload(peer, events);
  const figures = await timeWorker(peer, events, (ledger) => peer.work(noting(ledger, count)));
  await auditEffects(peer, events);
  return figures;
};

const effectBatch: Workload = async (peer, events) => {
  const work = need(peer.workInBatches, 'handlers for batches');
  const countAll = need(peer.store.countAll, 'effect for batches');
  await preload(peer, events);
  const figures = await timeWorker(peer, events, (ledger) => work(noting(ledger, countAll)));
  await auditEffects(peer, events);
  return figures;
};

/** From before a job is added until its handler starts, on an idle worker. */
const latency: Workload = async (peer, events) => {
  const ledger = new Ledger(events);
  let started = Promise.withResolvers<number>();
  await peer.work((job) => {
    started.resolve(performance.now());
    ledger.note(job);
  });
  await sleep(500);

  const delays = new Float64Array(events);
  for (let n = 0; n < events; n++) {
    const job = sample(n);
    started = Promise.withResolvers();
    const before = performance.now();
    await peer.add(job);
    delays[n] = (await started.promise) - before;
    await sleep(20);
  }
  await ledger.settled(peer);

  delays.sort();
  const percentile = (rank: number) =>
    Number(delays[Math.floor(((events - 1) * rank) / 100)]?.toFixed(2));
  return { p50_ms: percentile(50), p99_ms: percentile(99) };
};

export const workloads = new Map<string, Workload>([
  ['drain', drain],
  ['pinned', pinned],
  ['effect', effect],
  ['effect-batch', effectBatch],
  ['latency', latency],
]);
