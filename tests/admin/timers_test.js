// The page of timers. The worker that serves it has no subscriber, and so fires none.

import assert from 'node:assert/strict';
import { shows, withRefusals } from './harness.js';
import { visit } from './visit.js';

const hourMs = 3_600_000;

/**
 * @param {import('./harness.js').Outbox} outbox
 * @param {Record<string, number | bigint>} dueAt By name.
 */
function setTimers(outbox, dueAt) {
  const values = Object.entries(dueAt).map(([name, at]) => `('${name}', ${at}, 'remind', '{}')`);
  outbox.sql(`INSERT INTO outbox_timers (name, due_at, event_tag, payload) VALUES ${values}`);
}

visit('a timer is shown as text for as long as it is set', async (scene) => {
  const { outbox, page, main, rows, link, open, navigate, comesToShow } = scene;
  await open('');
  await navigate(() => link('Timers', page.getByRole('banner')).click());
  await shows(main, /No timers.*--timer/);

  const [name, tag, key, group] = ['<img src=x>', '<b>t</b>', '"><i>k', "<u>&amp;'"];
  outbox.run('append', tag, '--timer', name, '--delay', '73h', '--key', key, '--group', group);
  const due = new Date(Number(outbox.sql('SELECT due_at FROM outbox_timers'))).toISOString();
  await comesToShow(rows, /Waiting/);
  const [shownName, state, when, ...rest] = await rows.locator('td').allTextContents();
  assert.deepEqual([shownName, state, ...rest], [name, 'Waiting', tag, key, group]);
  assert.equal(when.replace(/^in 3d( 1h)?/, ''), due);
  assert.equal(await rows.locator('img, b, i, u, button').count(), 0);

  outbox.sql("UPDATE outbox_timers SET name = 'a\u202eb\x1b[2J'");
  await comesToShow(rows.locator('.name'), /^a\\u202eb\\x1b\[2J$/);
  outbox.sql('DELETE FROM outbox_timers');
  await comesToShow(main, /No timers/);
});

visit("timers are overdue by the database's clock, whatever their times", async (scene) => {
  const { outbox, page, rows, open } = scene;
  const now = Date.now();
  setTimers(outbox, {
    last: 2n ** 63n - 1n,
    soon: now + 2.5 * hourMs,
    late: now - 2.5 * hourMs,
    first: -9_000_000_000_000_000_000n,
  });
  await page.clock.setSystemTime(now + 100 * hourMs);
  await open('timers');
  assert.deepEqual(await rows.locator('.name').allTextContents(), [
    'first',
    'late',
    'soon',
    'last',
  ]);
  const states = ['Overdue', 'Overdue', 'Waiting', 'Waiting'];
  assert.deepEqual(await rows.locator('.pill').allTextContents(), states);
  const times = (await rows.locator('.due').allInnerTexts()).join('|');
  assert.match(times, /^long ago\|2h \d+m ago\n\S+Z\|in 2h \d+m\n\S+Z\|never$/);
});

visit('a timer is overdue once it has been due for over a minute', async (scene) => {
  const { outbox, page, rows, open } = scene;
  const at = Date.now();
  setTimers(outbox, { a: at - 60_001, b: at - 60_000, c: at, d: at + 1 });
  await open('timers');
  await page.route(/api\/timers/, async (route) => {
    const found = await (await route.fetch()).json();
    await route.fulfill({ json: { ...found, at } });
  });
  await scene.comesToShow(rows.locator('.pill'), /^Overdue\nDue\nDue\nWaiting$/);
});

visit('the overview and the doctor lead to an overdue timer', async (scene) => {
  const { outbox, main, rows, link, open, navigate, comesToShow } = scene;
  setTimers(outbox, { late: Date.now() - hourMs });
  await open('');
  await comesToShow(main, /Some events are not being delivered.*1 timer should have fired/s);
  await open('doctor');
  const finding = main.getByRole('article').filter({ hasText: 'Timers are overdue' });
  await navigate(() => link('Inspect', finding).click());
  await shows(rows, /late.*Overdue/);
});

visit('the pages give each timer once, though all are due at the same time', async (scene) => {
  const { outbox, main, rows, link, open, navigate, comesToShow } = scene;
  const names = Array.from({ length: 120 }, (_, i) => `a&b #${100 + i} é`);
  setTimers(outbox, Object.fromEntries(names.map((name) => [name, 2n ** 63n - 1n])));
  const shown = () => rows.locator('.name').allTextContents();
  const turn = (/** @type {string} */ text) => navigate(() => link(text).click());
  await open('timers');
  assert.deepEqual(await shown(), names.slice(0, 50));
  await turn('Later');
  assert.deepEqual(await shown(), names.slice(50, 100));
  await turn('Later');
  assert.deepEqual(await shown(), names.slice(100));
  await shows(main, 'Rows 101 to 120, the last');
  assert.ok(await link('Later').isDisabled());

  outbox.sql("DELETE FROM outbox_timers WHERE name >= 'a&b #110'");
  await comesToShow(main, /No later timers/);
  await turn('Soonest');
  assert.deepEqual(await shown(), names.slice(0, 10));
});

visit(
  'an address with a wrong cursor leads back to the first page',
  withRefusals(async ({ main, link, open, navigate }) => {
    await open('timers?cursor=<b>');
    await shows(main, /<b>.* is not a cursor/);
    await navigate(() => link('Soonest timers').click());
    await shows(main, 'No timers');
  }),
);
