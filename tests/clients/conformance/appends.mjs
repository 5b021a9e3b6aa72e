import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Database } from '../support/database.mjs';
import { describeWithSubject } from '../support/shared.mjs';
import { isPostgres } from '../support/stores.mjs';
import { append, commit, fail, Subject, timer, write } from '../support/subject.mjs';

const trace = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, tracestate: 'a=1' };
const cause = { group: 'acme', key: 'k', headers: { ...trace, tenant: 'acme', private: 'x' } };
const heritage = { group: 'acme', key: null, headers: { ...trace, tenant: 'acme' } };
const adds = { kind: 'adds' };

/** What the first event with that tag was delivered with. */
async function deliveredAs(subject, tag) {
  const events = () => subject.reports('called').flatMap((call) => call.events);
  const { group, key, headers } = await subject.until(() => events().find((e) => e.tag === tag));
  return { group, key, headers };
}

async function countOf(db, tag) {
  return (await db.query('SELECT id FROM outbox_events WHERE event_tag = ?', tag)).length;
}

function defineCases(it) {
  it('an append commits with its effect or not at all', adds, async (c) => {
    const next = append(`${c.tag}.next`, {});
    const later = timer('undone', 3_600_000, `${c.tag}.later`, {});
    await c.db.processed(await c.send([next, later, fail('no')], [next]));
    assert.equal(await countOf(c.db, `${c.tag}.next`), 1);
    assert.deepEqual(await c.db.query('SELECT name FROM outbox_timers'), []);
  });

  it('an append inherits the group, the trace and inherit_headers', adds, async (c) => {
    await c.sendAll([{ ...cause, plans: [[append(`${c.tag}.next`, {})]] }]);
    assert.deepEqual(await deliveredAs(c.subject, `${c.tag}.next`), heritage);
  });

  it("so does one in a call's commit", { kind: 'calls' }, async (c) => {
    await c.sendAll([{ ...cause, plans: [[commit(append(`${c.tag}.next`, {}))]] }]);
    assert.deepEqual(await deliveredAs(c.subject, `${c.tag}.next`), heritage);
  });

  for (const name of ['traceparent', 'TraceParent']) {
    it(`an append with a ${name} of its own inherits no part of a trace`, adds, async (c) => {
      const headers = { [name]: `00-${'c'.repeat(32)}-${'d'.repeat(16)}-01`, tenant: 'zeta' };
      const own = { group: 'zeta', key: 'own', headers };
      await c.sendAll([{ ...cause, plans: [[append(`${c.tag}.next`, {}, own)]] }]);
      assert.deepEqual(await deliveredAs(c.subject, `${c.tag}.next`), own);
    });
  }

  it('a timer that a handler has replaced fires once, and inherits', adds, async (c) => {
    const plan = [timer('t', 3_600_000, `${c.tag}.old`, {}), timer('t', 50, `${c.tag}.new`, {})];
    await c.sendAll([{ ...cause, plans: [plan] }]);
    assert.deepEqual(await deliveredAs(c.subject, `${c.tag}.new`), heritage);
    assert.equal(await countOf(c.db, `${c.tag}.new`), 1);
    assert.deepEqual(await c.db.query('SELECT name FROM outbox_timers'), []);
  });

  it('a rebuild repeats the effects, but no append and no timer', adds, async (c) => {
    const next = append(`${c.tag}.next`, {});
    const id = await c.send([write('total'), next, timer('once', 3_600_000, c.tag, {})]);
    await c.db.processed(id);
    await c.db.query('DELETE FROM outbox_timers');

    await c.db.command('rebuild', c.subscriber, '--reset', 'DELETE FROM effects');
    await c.subject.until(async () => (await c.db.effects()).length > 0);
    assert.equal(await countOf(c.db, `${c.tag}.next`), 1);
    assert.deepEqual(await c.db.query('SELECT name FROM outbox_timers'), []);

    await c.db.processed(await c.send([next]));
    assert.equal(await countOf(c.db, `${c.tag}.next`), 2);
    assert.deepEqual(await c.db.effects(), ['total']);
  });
}

describeWithSubject('appends and timers', defineCases, { inherit_headers: ['tenant'] });

if (isPostgres) {
  test("appends and timers go to the engine's schema", async (t) => {
    const db = await Database.for(t);
    const handlers = [{ subscriber: 'test.jobs', tags: ['*'], kind: 'adds' }];
    const subject = new Subject(db, handlers, { options: { schema: 'My Jobs' } });
    await db.query('SET search_path = "My Jobs"');
    await subject.until(async () => (await db.query("SELECT to_regclass('outbox_events') t"))[0].t);

    const plan = [append('next', {}), timer('t', 0, 'fired', {})];
    await db.append({ tag: 'first', group: 'acme', payload: { plans: [plan] } });
    assert.equal((await deliveredAs(subject, 'next')).group, 'acme');
    assert.equal((await deliveredAs(subject, 'fired')).group, 'acme');
  });
}
