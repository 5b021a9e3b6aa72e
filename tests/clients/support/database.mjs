import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after } from 'node:test';
import { engine, Program } from './program.mjs';
import { store } from './stores.mjs';
import { until } from './waiting.mjs';

/** No deadline or lease passes unless a case asks for that, and no retry has to wait. */
export const patientOptions = {
  timeout: '10m',
  lease: '1h',
  shutdown_grace: '10m',
  retry_delay: '1ms',
  max_retry_delay: '1ms',
  poll_interval: '100ms',
};

async function command(address, args) {
  const program = new Program(engine, [...args, '--db', address], { parse: String });
  assert.equal(await program.ended(), 0, program.log);
  return program.lines;
}

async function makeTemplate() {
  const address = await store.create();
  const connection = await store.connect(address);
  await connection.query(`CREATE TABLE effects (n ${store.serial} PRIMARY KEY, name text)`);
  await connection.close();
  await command(address, ['migrate', '--slice', 'test']);
  return address;
}

const template = await makeTemplate();
after(() => store.drop(template));

/** A migrated database, with a table of `effects`. It owns the programs that use it. */
export class Database {
  #owned = [];

  static async create() {
    const db = new Database();
    db.address = await store.create(template);
    db.query = (await db.connect()).query;
    return db;
  }

  /** One that lasts for as long as the case `t`. */
  static async for(t) {
    const db = await Database.create();
    t.after(() => db.close());
    return db;
  }

  own(thing) {
    this.#owned.push(thing);
    return thing;
  }

  async connect() {
    return this.own(await store.connect(this.address));
  }

  async close() {
    const closed = await Promise.allSettled(this.#owned.map((thing) => thing.close()));
    await store.drop(this.address);
    for (const { reason } of closed) assert.ifError(reason);
  }

  /** Runs a subcommand of the program, and gives its lines. */
  command(...args) {
    return command(this.address, args);
  }

  /** Appends all in one statement, and gives their ids. A payload that is a string is JSON text. */
  async append(...events) {
    const rows = events.map(({ id, tag, payload = {}, key = null, group = null, headers = {} }) => {
      const text = typeof payload === 'string' ? payload : JSON.stringify(payload);
      return [id ?? randomUUID(), tag, text, key, group, JSON.stringify(headers)];
    });
    await this.query(
      `INSERT INTO outbox_events (id, event_tag, payload, ordering_key, group_key, headers)
       VALUES ${rows.map(() => '(?, ?, ?, ?, ?, ?)')}`,
      ...rows.flat(),
    );
    return rows.map(([id]) => id);
  }

  async row(id) {
    const [row] = await this.query(
      `SELECT attempts, last_error, available_at, claimed_until, processed_at, failed_at
       FROM outbox_events WHERE id = ?`,
      id,
    );
    return row;
  }

  rowWhen(id, condition) {
    return until(async () => {
      const row = await this.row(id);
      return condition(row) && row;
    });
  }

  async processed(id) {
    const row = await this.rowWhen(id, (it) => it.processed_at ?? it.failed_at);
    assert.equal(row.failed_at, null, `it is a dead letter: ${row.last_error}`);
    return row;
  }

  async allProcessed(ids) {
    for (const id of ids) await this.processed(id);
  }

  async dead(id) {
    const row = await this.rowWhen(id, (it) => it.processed_at ?? it.failed_at);
    assert.equal(row.processed_at, null, 'it was processed');
    return row;
  }

  /** Waits until an attempt has failed, and the event is free for the next. */
  backingOff(id) {
    return this.rowWhen(id, (row) => row.last_error && !row.claimed_until);
  }

  /** The ids of the events that are neither processed nor dead. */
  async unfinished() {
    const sql = 'SELECT id FROM outbox_events WHERE processed_at IS NULL AND failed_at IS NULL';
    return (await this.query(sql)).map((row) => row.id);
  }

  /** As if the lease had run out. */
  async endLease(id) {
    await this.query('UPDATE outbox_events SET claimed_until = ? WHERE id = ?', Date.now() - 1, id);
  }

  /** The committed effects, oldest first. */
  async effects() {
    return (await this.query('SELECT name FROM effects ORDER BY n')).map((row) => row.name);
  }
}
