// Stops and crashes. Every lease here is for an hour, so no case can pass by waiting for one.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Database } from '../support/database.mjs';
import { isPostgres } from '../support/stores.mjs';
import { attempt, awaitCancel, awaitStopping, commit, gate } from '../support/subject.mjs';
import { isFrozen, signalSelf, Subject, write } from '../support/subject.mjs';
import { until } from '../support/waiting.mjs';

const handlerOf = (kind, options) => ({ subscriber: `test.${kind}`, tags: [kind], kind, options });
const eventOf = (tag, ...plans) => ({ tag, key: tag, payload: { plans } });
const adds = [handlerOf('adds')];

describe('processes', () => {
  it("the engine's refusal of an option reaches the program", async (t) => {
    const subject = new Subject(await Database.for(t), adds, { options: { timout: '1s' } });
    assert.equal(await subject.ended(), 1);
    assert.match(subject.lines.at(-1).error, /"timout".*did you mean "timeout"/);
  });

  it('a stop lets a handler finish within the grace period, and starts no other', async (t) => {
    const db = await Database.for(t);
    const [running, waiting] = await db.append(
      eventOf('adds', [write('before'), awaitStopping, write('after')]),
      eventOf('adds', [write('next')]),
    );
    const subject = new Subject(db, adds);
    await subject.waitsAt('stopping');
    subject.child.kill('SIGTERM');

    assert.equal(await subject.ended(), 0);
    assert.deepEqual(subject.lines.at(-1), { type: 'stopped', abandoned: 0 });
    assert.ok((await db.row(running)).processed_at);
    const { attempts, claimed_until } = await db.row(waiting);
    assert.deepEqual([attempts, claimed_until, await db.effects()], [0, null, ['before', 'after']]);
  });

  it('a stop gives a handler up after the grace period, with no attempt used', async (t) => {
    const db = await Database.for(t);
    const [id] = await db.append(eventOf('adds', [write('undone'), gate('never')]));
    const subject = new Subject(db, adds, { options: { shutdown_grace: '100ms' } });
    await subject.waitsAt('never');
    subject.child.kill('SIGTERM');

    assert.equal(await subject.ended(), 0);
    assert.deepEqual(subject.reports('stopped'), [{ type: 'stopped', abandoned: 1 }]);
    const { attempts, claimed_until, processed_at } = await db.row(id);
    assert.deepEqual([attempts, claimed_until, processed_at], [0, null, null]);
    assert.deepEqual(await db.effects(), []);
  });

  it("a killed client's engine frees its events and exits, even if it was frozen", async (t) => {
    const db = await Database.for(t);
    const hang = [write('undone'), gate('never')];
    const ids = await db.append(
      eventOf('adds', hang, hang, [write('first')]),
      eventOf('adds', [write('second')]),
    );
    for (const [skip, freezes] of [false, true].entries()) {
      const subject = new Subject(db, adds, { skip });
      await subject.waitsAt('never');
      if (freezes) {
        const engine = subject.enginePid;
        process.kill(engine, 'SIGSTOP');
        await until(() => isFrozen(engine));
      }
      subject.child.kill('SIGKILL');
      assert.equal(await subject.ended(), 'SIGKILL');
    }
    new Subject(db, adds, { skip: 2 });
    await db.allProcessed(ids);
    assert.deepEqual(await db.effects(), ['first', 'second']);
  });

  it('when the engine is killed, handlers are cancelled and another takes its place', async (t) => {
    const db = await Database.for(t);
    const doomed = [write('undone'), awaitCancel, attempt('late', write('late'))];
    const [id] = await db.append(eventOf('adds', doomed, [write('again')]));
    const subject = new Subject(db, adds);
    await subject.waitsAt('cancel');
    process.kill(subject.enginePid, 'SIGKILL');
    assert.ok(await subject.caught('late'));

    await db.allProcessed(await db.append({ ...eventOf('adds', [write('new')]), key: null }));
    await db.endLease(id);
    await db.processed(id);
    assert.deepEqual(await db.effects(), ['new', 'again']);
  });

  it('an event that always kills its process is the only dead letter', async (t) => {
    const db = await Database.for(t);
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const plans = names.map((name) => [write(name)]);
    plans.splice(3, 0, [write('poison'), signalSelf('SIGKILL')]);
    const ids = await db.append(...plans.map((plan) => ({ ...eventOf('adds', plan), key: null })));
    const isOver = async () => (await db.unfinished()).length === 0;

    for (let lives = 1; !(await isOver()); ++lives) {
      assert.ok(lives <= 10, 'the event is still being tried');
      const subject = new Subject(db, [handlerOf('adds', { max_attempts: 2 })]);
      await until(() => subject.hasEnded || isOver());
    }
    await db.dead(ids.splice(3, 1)[0]);
    await db.allProcessed(ids);
    assert.deepEqual((await db.effects()).sort(), names);
  });

  it('a handler whose lease was taken over cannot commit', async (t) => {
    const db = await Database.for(t);
    // On SQLite nobody can take an event over while its handler has the write lock.
    const kinds = isPostgres ? ['calls', 'sets'] : ['calls'];
    const planOf = (kind, name) =>
      kind === 'calls' ? [gate(kind), commit(write(name))] : [write(name), gate(kind)];
    const ids = await db.append(
      ...kinds.map((kind) => eventOf(kind, planOf(kind, 'stale'), planOf(kind, kind))),
    );
    const handlers = kinds.map((kind) => handlerOf(kind, { concurrency: 1 }));
    const waitForAll = (subject) => Promise.all(kinds.map((kind) => subject.waitsAt(kind)));

    const stale = new Subject(db, handlers);
    await waitForAll(stale);
    // From here on it claims nothing, and it ends once its handlers have.
    stale.child.kill('SIGTERM');
    for (const id of ids) await db.endLease(id);
    const fresh = new Subject(db, handlers, { skip: 1 });
    await waitForAll(fresh);
    for (const kind of kinds) stale.open(kind);
    assert.equal(await stale.ended(), 0);
    assert.deepEqual(await db.effects(), []);

    for (const kind of kinds) fresh.open(kind);
    await db.allProcessed(ids);
    assert.deepEqual((await db.effects()).sort(), kinds);
  });
});
