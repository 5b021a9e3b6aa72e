// Handlers that misuse their transaction, lose it, or keep it for too long.

import assert from 'node:assert/strict';
import { describeWithSubject } from '../support/shared.mjs';
import { isPostgres } from '../support/stores.mjs';
import { attempt, awaitCancel, commit, detach, fail, gate } from '../support/subject.mjs';
import { isFrozen, signalSelf, sql, write } from '../support/subject.mjs';

const adds = { kind: 'adds' };
const endedEarly = /ended its transaction by itself/;
const timedOut = /deadline|timed out/;
const timeoutMs = 500;

/** The first plan must leave a dead letter and nothing else. Gives its row. */
async function diesCleanly(c, plan, sound = [write('sound')]) {
  const id = await c.send(plan, sound);
  const row = await c.db.dead(id);
  assert.deepEqual(await c.db.effects(), []);

  await c.db.query('UPDATE outbox_events SET failed_at = NULL, attempts = 0 WHERE id = ?', id);
  await c.db.processed(id);
  assert.deepEqual(await c.db.effects(), ['sound']);
  return row;
}

function defineEndings(it) {
  const conflict = "INSERT OR ROLLBACK INTO effects VALUES (0, 'one'), (0, 'two')";
  const endings = ['COMMIT', 'end transaction;', '/* done */ COMMIT', 'ROLLBACK'];
  endings.push(...(isPostgres ? ['COMMIT AND CHAIN', 'ROLLBACK AND CHAIN'] : [conflict]));
  for (const ending of endings) {
    it(`a handler that runs ${ending} is a dead letter that says so`, adds, async (c) => {
      const goesOn = [attempt('end', sql(ending)), attempt('write', write('after'))];
      for (const rest of [[sql(ending)], goesOn, [...goesOn, fail('it broke')]]) {
        await c.db.query('DELETE FROM effects');
        const row = await diesCleanly(c, [write('before'), ...rest]);
        assert.match(row.last_error, endedEarly);
        assert.equal(row.attempts, 1);
      }
    });
  }

  it("so is a call that commits inside its commit's effect", { kind: 'calls' }, async (c) => {
    const row = await diesCleanly(
      c,
      [commit(write('half'), sql('COMMIT'))],
      [commit(write('sound'))],
    );
    assert.match(row.last_error, endedEarly);
  });

  // A client may also refuse any text that has several statements.
  const once = { kind: 'adds', options: { max_attempts: 1 } };
  const [, insert] = write('in one text');
  it('a COMMIT after another statement in one text leaves no effect', once, (c) =>
    diesCleanly(c, [sql(`${insert}; COMMIT`), write('after')]),
  );
  it('a write after a ROLLBACK in one text leaves no effect', once, (c) =>
    diesCleanly(c, [sql(`ROLLBACK; ${insert}`)]),
  );
}

function defineMisuse(it) {
  it('a swallowed SQL error neither doubles an effect nor loses it', adds, async (c) => {
    const swallow = attempt('swallow', sql('SELECT * FROM nowhere'));
    const once = [write('a'), swallow, attempt('go on', write('b'))];
    const row = await c.db.processed(await c.send(once, [write('a'), write('b')]));
    assert.match(await c.subject.caught('swallow'), /nowhere/);
    assert.deepEqual(await c.db.effects(), ['a', 'b']);
    // Only PostgreSQL gives the whole transaction up.
    assert.equal(row.attempts, isPostgres ? 2 : 1);
  });

  it('a handler may catch an SQL error around a savepoint', adds, async (c) => {
    const doomed = attempt('doomed', write('undone'), sql('SELECT * FROM nowhere'));
    const plan = [write('a'), sql('SAVEPOINT s'), doomed, sql('ROLLBACK TO s'), write('b')];
    assert.equal((await c.db.processed(await c.send(plan))).attempts, 1);
    assert.deepEqual(await c.db.effects(), ['a', 'b']);
  });

  it("a write after the return is refused, even during another's transaction", adds, async (c) => {
    await c.db.processed(await c.send([detach(gate('leak'), attempt('leak', write('leaked')))]));
    const next = await c.send([write('next'), gate('next')]);
    await c.subject.waitsAt('next');
    c.subject.open('leak');
    const error = await c.subject.caught('leak');
    c.subject.open('next');
    await c.db.processed(next);
    assert.ok(error);
    assert.deepEqual(await c.db.effects(), ['next']);
  });

  it("a call's commit after the return is refused", { kind: 'calls' }, async (c) => {
    const late = attempt('late commit', commit(write('leaked')));
    await c.db.processed(await c.send([detach(gate('late commit'), late)]));
    const engine = c.subject.enginePid;
    c.subject.open('late commit');
    assert.ok(await c.subject.caught('late commit'));
    await c.db.processed(await c.send([]));
    assert.deepEqual([await c.db.effects(), c.subject.enginePid], [[], engine]);
  });
}

