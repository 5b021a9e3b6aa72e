import assert from 'node:assert/strict';
import { patientOptions } from './database.mjs';
import { engine, Program } from './program.mjs';
import { store } from './stores.mjs';

export const namesOf = (run) => run.steps.map((step) => JSON.parse(step.events[0].payload));
export const started = (run, step = 0, more = {}) => ({
  type: 'started',
  id: run.id,
  step,
  ...more,
});
export const ended = (run, step, failure) => ({ type: 'ended', id: run.id, step, failure });

/** An event whose payload is its name. */
export const named = (name, key) => ({ tag: 'thing', payload: JSON.stringify(name), key });

/** `onceward attach`, with the test as its client. */
export class Engine extends Program {
  #taken = new Set();

  constructor(cwd) {
    super(engine, ['attach'], { cwd });
  }

  static hello(db, { kind = 'adds', options, ...rest } = {}) {
    return {
      type: 'hello',
      version: 1,
      options: { db: db.address, ...patientOptions, concurrency: 1, ...options },
      handlers: [{ subscriber: 'test.raw', tags: ['thing'], kind }],
      ...rest,
    };
  }

  /** One that has said that it is ready. */
  static async on(db, settings) {
    const it = db.own(new Engine());
    it.send(Engine.hello(db, settings));
    await it.next('ready');
    return it;
  }

  /** Writes all at once. A string or a buffer is a line as it is. */
  send(...messages) {
    const isRaw = (message) => typeof message === 'string' || Buffer.isBuffer(message);
    const lines = messages.map((message) => (isRaw(message) ? message : JSON.stringify(message)));
    this.child.stdin.write(
      Buffer.concat(lines.flatMap((l) => [Buffer.from(l), Buffer.from('\n')])),
    );
  }

  /** The oldest message of that type which has not been taken yet, if there is one. */
  take(type) {
    const message = this.lines.find((line) => line.type === type && !this.#taken.has(line));
    this.#taken.add(message);
    return message;
  }

  next(type) {
    return this.until(() => this.take(type));
  }

  async refuses(reason) {
    assert.equal(await this.ended(), 2);
    const { type, error } = this.lines.at(-1);
    assert.equal(type, 'error');
    assert.match(error, reason);
  }
}

/** Runs the steps' scripts in one transaction, and writes each event's name as its effect. */
export async function commitSteps(connection, steps) {
  const run = async (statements) => {
    for (const statement of statements) await connection.query(...statement);
  };
  await connection.query(store.begin);
  try {
    for (const { script, events } of steps) {
      await run(script.first);
      if ((await connection.query(...script.receipts)).length > 0) {
        await run([['INSERT INTO effects (name) VALUES (?)', JSON.parse(events[0].payload)]]);
      }
      await run(script.last);
    }
    await connection.query('COMMIT');
  } catch (error) {
    await connection.query('ROLLBACK');
    throw error;
  }
}

/** Does what a sound client does with a run of `adds`. To the engine it seems to take no time. */
export async function perform(attached, connection, run) {
  for (const step of run.steps) await commitSteps(connection, [step]);
  attached.send(started(run), ended(run, run.steps.length));
}

/** Is a sound client until every event is processed or dead, and gives the runs. */
export async function finish(attached, db) {
  const connection = await db.connect();
  const runs = [];
  for (;;) {
    const run = await attached.until(
      async () => attached.take('run') ?? (await db.unfinished()).length === 0,
    );
    if (run === true) return runs;
    runs.push(run);
    await perform(attached, connection, run);
  }
}
