import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Database } from '../support/database.mjs';
import { pathOf, Program } from '../support/program.mjs';
import { client, python } from '../support/subject.mjs';

if (client === 'python') {
  test('the quota example counts each rule, warns once, and stops on SIGTERM', async (t) => {
    const db = await Database.for(t);
    const rule = { tag: 'RuleActivated', payload: { org_id: 'acme' } };
    const [nameless, ...rules] = await db.append({ ...rule, payload: {} }, rule, rule, rule, rule);
    const [command, ...args] = [...python, pathOf('examples/python/quota.py'), db.address];
    const example = new Program(command, args, { parse: String });
    t.after(() => example.child.kill('SIGKILL'));

    await db.allProcessed(rules);
    assert.equal((await db.dead(nameless)).last_error, 'the event has no org_id');
    await example.until(() => example.lines.length > 0);
    example.child.kill('SIGTERM');
    assert.equal(await example.ended(), 0);
    assert.match(example.lines.join('\n'), /^acme has reached its quota \(key [0-9a-f-]{36}\)$/);
    const warned = await db.query('SELECT org_id, rules FROM quotas WHERE warned');
    assert.deepEqual(warned, [{ org_id: 'acme', rules: 4 }]);
  });
}
