// A subject is a program in ../subjects, whose handlers do what each event's payload says.
//
// Its argument is JSON, with the `options`, `handlers` and `drain` of a hello. A payload has
// `plans`. The first call for an event follows the first plan, and so on, and the last plan
// repeats. A subject with `skip` leaves out that many. `on_dead` is the plan of that handler.
// A plan is a list of the actions below. The subject reports on stdout, and ends with its stdin.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { patientOptions } from './database.mjs';
import { pathOf, Program, required } from './program.mjs';

export const sql = (text) => ['sql', text];
export const write = (name) => sql(`INSERT INTO effects (name) VALUES ('${name}')`);
export const append = (tag, payload, options = {}) => ['append', tag, payload, options];
export const timer = (name, delayMs, tag, payload) => ['timer', name, delayMs, tag, payload];
export const commit = (...actions) => ['commit', actions];
export const fail = (text, kind = 'error', members = {}) => ['fail', kind, text, members];
/** Swallows what the actions throw, and reports it under `name`. */
export const attempt = (name, ...actions) => ['attempt', name, actions];
/** Lets the handler go on, while the actions run beside it. */
export const detach = (...actions) => ['detach', actions];
/** Waits for `Subject.open`. */
export const gate = (name) => ['gate', name];
export const awaitCancel = ['await', 'cancel'];
export const awaitStopping = ['await', 'stopping'];
export const signalSelf = (signal) => ['signal', signal];

export const client = required('ONCEWARD_TEST_CLIENT');
export const python = ['/usr/bin/python3', '-B'];

const [command, ...args] = {
  python: [...python, pathOf('tests/clients/subjects/python.py')],
  typescript: [process.execPath, '--no-warnings', pathOf('tests/clients/subjects/typescript.mjs')],
}[client];

function statusOf(pid) {
  try {
    const [state, parent] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    return { state, parent: Number(parent) };
  } catch {
    return {};
  }
}

export const isFrozen = (pid) => statusOf(pid).state === 'T';

export class Subject extends Program {
  constructor(db, handlers, { options, ...rest } = {}) {
    const settings = { options: { db: db.address, ...patientOptions, ...options }, handlers };
    super(command, [...args, JSON.stringify({ ...settings, ...rest })]);
    db.own(this);
    /** Rejects when it has ended, for a case that does not expect that. */
    this.failure = once(this.child, 'close').then(() => assert.fail(`it ended: ${this.log}`));
    this.failure.catch(() => undefined);
  }

  open(name) {
    this.child.stdin.write(`${name}\n`);
  }

  reports(type) {
    return this.lines.filter((line) => line.type === type);
  }

  /** The event, as each call has got it. */
  deliveries(id) {
    return this.reports('called')
      .flatMap((call) => call.events)
      .filter((event) => event.id === id);
  }

  /** Waits for that many deliveries, as a report may come after its commit is seen. */
  async delivered(id, times = 1) {
    await this.until(() => this.deliveries(id).length >= times);
    return this.deliveries(id);
  }

  waitsAt(name) {
    return this.until(() => this.reports('waiting').some((report) => report.name === name));
  }

  /** The error that `attempt` has caught, or null. */
  async caught(name) {
    const report = await this.until(() => this.reports('attempted').find((it) => it.name === name));
    return report.error;
  }

  get enginePid() {
    const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const isEngine = (pid) =>
      statusOf(pid).parent === this.child.pid &&
      readFileSync(`/proc/${pid}/cmdline`, 'utf8').endsWith('attach\0');
    return Number(pids.find(isEngine) ?? assert.fail('it has no engine'));
  }
}
