// Input that the engine refuses, or that ends early. No lease here ends by itself.

import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { Database } from '../support/database.mjs';
import { ended, Engine, finish, named, started } from '../support/engine.mjs';
import { isPostgres } from '../support/stores.mjs';

const handler = { subscriber: 'test.raw', tags: ['thing'], kind: 'adds' };
const withOptions = (options) => (hello) => ({
  ...hello,
  options: { ...hello.options, ...options },
});
const withHandler = (members) => (hello) => ({ ...hello, handlers: [{ ...handler, ...members }] });

const badHellos = [
  ['text that is not JSON', () => 'hello', /line 1 from the client: it is not JSON/],
  ['another message', () => ({ type: 'nudge' }), /first message must be "hello"/],
  ['a later version', (hello) => ({ ...hello, version: 2, novelty: 1 }), /version 2.*version 1/],
  ['an unknown member', (hello) => ({ ...hello, dran: true }), /"dran"; did you mean "drain"/],
  ['no db', withOptions({ db: null }), /\bdb\b/],
  ['a timeout with no unit', withOptions({ timeout: 30 }), /timeout/],
  ['a lease that is too short for an effect', withOptions({ lease: '1s' }), /lease/],
  ['an unknown kind', withHandler({ kind: 'add' }), /"add"; did you mean "adds"/],
  ["a subscriber's unknown option", withHandler({ options: { rat: '1/1s' } }), /"rat".*"rate"/],
  ['on_dead with nothing before it', withHandler({ on_dead: true }), /on_dead.*must follow/],
];

const badReports = [
  ['a line that is cut short', (run) => `{"type":"ended","id":${run.id}`, /line 3 .* not JSON/],
  ['a line that is not UTF-8', () => Buffer.from('{"type":"\xff"}', 'latin1'), /not JSON/],
  ['an array', () => '[]', /must be a JSON object/],
  ['an unknown type', () => ({ type: 'nudged' }), /"nudged"; did you mean "nudge"/],
  ['an unknown member', (run) => ({ ...ended(run, 1), note: 1 }), /unknown member "note"/],
  ['a negative step', (run) => ended(run, -1), /"step" .* whole number/],
  ['a step past the last', (run) => ended(run, 2), /"step" is 2, but can only be from 0 to 1/],
  ['a run that was never sent', () => ended({ id: 99 }, 1), /run 99 was never sent/],
  ['a snooze with no delay', (run) => ended(run, 0, { kind: 'snooze', error: '' }), /delay_ms/],
  [
    'prepare for adds',
    (run) => ({ ...started(run), type: 'prepare', event: 0 }),
    /only for .*calls/,
  ],
  ['a second hello', () => ({ type: 'hello', version: 1, handlers: [] }), /no other may be/],
];

// One event goes through all of these, so each case also shows that the one before has freed it.
describe('a client that breaks off', () => {
  const settings = { options: { max_attempts: 'unlimited' } };
  let db, id;
  before(async () => {
    db = await Database.create();
    [id] = await db.append(named('kept'));
  });
  after(() => db.close());

  async function inHandler() {
    const engine = await Engine.on(db, settings);
    const run = await engine.next('run');
    assert.equal(run.steps[0].events[0].id, id);
    engine.send(started(run));
    return { engine, run };
  }

  // The store plays no part in reading a message.
  for (const [name, change, reason] of isPostgres ? [] : badHellos) {
    it(`in place of a sound hello, ${name} is refused`, async () => {
      const engine = db.own(new Engine());
      engine.send(change(Engine.hello(db)));
      await engine.refuses(reason);
      assert.equal(engine.lines.length, 1);
      assert.equal((await db.row(id)).attempts, 0);
    });
  }

  it('the end of input before a hello, even in the middle of one, is no error', async () => {
    for (const text of ['', '{"type":"hel']) {
      const engine = db.own(new Engine());
      engine.child.stdin.end(text);
      assert.deepEqual([await engine.ended(), engine.lines], [0, []]);
    }
  });

  it('the end of input right after a hello uses no attempt', async () => {
    const engine = db.own(new Engine());
    engine.send(Engine.hello(db));
    engine.child.stdin.end();
    assert.equal(await engine.ended(), 0);
    assert.equal((await db.row(id)).attempts, 0);
  });

  for (const [name, messageFor, reason] of badReports.slice(0, isPostgres ? 1 : undefined)) {
    it(`while a handler runs, ${name} is refused`, async () => {
      const { engine, run } = await inHandler();
      engine.send(messageFor(run));
      await engine.refuses(reason);
    });
  }

  it('a message for a run that has ended is refused', async () => {
    const { engine, run } = await inHandler();
    engine.send(ended(run, 0, { kind: 'error', error: 'no' }), started(run));
    await engine.refuses(/has ended/);
  });

  it('a message of 1 MiB is read, and a longer one is refused before its line ends', async () => {
    const { engine, run } = await inHandler();
    engine.send(JSON.stringify(ended(run, 0, { kind: 'error', error: 'long' })).padEnd(2 ** 20));
    await engine.next('run');
    engine.child.stdin.write('{"type":"nudge"}'.padEnd(2 ** 20 + 1));
    await engine.refuses(/line 4 .* longer than 1 MiB/);
  });

  it('a last line with no line feed is not heeded', async () => {
    const { engine, run } = await inHandler();
    engine.child.stdin.end(JSON.stringify(ended(run, 0, { kind: 'permanent', error: 'cut' })));
    assert.equal(await engine.ended(), 0);
    assert.equal((await db.row(id)).failed_at, null);
  });

  it('an engine whose output is closed ends, though its input is open', async () => {
    const { engine, run } = await inHandler();
    engine.child.stdout.destroy();
    engine.send(ended(run, 0, { kind: 'error', error: 'no' }));
    assert.equal(typeof (await engine.ended()), 'number');
  });

  it('after all that, the event has its one effect', async () => {
    await finish(await Engine.on(db, settings), db);
    await db.processed(id);
    assert.deepEqual(await db.effects(), ['kept']);
  });
});
