// An event's group in the dashboard: shown, searched for, and repaired.

import assert from 'node:assert/strict';
import { shows } from './harness.js';
import { isInView, visit } from './visit.js';

const group = '<b>acme</b> & sons';

visit('a group is shown as text, and leads to its events', async (scene) => {
  const { outbox, main, rows, link, open, navigate } = scene;
  outbox.run('append', 'plain');
  await open('events');
  const column = main.getByRole('columnheader', { name: 'Group' });
  assert.equal(await column.count(), 0);

  const id = outbox.run('append', 'owned', '--group', group);
  await open(`event?id=${id}`);
  await navigate(() => link(group).click());
  assert.equal(await main.getByLabel('Group').inputValue(), group);
  assert.equal(await column.count(), 1);
  assert.equal(await rows.count(), 1);
  assert.equal(await link(group, rows).count(), 1);
});

visit("a repair of a group's dead letters touches only what the search found", async (scene) => {
  const { outbox, page, main, rows, button, agree, open, navigate } = scene;
  outbox.addDeadLetters(4);
  outbox.addDeadLetters(2, { tag: 'other' });
  outbox.sql(`UPDATE outbox_events SET group_key = '${group}' WHERE payload IN ('1', '2', '3')`);
  await open('events?state=failed&tag=paid');
  assert.equal(await button('Discard all').count(), 0);

  await main.getByLabel('Group').fill(` "${group}" `);
  await navigate(() => button('Search').click());
  assert.equal(await rows.count(), 3);
  await page.setViewportSize({ width: 900, height: 900 });
  assert.ok(await isInView(button('Discard', rows.first())));
  assert.ok(await main.locator('.scrolls').evaluate((it) => it.scrollWidth <= it.clientWidth));
  await button('Discard all').click();
  await agree();
  await shows(page.getByRole('status'), 'Discarded 3 dead letters.');
  assert.equal(outbox.rows("event_tag = 'paid' AND group_key IS NULL"), 1);
  assert.equal(outbox.rows("event_tag = 'other'"), 2);
});
