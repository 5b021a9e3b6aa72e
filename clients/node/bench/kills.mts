// The workloads that kill and freeze processes. They read /proc, and so need Linux.

import { fork, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { on } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { check, isPostgres, type Bench } from './database.mts';

const workerFile = new URL('worker.mts', import.meta.url);

const spawnWorker = (bench: Bench, role: string) =>
  fork(workerFile, [bench.db, role], { execArgv: ['--no-warnings'] }).on('exit', (status) => {
    if (status !== null) throw new Error(`a worker has exited by itself, with ${status}`);
  });

async function awaitMessage(worker: ChildProcess, wanted: string): Promise<void> {
  for await (const [message] of on(worker, 'message')) if (message === wanted) return;
}

function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    return '';
  }
}

const engineOf = ({ pid }: ChildProcess) => parseInt(readProc(`${pid}/task/${pid}/children`));
const isAlive = (pid: number) => /\) [^Z]/.test(readProc(`${pid}/stat`));

function signal(pid: number, name: NodeJS.Signals): void {
  if (isAlive(pid)) process.kill(pid, name);
}

async function awaitEngine(worker: ChildProcess): Promise<void> {
  while (!isAlive(engineOf(worker))) await sleep(5);
}

/** Kills a client, and gives how long its engine goes on. */
async function killClient(worker: ChildProcess): Promise<number> {
  const engine = engineOf(worker);
  const began = performance.now();
  worker.kill('SIGKILL');
  while (isAlive(engine)) {
    if (performance.now() - began > 30_000)
      throw new Error(`the engine ${engine} outlives its client`);
    await sleep(5);
  }
  return performance.now() - began;
}

function createLedger(bench: Bench): Promise<void> {
  const place = isPostgres(bench.db) ? 'bigserial' : 'INTEGER';
  return bench.run(`CREATE TABLE bench_effects (place ${place} PRIMARY KEY, n INTEGER, key TEXT)`);
}

async function auditLedger(bench: Bench, events: number): Promise<void> {
  const ledger = (what: string) => bench.number(`SELECT ${what} FROM bench_effects`);
  check('lost', events - (await ledger('count(DISTINCT n)')), 0);
  check('doubled', await ledger('count(*) - count(DISTINCT n)'), 0);
  const steps = `SELECT n - lag(n) OVER (PARTITION BY key ORDER BY place) AS step
    FROM bench_effects WHERE key IS NOT NULL`;
  check(
    'out of order',
    await bench.number(`SELECT count(*) FROM (${steps}) AS s WHERE step < 0`),
    0,
  );
}

/** Three clients, with `faults` kills and freezes while they work. Half of the events have keys. */
export async function chaos(bench: Bench, events: number, faults: number) {
  await createLedger(bench);
  const done = { client_kills: 0, engine_kills: 0, client_freezes: 0, engine_freezes: 0 };
  const workers = [0, 1, 2].map(() => spawnWorker(bench, 'chaos'));
  const outlived: Promise<number>[] = [];
  const applied = () => bench.number('SELECT coalesce(max(place), 0) FROM bench_effects');
  await Promise.all(workers.map((worker) => awaitMessage(worker, 'ready')));

  for (let round = 0; round < faults; round++) {
    const boundary = (at: number) => Math.floor((events * at) / faults);
    const before = await applied();
    await bench.appendRules(boundary(round), boundary(round + 1), (n) => ({
      key: n % 2 ? `key-${n % 200}` : null,
    }));
    while ((await applied()) === before) await sleep(2);
    await sleep(randomInt(20));

    const at = randomInt(workers.length);
    const worker = workers[at] as ChildProcess;
    await awaitEngine(worker);
    const fault = Object.keys(done)[round % 4] as keyof typeof done;
    const victim = fault.startsWith('client') ? Number(worker.pid) : engineOf(worker);
    done[fault]++;
    if (fault === 'client_kills') {
      outlived.push(killClient(worker));
      workers[at] = spawnWorker(bench, 'chaos');
    } else if (fault === 'engine_kills') {
      signal(victim, 'SIGKILL');
    } else {
      // Some freezes pass the deadline, and some the lease too.
      signal(victim, 'SIGSTOP');
      await sleep(randomInt(2500));
      signal(victim, 'SIGCONT');
    }
  }
  await bench.awaitSettled(200);
  await Promise.all(workers.map(awaitEngine));
  const longest = Math.max(...(await Promise.all([...outlived, ...workers.map(killClient)])));
  await auditLedger(bench, events);
  return { ...done, longest_orphan_ms: Math.round(longest) };
}

/** From the SIGKILL of a client that is inside a handler, until another one starts that event. */
export async function takeover(bench: Bench, events: number) {
  await createLedger(bench);
  const samples: number[] = [];
  for (let n = 0; n < events; n++) {
    const pair = [0, 1].map(() => spawnWorker(bench, 'takeover'));
    await Promise.all(pair.map((worker) => awaitMessage(worker, 'ready')));
    const starts = pair.map((worker, at) => awaitMessage(worker, 'start').then(() => at));
    await bench.appendRules(n, n + 1);
    const holder = await Promise.race(starts);
    await sleep(200 + randomInt(1000));

    const began = performance.now();
    await Promise.all([killClient(pair[holder] as ChildProcess), ...starts]);
    samples.push(Math.round(performance.now() - began));
    await bench.awaitSettled(10);
    await killClient(pair[1 - holder] as ChildProcess);
  }
  await auditLedger(bench, events);
  samples.sort((a, b) => a - b);
  return { p50_ms: samples[Math.floor(events / 2)], most_ms: samples.at(-1) };
}
