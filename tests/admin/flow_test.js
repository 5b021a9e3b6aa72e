// What the page says of limits and of a breaker, and how it ends a hold.

import assert from 'node:assert/strict';
import { eventually, shows } from './harness.js';
import { failingCrm, visit } from './visit.js';

const breaks = failingCrm(`breaker_failures = 2
breaker_wait = "1h"
retry_delay = "1h"
rate = "3000/1m"
group_max_running = 2`);

for (const route of ['', 'doctor', 'event']) {
  visit(`an open breaker is shown and ended on the page "${route}"`, async (scene) => {
    const { outbox, main, rows, open, button } = scene;
    const heldUntil = () => JSON.parse(outbox.run('status', '--json')).subscribers[0].held_until;
    outbox.run('append', 'paid', '1');
    outbox.run('append', 'paid', '2');
    outbox.work(breaks);
    await eventually(() => assert.ok(heldUntil()));
    outbox.sql('CREATE TABLE ledger (id text)');
    const id = outbox.run('append', 'paid', '3');
    await open(route === 'event' ? `event?id=${id}` : route);
    if (route === '') {
      await scene.comesToShow(rows.locator('.pill'), /^Breaker open\nFailing$/);
      await shows(rows, 'Limits: 3000/1m · each group 2 at once');
      await shows(rows, /Next try in (59m|1h)/);
    }
    await shows(main, /The breaker of .* is open after the error .*ledger/);
    await button('Resume crm').click();
    await eventually(() => assert.ok(outbox.sql('SELECT id FROM ledger').includes(id)));
    assert.equal(heldUntil(), null);
  });
}

visit('a hold is still shown once the events with its error are erased', async (scene) => {
  const { outbox, page, main, rows, open, button } = scene;
  const crm = () => JSON.parse(outbox.run('status', '--json')).subscribers[0];
  const ids = ['1', '2'].map((payload) => outbox.run('append', 'paid', payload));
  outbox.work(breaks);
  await eventually(() => assert.ok(crm().held_until));
  outbox.run('erase', ...ids);
  const backlog = page.waitForResponse(/api\/backlog/);
  await open('');
  assert.equal((await (await backlog).json()).subscribers[0].hold_reason, '');
  await scene.comesToShow(rows.locator('.pill'), /^Breaker open$/);
  assert.equal(await rows.locator('.why').count(), 0);
  assert.equal(await button('Resume crm').count(), 1);
  assert.doesNotMatch(await main.innerText(), /ledger/);
});