// On a busy machine the deadline may come at any point of a plan, and the cases allow for that.
function defineDeadlines(it) {
  const options = { timeout: `${timeoutMs}ms`, max_attempts: 1 };
  for (const kind of ['adds', 'calls']) {
    const effect = (name) => (kind === 'calls' ? commit(write(name)) : write(name));
    const early = kind === 'calls' ? [] : [attempt('early', write('early'))];

    it(
      `${kind} is cancelled at its deadline, and can write no more`,
      { kind, options },
      async (c) => {
        const id = await c.send([
          ...early,
          awaitCancel,
          gate(c.tag),
          attempt(c.tag, effect('late')),
        ]);
        // The handler has not returned, so on SQLite this also shows that it holds no lock.
        assert.match((await c.db.dead(id)).last_error, timedOut);
        await c.subject.waitsAt(c.tag);
        c.subject.open(c.tag);
        assert.ok(await c.subject.caught(c.tag));
        assert.deepEqual(await c.db.effects(), []);
      },
    );

    it(
      `${kind} commits nothing if its process halts past the deadline`,
      { kind, options },
      async (c) => {
        const { child } = c.subject;
        const id = await c.send([...early, signalSelf('SIGSTOP'), attempt(c.tag, effect('late'))]);
        let frozenAt;
        await c.subject.until(async () => {
          frozenAt = isFrozen(child.pid) ? (frozenAt ?? Date.now()) : undefined;
          if (Date.now() > frozenAt + timeoutMs) child.kill('SIGCONT');
          const row = await c.db.row(id);
          return (
            c.subject.reports('attempted').some(({ name }) => name === c.tag) &&
            (row.failed_at ?? row.processed_at)
          );
        });
        assert.match((await c.db.dead(id)).last_error, timedOut);
        assert.deepEqual(await c.db.effects(), []);
      },
    );
  }

  if (!isPostgres) return;
  it('the deadline ends a statement that is running', { kind: 'adds', options }, async (c) => {
    const id = await c.send([write('early'), sql('SELECT pg_sleep(3600)')]);
    assert.match((await c.db.dead(id)).last_error, timedOut);
    const sleepers = `SELECT 1 FROM pg_stat_activity
                      WHERE datname = current_database() AND wait_event = 'PgSleep'`;
    await c.subject.until(async () => (await c.db.query(sleepers)).length === 0);
    assert.deepEqual(await c.db.effects(), []);
  });
}

function defineConnections(it) {
  const record = (what) => sql(`INSERT INTO public.effects (name) VALUES (${what})`);
  const state = record(`concat_ws(' ', pg_backend_pid(), current_user,
    current_setting('search_path'), nullif(current_setting('app.tenant', true), ''))`);

  it(
    "a handler's settings and role do not reach its settle or the next handler",
    adds,
    async (c) => {
      const settings = ["app.tenant = 'acme'", 'search_path = nowhere', 'ROLE pg_monitor'];
      const changes = settings.map((setting) => sql(`SET ${setting}`));
      const first = await c.db.processed(await c.send([state, ...changes]));
      const second = await c.db.processed(await c.send([...changes, fail('no')], [state]));
      const [before, after] = await c.db.effects();
      assert.deepEqual([first.attempts, second.attempts, after], [1, 2, before]);
    },
  );

  it("a failed handler's advisory locks end with it", adds, async (c) => {
    const lock = sql('SELECT pg_advisory_lock(1)');
    const locks = record(`(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'
      AND objid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`);
    for (const failing of [fail('no'), sql('SELECT 1 / 0')]) {
      await c.db.processed(await c.send([lock, failing], [locks]));
    }
    assert.deepEqual(await c.db.effects(), ['0', '0']);
  });

  const once = { kind: 'adds', options: { max_attempts: 1 } };
  it('a connection that is lost in a statement uses no attempt', once, async (c) => {
    const cut = sql('SELECT pg_terminate_backend(pg_backend_pid())');
    await c.db.processed(await c.send([write('undone'), cut], [write('done')]));
    assert.deepEqual(await c.db.effects(), ['done']);
  });

  it('nor does one that is lost before the commit', once, async (c) => {
    const named = sql("SET LOCAL application_name = 'doomed'");
    const id = await c.send([write('undone'), named, gate('doomed')], [write('done')]);
    await c.subject.waitsAt('doomed');
    await c.db.query(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                      WHERE datname = current_database() AND application_name = 'doomed'`);
    c.subject.open('doomed');
    await c.db.processed(id);
    assert.deepEqual(await c.db.effects(), ['done']);
  });

  it('nor does one that is lost while it is idle', once, async (c) => {
    await c.db.processed(await c.send([record('pg_backend_pid()')]));
    const [pid] = await c.db.effects();
    await c.db.query('SELECT pg_terminate_backend(?, 60000)', pid);
    await c.db.processed(await c.send([write('done')]));
    assert.deepEqual(await c.db.effects(), [pid, 'done']);
  });
}

describeWithSubject('transactions', (it) => {
  defineEndings(it);
  defineMisuse(it);
  if (isPostgres) defineConnections(it);
  defineDeadlines(it);
});
