// The messages that docs/protocol.md shows, against the real engine.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { test } from 'node:test';
import { Database } from '../support/database.mjs';
import { Engine } from '../support/engine.mjs';
import { pathOf } from '../support/program.mjs';
import { isPostgres } from '../support/stores.mjs';

const page = readFileSync(pathOf('docs/protocol.md'), 'utf8');
const samples = page
  .match(/\{"type":[^`\n]*\}/g)
  .map((text) => JSON.parse(text.replace('{…}', '{}')));

/** The members and their types. The page leaves a script out. */
function shapeOf(value, name) {
  if (value === null) return 'null';
  if (typeof value !== 'object' || name === 'script') return typeof value;
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, shapeOf(it, key)]));
}

// The page's database is a SQLite file.
if (!isPostgres) {
  test("the engine takes the page's messages, and its own look like the page's", async (t) => {
    const db = await Database.for(t);
    const unused = new Set(samples);
    const sample = (type, members = {}) => {
      const fits = (it) => Object.entries(members).every(([name, value]) => it[name] === value);
      const found = samples.filter((it) => it.type === type && fits(it));
      for (const it of found) unused.delete(it);
      return found;
    };
    const expect = async (engine, type) => {
      const message = await engine.next(type);
      assert.deepEqual([shapeOf(message)], sample(type).map(shapeOf));
      return message;
    };
    const answer = (engine, run, messages) =>
      engine.send(...messages.map((message) => ({ ...message, id: run.id })));
    const [hello] = sample('hello');
    const start = (message) => {
      const engine = db.own(new Engine(dirname(db.address)));
      engine.send(message);
      return engine;
    };
    const order = { tag: 'order.placed', payload: { id: 1 } };

    let engine = start(hello);
    assert.deepEqual([await engine.next('ready')], sample('ready'));
    const [id] = await db.append(order);
    engine.send(...sample('nudge'));
    const [declined, failed] = sample('ended', { step: 0 });
    answer(engine, await expect(engine, 'run'), [declined]);
    let run = await expect(engine, 'run');
    answer(engine, run, [...sample('started', { step: 0 }), ...sample('prepare')]);
    await expect(engine, 'prepared');
    engine.send(...sample('stop'));
    await expect(engine, 'stopping');
    answer(engine, run, [failed]);
    await expect(engine, 'stopped');
    assert.equal(await engine.ended(), 0);
    assert.equal((await db.row(id)).last_error, failed.failure.error);

    await db.query('UPDATE outbox_events SET available_at = created_at');
    engine = start({ ...hello, drain: true });
    answer(engine, await expect(engine, 'run'), sample('ended', { step: 1 }));
    assert.equal((await expect(engine, 'drained')).processed, 1);
    assert.equal(await engine.ended(), 0);

    await db.append(order);
    engine = start({ ...hello, options: { ...hello.options, timeout: '100ms' } });
    run = await expect(engine, 'run');
    await expect(engine, 'cancel');
    // It is well formed, but this run has one step.
    answer(engine, run, sample('started', { last: true }));
    assert.match((await expect(engine, 'error')).error, /"step" is 3/);
    assert.deepEqual([...unused], []);
  });
}
