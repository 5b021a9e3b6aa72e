// A client whose reports are well formed, but wrong or missing.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Database } from '../support/database.mjs';
import { commitSteps, ended, Engine, finish, named, namesOf, started } from '../support/engine.mjs';

describe('what a client reports', () => {
  it('a commit that it never made settles nothing, and the key waits', async (t) => {
    const db = await Database.for(t);
    const [first] = await db.append(named('first', 'k'), named('second', 'k'));
    const engine = await Engine.on(db);
    const run = await engine.next('run');
    engine.send(started(run), ended(run, 1));

    const row = await db.rowWhen(first, ({ last_error }) => last_error);
    assert.match(row.last_error, /reported a commit, but the event is not settled/);
    assert.equal(row.processed_at, null);
    assert.deepEqual((await finish(engine, db)).flatMap(namesOf), ['first', 'second']);
    assert.deepEqual(await db.effects(), ['first', 'second']);
  });

  for (const kind of ['adds', 'calls']) {
    it(`a failure of ${kind} after a real commit changes nothing`, async (t) => {
      const db = await Database.for(t);
      const failures = ['error', 'permanent', 'timeout', 'unavailable'];
      const ids = await db.append(...failures.map((name) => named(name, 'k')));
      const engine = await Engine.on(db, { kind });
      const connection = await db.connect();
      for (const failure of failures) {
        const run = await engine.next('run');
        assert.deepEqual(namesOf(run), [failure]);
        engine.send(started(run));
        if (kind === 'calls') engine.send({ type: 'prepare', id: run.id, step: 0, event: 0 });
        const { script } = kind === 'calls' ? await engine.next('prepared') : run.steps[0];
        await commitSteps(connection, [{ ...run.steps[0], script }]);
        engine.send(ended(run, 0, { kind: failure, error: 'the answer was lost' }));
      }
      engine.send({ type: 'stop' });
      assert.equal(await engine.ended(), 0);

      assert.equal(engine.take('run'), undefined);
      for (const id of ids) assert.equal((await db.processed(id)).attempts, 1);
      assert.deepEqual(await db.effects(), failures);
    });
  }

  it('a run that it never starts is cancelled, uses no attempt, and cannot commit', async (t) => {
    const db = await Database.for(t);
    const [id] = await db.append(named('a'));
    const engine = await Engine.on(db, { options: { timeout: '100ms', max_attempts: 1 } });
    const runs = [];
    while (runs.length < 3) {
      const run = await engine.next('run');
      assert.equal(run.steps[0].events[0].attempt, 1);
      assert.equal((await engine.next('cancel')).id, run.id);
      engine.send(ended(run, 0));
      runs.push(run);
    }
    await engine.close();

    await assert.rejects(commitSteps(await db.connect(), runs[0].steps), /lease/);
    const { attempts, failed_at } = await db.row(id);
    assert.deepEqual([attempts, failed_at, await db.effects()], [0, null, []]);
  });

  it('a handler that never ends fails at its deadline, and cannot commit', async (t) => {
    const db = await Database.for(t);
    const [id] = await db.append(named('a'));
    const engine = await Engine.on(db, { options: { timeout: '300ms', max_attempts: 1 } });
    let run;
    // On a busy machine a run may be cancelled before it has started, and is then sent again.
    await engine.until(async () => {
      const next = engine.take('run');
      if (next) engine.send(started((run = next)));
      return (await db.row(id)).failed_at;
    });

    assert.match((await db.dead(id)).last_error, /deadline|timed out/);
    await engine.until(() => engine.take('cancel')?.id === run.id);
    await assert.rejects(commitSteps(await db.connect(), run.steps), /lease/);
    assert.deepEqual(await db.effects(), []);
  });
});
