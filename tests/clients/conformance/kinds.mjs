import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { describe, test } from 'node:test';
import { Database } from '../support/database.mjs';
import { describeWithSubject } from '../support/shared.mjs';
import { attempt, commit, fail, gate, sql, Subject, write } from '../support/subject.mjs';

const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
const effectOf = (kind, name) => (kind === 'calls' ? commit(write(name)) : write(name));

describeWithSubject('handlers', (it) => {
  const sizesOf = (subject, subscriber) =>
    subject
      .reports('called')
      .filter((call) => call.subscriber === subscriber)
      .map((call) => call.events.length);

  for (const kind of ['sets', 'adds', 'calls']) {
    it(`${kind} gets the whole event, and has its effect`, { kind }, async (c) => {
      const payload = JSON.stringify({ plans: [[effectOf(kind, '100% done?')]] });
      const event = { tag: c.tag, payload, key: 'k', group: 'acme', headers: { Tenant: 'é"\n' } };
      const before = Date.now();
      const [id] = await c.db.append(event);
      const row = await c.db.processed(id);

      const [{ created_at, idempotency_key, ...got }, ...more] = await c.subject.delivered(id);
      assert.deepEqual(got, { ...event, id, attempt: 1, failure: null });
      assert.ok(created_at >= before - 1 && created_at <= Date.now() + 1);
      assert.equal(idempotency_key !== null, kind === 'calls');
      assert.deepEqual([more, row.attempts, await c.db.effects()], [[], 1, ['100% done?']]);
    });

    const batches = { kind, batch: true, options: { max_batch: 5, max_attempts: 1 } };
    it(`${kind} takes batches of at most max_batch`, batches, async (c) => {
      const ids = await c.sendAll(names.map((name) => ({ plans: [[effectOf(kind, name)]] })));
      await c.db.allProcessed(ids);
      for (const id of ids) assert.equal((await c.subject.delivered(id)).length, 1);

      const largest = Math.max(...sizesOf(c.subject, c.subscriber));
      assert.ok(largest > 1 && largest <= 5, `the largest batch had ${largest} events`);
      assert.deepEqual((await c.db.effects()).sort(), names);
    });
  }

  for (const kind of ['sets', 'adds']) {
    const batches = { kind, batch: true, options: { max_attempts: 1 } };
    it(`a batch of ${kind} is split until the event that fails is alone`, batches, async (c) => {
      const planOf = (name) => [write(name), ...(name === 'c' ? [fail('c is bad')] : [])];
      const ids = await c.sendAll(names.map((name) => ({ plans: [planOf(name)] })));
      const [bad] = ids.splice(2, 1);

      assert.match((await c.db.dead(bad)).last_error, /c is bad/);
      for (const id of ids) assert.equal((await c.db.processed(id)).attempts, 1);
      assert.deepEqual((await c.db.effects()).sort(), names.toSpliced(2, 1));
      await c.subject.delivered(bad, 2);
    });
  }

  const oneBatch = { kind: 'calls', batch: true, options: { max_attempts: 1, concurrency: 1 } };
  it('a batch of calls that fails is a failure of all but the committed', oneBatch, async (c) => {
    const plans = [[commit(write('a'))], [], [fail('refused')]];
    const [committed, ...others] = await c.sendAll(plans.map((plan) => ({ plans: [plan] })));
    for (const id of others) assert.match((await c.db.dead(id)).last_error, /refused/);
    await c.db.processed(committed);
    assert.deepEqual(await c.db.effects(), ['a']);
  });

  for (const batch of [false, true]) {
    const title = `${batch ? 'a batch' : 'adds'} leaves out an event that has a receipt`;
    it(title, { kind: 'adds', batch }, async (c) => {
      const events = ['a', 'b', 'c'].map((name) => {
        return { id: randomUUID(), tag: c.tag, payload: { plans: [[write(name)]] } };
      });
      const receipt = 'INSERT INTO test_receipts (consumer, event_id, created_at) VALUES (?, ?, ?)';
      await c.db.query(receipt, c.subscriber, events[1].id, Date.now());
      await c.db.allProcessed(await c.db.append(...events));
      assert.deepEqual((await c.db.effects()).sort(), ['a', 'c']);
      assert.deepEqual(c.subject.deliveries(events[1].id), []);
    });
  }

  it('a payload arrives byte for byte', { kind: 'adds' }, async (c) => {
    const payloads = [
      '{"id":12345678901234567890123,"price":1.10,"tiny":1E-300,"zero":-0}',
      ' {\t"b" : 1 ,\r\n  "a" : [ ]\n}\n',
      '"\u2028 \u2029 \u0085 \u007f é \u{1F600} \\ud83d\\ude00 \\u00e9 \\/ \\\\ \\" \\n"',
      'null',
      `"${'é\u{1F600}\u2028x'.repeat(300_000)}"`,
    ];
    const ids = await c.db.append(...payloads.map((payload) => ({ tag: c.tag, payload })));
    await c.db.allProcessed(ids);
    for (const [at, id] of ids.entries()) {
      const [{ payload }] = await c.subject.delivered(id);
      assert.ok(payload === payloads[at], `payload ${at} came as ${payload.slice(0, 100)}`);
    }
  });

  const calls = { kind: 'calls' };
  it('the idempotency key is the same on each attempt, and differs by event', calls, async (c) => {
    const [id, other] = await c.sendAll([{ plans: [[fail('no')], [fail('no')], []] }, {}]);
    await c.db.allProcessed([id, other]);
    const keys = (await c.subject.delivered(id, 3)).map((event) => event.idempotency_key);
    assert.match(keys[0], /^[0-9a-f-]{36}$/);
    assert.deepEqual(keys, [keys[0], keys[0], keys[0]]);
    assert.notEqual((await c.subject.delivered(other))[0].idempotency_key, keys[0]);
  });

  it("a call's commit settles the event, even if the handler then fails", calls, async (c) => {
    const id = await c.send([commit(write('paid')), gate('committed'), fail('too late')]);
    await c.subject.waitsAt('committed');
    assert.ok((await c.db.row(id)).processed_at);
    c.subject.open('committed');
    await c.db.processed(await c.send([]));
    assert.equal((await c.db.processed(id)).attempts, 1);
    assert.deepEqual([await c.db.effects(), c.subject.deliveries(id).length], [['paid'], 1]);
  });

  it("a call's commit that fails is a failed attempt, even if it is caught", calls, async (c) => {
    const broken = attempt('broken commit', commit(write('half'), sql('SELECT * FROM nowhere')));
    const id = await c.send([broken], [commit(write('whole'))]);
    assert.match(await c.subject.caught('broken commit'), /nowhere/);
    assert.equal((await c.db.processed(id)).attempts, 2);
    assert.deepEqual(await c.db.effects(), ['whole']);
  });

  const limited = { kind: 'calls', options: { max_running: 2 } };
  it('as many handlers run at once as max_running allows, and no more', limited, async (c) => {
    const ids = await c.sendAll(names.map(() => ({ plans: [[gate('limited')]] })));
    await c.subject.until(() => sizesOf(c.subject, c.subscriber).length >= 2);
    c.subject.open('limited');
    await c.db.allProcessed(ids);

    let running = 0;
    const own = c.subject.lines.filter((line) => line.subscriber === c.subscriber);
    const counts = own.map((line) => (running += line.type === 'called' ? 1 : -1));
    assert.equal(Math.max(...counts), 2);
  });
});

describe('a drain', () => {
  test('with deliver_twice, sets and calls run twice, but adds and commit once', async (t) => {
    const db = await Database.for(t);
    const kinds = ['adds', 'calls', 'sets'];
    const ids = await db.append(
      ...kinds.map((kind) => ({ tag: kind, payload: { plans: [[effectOf(kind, kind)]] } })),
      { tag: 'adds', payload: { plans: [[fail('never', 'permanent')]] } },
    );
    const handlers = kinds.map((kind) => ({ subscriber: `test.${kind}`, tags: [kind], kind }));
    const subject = new Subject(db, handlers, { drain: true, options: { deliver_twice: true } });

    assert.equal(await subject.ended(), 0);
    const counts = { processed: 3, retried: 0, failed: 1, snoozed: 0 };
    assert.deepEqual(subject.lines.at(-1), { type: 'drained', ...counts });
    assert.deepEqual((await db.effects()).sort(), ['adds', 'calls', 'sets', 'sets']);
    const [first, second] = subject.deliveries(ids[1]);
    assert.equal(first.idempotency_key, second.idempotency_key);
  });
});
