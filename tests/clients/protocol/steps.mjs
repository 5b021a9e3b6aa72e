// Runs of many steps.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Database } from '../support/database.mjs';
import { commitSteps, ended, Engine, finish, named, namesOf } from '../support/engine.mjs';
import { perform, started } from '../support/engine.mjs';
import { isPostgres } from '../support/stores.mjs';

const idOf = (step) => step.events[0].id;

/** Is a sound client until the engine trusts it with a run of four steps or more. */
async function longRun(t, { key, kind = 'adds', options } = {}) {
  const db = await Database.for(t);
  const engine = await Engine.on(db, { kind, most_steps: 6, options });
  const connection = await db.connect();
  const names = [];
  for (let done = 0; done < 1000;) {
    if (names.length - done < 12) {
      const more = Array.from({ length: 12 }, (_, n) => `e${names.length + n}`);
      names.push(...more);
      await db.append(...more.map((name) => named(name, key)));
    }
    const run = await engine.next('run');
    assert.ok(run.steps.length <= 6);
    if (run.steps.length >= 4) return { db, engine, connection, run, names };
    if (kind === 'adds') await perform(engine, connection, run);
    else engine.send(started(run), ended(run, run.steps.length));
    done += run.steps.length;
  }
  assert.fail('the runs have stayed short');
}

/** Those that took more than one attempt. */
async function retriedIn(db) {
  const rows = await db.query('SELECT id FROM outbox_events WHERE attempts > 1');
  return rows.map((row) => row.id);
}

describe('runs of many steps', () => {
  it('the steps that were not reached come again, in order and with no attempt used', async (t) => {
    const { db, engine, connection, run, names } = await longRun(t, { key: 'k' });
    for (const step of run.steps.slice(0, 2)) await commitSteps(connection, [step]);
    engine.send(started(run), ended(run, 2));

    const later = (await finish(engine, db)).flatMap(namesOf);
    assert.deepEqual(later, names.slice(names.indexOf(namesOf(run)[2])));
    assert.deepEqual([await db.effects(), await retriedIn(db)], [names, []]);
  });

  it('a step that fails uses only its own attempt, and its key waits for it', async (t) => {
    const { db, engine, connection, run, names } = await longRun(t, { key: 'k' });
    await commitSteps(connection, [run.steps[0]]);
    engine.send(started(run), ended(run, 1, { kind: 'error', error: 'no' }));

    await finish(engine, db);
    assert.deepEqual([await db.effects(), await retriedIn(db)], [names, [idOf(run.steps[1])]]);
  });

  it('no step can commit ahead of an earlier one of its key', async (t) => {
    const { db, engine, connection, run, names } = await longRun(t, { key: 'k' });
    for (const step of run.steps.slice(1)) {
      await assert.rejects(commitSteps(connection, [step]), /its turn/);
    }
    engine.send(started(run), ended(run, run.steps.length));

    await finish(engine, db);
    assert.deepEqual([await db.effects(), await retriedIn(db)], [names, [idOf(run.steps[0])]]);
  });

  it('after `last`, the earlier steps are settled and the later go to other runs', async (t) => {
    const { db, engine, run } = await longRun(t, { kind: 'calls', options: { concurrency: 2 } });
    engine.send(started(run), started(run, 1, { last: true }));
    const [earlier, slow] = run.steps.map(idOf);

    await engine.until(async () => {
      for (let other; (other = engine.take('run'));) {
        assert.ok(other.steps.map(idOf).every((id) => id !== earlier && id !== slow));
        engine.send(started(other), ended(other, other.steps.length));
      }
      return (await db.unfinished()).length <= 1;
    });
    assert.deepEqual(await db.unfinished(), [slow]);
    engine.send(ended(run, 2));
    await db.processed(slow);
    assert.deepEqual(await retriedIn(db), []);
  });

  it('a step cannot start after the one that was called the last', async (t) => {
    const { engine, run } = await longRun(t, { kind: 'calls' });
    engine.send(started(run), started(run, 1, { last: true }), started(run, 2));
    await engine.refuses(/"step" is 2, but can only be from 1 to 1/);
  });

  it('a deadline at an unknown step costs only the guilty event its attempt', async (t) => {
    const options = { timeout: '1s', max_attempts: 1 };
    const { db, engine, run } = await longRun(t, { kind: 'calls', options });
    const guilty = idOf(run.steps[2]);
    // A blocked client cannot say where it is. The others seem to the engine to take no time.
    const serve = (any) => {
      const hangs = any.steps.map(idOf).includes(guilty);
      engine.send(started(any), ...(hangs ? [] : [ended(any, any.steps.length)]));
    };
    serve(run);
    await engine.until(async () => {
      for (let next; (next = engine.take('run'));) serve(next);
      return (await db.unfinished()).length === 0;
    });

    const dead = await db.query('SELECT id FROM outbox_events WHERE failed_at IS NOT NULL');
    assert.deepEqual([dead, await retriedIn(db)], [[{ id: guilty }], []]);
  });

  // Only there do steps share a commit.
  if (isPostgres) return;

  it('steps may share a commit, and are repeated singly if that fails', async (t) => {
    const { db, engine, connection, run, names } = await longRun(t, { key: 'k' });
    assert.equal(run.shared, true);
    const failure = { kind: 'error', error: 'FOREIGN KEY constraint failed', code: '787' };
    engine.send(started(run), ended(run, run.steps.length - 1, { ...failure, at_commit: true }));

    for (const name of namesOf(run)) {
      const single = await engine.next('run');
      assert.deepEqual(namesOf(single), [name]);
      await perform(engine, connection, single);
    }
    await finish(engine, db);
    assert.deepEqual([await db.effects(), await retriedIn(db)], [names, []]);
  });

  it('a shared commit settles all of its steps', async (t) => {
    const { db, engine, connection, run, names } = await longRun(t, { key: 'k' });
    await commitSteps(connection, run.steps);
    engine.send(started(run), { ...ended(run, run.steps.length), commit_ms: 3 });

    const later = (await finish(engine, db)).flatMap(namesOf);
    assert.deepEqual(later, names.slice(names.indexOf(namesOf(run).at(-1)) + 1));
    assert.deepEqual([await db.effects(), await retriedIn(db)], [names, []]);
  });
});
