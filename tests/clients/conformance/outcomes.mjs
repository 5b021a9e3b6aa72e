import assert from 'node:assert/strict';
import { describeWithSubject } from '../support/shared.mjs';
import { fail, sql, write } from '../support/subject.mjs';

const hourMs = 3_600_000;
const adds = { kind: 'adds' };

async function reasonWhy(db, id) {
  const [line] = await db.command('why', id, '--json');
  return JSON.parse(line).reason;
}

function assertDueInAnHour(row, since) {
  assert.ok(row.available_at >= since + hourMs - 1 && row.available_at <= Date.now() + hourMs + 1);
}

describeWithSubject('outcomes', (it) => {
  const thrice = { kind: 'adds', options: { max_attempts: 3 } };
  it('an error undoes the attempt, and the last makes a dead letter', thrice, async (c) => {
    const id = await c.send([write('undone'), fail('it broke')]);
    const row = await c.db.dead(id);
    const attempts = (await c.subject.delivered(id, 3)).map((event) => event.attempt);
    assert.deepEqual([attempts, row.attempts, row.last_error], [[1, 2, 3], 3, 'it broke']);
    assert.deepEqual(await c.db.effects(), []);
  });

  it("the database's error is a failed attempt", thrice, async (c) => {
    const row = await c.db.dead(await c.send([write('undone'), sql('SELECT * FROM nowhere')]));
    assert.match(row.last_error, /nowhere/);
    assert.deepEqual([row.attempts, await c.db.effects()], [3, []]);
  });

  it('a permanent error makes a dead letter at once', adds, async (c) => {
    const row = await c.db.dead(await c.send([write('undone'), fail('never', 'permanent')]));
    assert.deepEqual([row.attempts, row.last_error, await c.db.effects()], [1, 'never', []]);
  });

  it('an error that is longer than a message may be is cut', adds, async (c) => {
    const text = `lines\n"x"${'\u{1F600}'.repeat(300_000)}`;
    const row = await c.db.dead(await c.send([fail(text, 'permanent')]));
    assert.ok(row.last_error.startsWith(text.slice(0, 101)), row.last_error.slice(0, 100));
    assert.ok(Buffer.byteLength(row.last_error) <= 4096);
  });

  it('retry_after uses an attempt, and sets the time of the next', adds, async (c) => {
    const since = Date.now();
    const id = await c.send([write('undone'), fail('busy', 'retry_after', { delay_ms: hourMs })]);
    const row = await c.db.backingOff(id);
    assertDueInAnHour(row, since);
    assert.deepEqual([row.attempts, row.last_error], [1, 'busy']);
    await c.db.processed(await c.send([write('not held')]));
    assert.deepEqual(await c.db.effects(), ['not held']);
  });

  it('a snooze uses no attempt', adds, async (c) => {
    const since = Date.now();
    const id = await c.send([write('undone'), fail('later', 'snooze', { delay_ms: hourMs })]);
    const row = await c.db.rowWhen(id, ({ available_at }) => available_at > since + hourMs / 2);
    assertDueInAnHour(row, since);
    assert.deepEqual([row.attempts, row.claimed_until, await c.db.effects()], [0, null, []]);
  });

  it('a hold of a group makes only that group wait', { kind: 'calls' }, async (c) => {
    const hold = fail('no quota', 'retry_after', { delay_ms: hourMs, hold: 'group' });
    const [cause] = await c.sendAll([{ plans: [[hold]], group: 'acme' }]);
    await c.db.backingOff(cause);
    const [held, free] = await c.sendAll([{ group: 'acme' }, { group: 'zeta' }]);
    await c.db.processed(free);
    assert.equal(await reasonWhy(c.db, held), 'held');
    assert.deepEqual(c.subject.deliveries(held), []);
  });

  it('a hold of the subscriber lasts for its own time, or until resume', adds, async (c) => {
    const hold = fail('down', 'retry_after', { delay_ms: 1, hold: 'subscriber', hold_ms: hourMs });
    const [cause] = await c.sendAll([{ plans: [[hold], []], group: 'acme' }]);
    await c.db.backingOff(cause);
    const [held] = await c.sendAll([{ group: 'zeta' }]);
    assert.equal(await reasonWhy(c.db, held), 'held');
    await c.db.command('resume', c.subscriber);
    await c.db.allProcessed([cause, held]);
  });

  it('a pause uses no attempt, and lasts until resume', adds, async (c) => {
    const id = await c.send([write('undone'), fail('no key', 'pause')], [write('done')]);
    await c.subject.delivered(id);
    await c.db.rowWhen(id, (row) => !row.claimed_until);
    assert.equal(await reasonWhy(c.db, id), 'paused');
    await c.db.command('resume', c.subscriber);
    assert.equal((await c.db.processed(id)).attempts, 1);
    assert.deepEqual(await c.db.effects(), ['done']);
  });

  it('each key keeps its order through failures', adds, async (c) => {
    const troubles = [fail('no'), fail('later', 'snooze', { delay_ms: 20 })];
    const events = Array.from({ length: 24 }, (_, n) => {
      const [key, effect] = [`k${n % 2}`, write(`k${n % 2} ${n}`)];
      const trouble = troubles[n % 7];
      return { key, plans: trouble ? [[effect, trouble], [effect]] : [[effect]] };
    });
    await c.db.allProcessed(await c.sendAll(events));

    const effects = await c.db.effects();
    for (const key of ['k0', 'k1']) {
      const ofKey = (names) => names.filter((name) => name.startsWith(key));
      assert.deepEqual(ofKey(effects), ofKey(events.map((event, n) => `${event.key} ${n}`)));
    }
  });

  it('a dead letter holds back its own key only', adds, async (c) => {
    const [dead, behind, other] = await c.sendAll([
      { key: 'a', plans: [[fail('never', 'permanent')], [write('first')]] },
      { key: 'a', plans: [[write('second')]] },
      { key: 'b', plans: [[write('other')]] },
    ]);
    await c.db.dead(dead);
    await c.db.processed(other);
    await c.db.command('requeue', dead);
    await c.db.processed(behind);
    assert.deepEqual(await c.db.effects(), ['other', 'first', 'second']);
  });

  const mourned = { kind: 'calls', on_dead: true, options: { max_attempts: 2 } };
  it('on_dead gets the event and its failure, and has its effect', mourned, async (c) => {
    const payload = ` ${JSON.stringify({ plans: [[fail('no ship')]], on_dead: [write('refund')] })}`;
    const [id] = await c.db.append({ tag: c.tag, payload, group: 'acme' });
    await c.subject.until(async () => (await c.db.effects()).length > 0);

    const told = (await c.subject.delivered(id, 3)).at(-1);
    assert.deepEqual(told.failure, { subscriber: c.subscriber, attempts: 2, error: 'no ship' });
    assert.deepEqual([told.tag, told.group, told.payload], [c.tag, 'acme', payload]);
    assert.deepEqual(await c.db.effects(), ['refund']);
  });
});
