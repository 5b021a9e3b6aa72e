// What stays and what goes as the reader searches, turns pages and goes back.

import assert from 'node:assert/strict';
import { shows } from './harness.js';
import { fewSecondsMs, hasFocus, isInView, visit } from './visit.js';

visit('after Back, the form shows the filter of the rows below it', async (scene) => {
  const { outbox, page, main, rows, open, navigate } = scene;
  outbox.addDeadLetters(2, { key: 'order-#' });
  outbox.addDeadLetters(1, { subscriber: 'mailer' });
  await open('events');
  const key = main.getByLabel('Ordering key');
  for (const text of ['order-1', 'order-2']) {
    await key.fill(text);
    await navigate(() => key.press('Enter'));
  }
  await navigate(() => page.goBack());
  assert.equal(await key.inputValue(), 'order-1');
  assert.deepEqual(await rows.locator('.chip').allTextContents(), ['order-1']);
  assert.ok(await hasFocus(key));

  await open('dead');
  const choice = main.getByLabel('Subscriber');
  await choice.focus();
  for (const name of ['crm', 'mailer']) await navigate(() => choice.selectOption(name));
  await navigate(() => page.goBack());
  assert.equal(await choice.inputValue(), 'crm');
  assert.deepEqual(await main.locator('.cause h2').allTextContents(), ['crm']);

  // The rows of the last filter do not stand in for those that cannot be had.
  scene.admin.freeze();
  await choice.selectOption('mailer');
  await page.locator('main[aria-busy]').waitFor();
  await page.clock.runFor(fewSecondsMs);
  await shows(page.getByRole('alert'), 'has not answered');
  assert.equal(await main.getByRole('button').count(), 0);
  scene.admin.thaw();
  await shows(main.locator('.cause h2'), 'mailer');
});

visit('Older opens each page at its top, with its range, by mouse or by Enter', async (scene) => {
  const { outbox, page, main, rows, open, link, navigate } = scene;
  const ids = outbox.addDeadLetters(170).reverse();
  const pager = main.getByRole('navigation', { name: 'Rows' });
  /** @type {(first: number, range: string) => Promise<void>} */
  const isAtTopOf = async (first, range) => {
    assert.ok((await rows.first().innerText()).includes(ids[first - 1]));
    assert.equal(await pager.locator('p').innerText(), range);
    assert.deepEqual([await page.evaluate(() => scrollY), await isInView(pager)], [0, true]);
    assert.ok(await hasFocus(link('Older')));
  };
  await open('events');
  await rows.last().scrollIntoViewIfNeeded();
  await navigate(() => link('Older').click());
  await isAtTopOf(51, 'Rows 51 to 100');
  await navigate(() => page.keyboard.press('Enter'));
  await isAtTopOf(101, 'Rows 101 to 150');
  await navigate(() => page.keyboard.press('Enter'));
  const last = page.url();
  await page.keyboard.press('Enter');
  await isAtTopOf(151, 'Rows 151 to 170, the oldest');
  assert.equal(page.url(), last);
  await navigate(() => link('Newest').click());
  await shows(pager, 'Rows 1 to 50');
});

visit('the focus stays with its own row as others come, go and change places', async (scene) => {
  const { outbox, page, main, rows, dialog, open, button, agree, comesToShow } = scene;
  const [oldest, middle] = outbox.addDeadLetters(3);
  await open('events');
  const discard = button('Discard', rows.filter({ hasText: middle }));
  await discard.focus();
  const [newest] = outbox.addDeadLetters(1);
  await comesToShow(rows, new RegExp(newest));
  assert.ok(await hasFocus(discard));

  // Once its row is gone, Enter presses nothing, and Tab goes on from there.
  await page.keyboard.press('Enter');
  await shows(dialog, middle);
  await agree();
  await discard.waitFor({ state: 'detached' });
  assert.equal(await page.locator('button:focus, a:focus').count(), 0);
  await page.keyboard.press('Tab');
  assert.ok(await hasFocus(rows.filter({ hasText: oldest }).getByRole('link')));

  // The largest cause comes first, so these two change places and then change back.
  outbox.addDeadLetters(1, { error: 'timeout' });
  await open('dead');
  const ofTimeout = button('Discard', main.getByRole('article').filter({ hasText: 'timeout' }));
  await ofTimeout.focus();
  outbox.addDeadLetters(4, { error: 'timeout' });
  await comesToShow(main.locator('pre'), /^timeout\nrefused$/);
  assert.ok(await hasFocus(ofTimeout));
  outbox.addDeadLetters(4);
  await comesToShow(main.locator('pre'), /^refused\ntimeout$/);
  assert.ok(await hasFocus(ofTimeout));

  await open('');
  await button('Pause crm').focus();
  outbox.run('subscribe', 'audit', 'other');
  await comesToShow(rows, /audit/);
  assert.ok(await hasFocus(button('Pause crm')));
});

visit('what was typed and the cause are kept by a tab, a search and an update', async (scene) => {
  const { outbox, main, rows, open, link, button, navigate, comesToShow } = scene;
  outbox.addDeadLetters(3, { key: 'order-#', error: 'timeout' });
  outbox.addDeadLetters(2, { key: 'order-#' });
  await open('events');
  const key = main.getByLabel('Ordering key');
  await key.fill('order-2');
  await key.blur();
  const [newest] = outbox.addDeadLetters(1, { error: 'other' });
  await comesToShow(rows, new RegExp(newest));
  await navigate(() => link('Dead').click());
  assert.equal(await key.inputValue(), 'order-2');
  assert.deepEqual(await rows.locator('.chip').allTextContents(), ['order-2', 'order-2']);

  await open('dead');
  await navigate(() => link('List').first().click());
  await key.fill('order-1');
  await navigate(() => button('Search').click());
  assert.deepEqual(await rows.locator('.why').allTextContents(), ['timeout']);
  await navigate(() => link('Any cause').click());
  assert.deepEqual(await rows.locator('.why').allTextContents(), ['refused', 'timeout']);
});

visit('Back returns to the row that was opened, though newer ones have come', async (scene) => {
  const { outbox, page, rows, open, link, navigate } = scene;
  const id = outbox.addDeadLetters(50).reverse()[30];
  await open('events');
  const opened = rows.filter({ hasText: id }).getByRole('link');
  await opened.scrollIntoViewIfNeeded();
  const topOf = async () => (await opened.boundingBox())?.y ?? NaN;
  const top = await topOf();
  await navigate(() => opened.click());
  assert.equal(await page.evaluate(() => scrollY), 0);
  outbox.addDeadLetters(5);
  await navigate(() => page.goBack());
  assert.ok(Math.abs((await topOf()) - top) < 1);
  assert.ok(await hasFocus(opened));

  // A chart's range is chosen far down the overview, which stays where it is.
  await open('');
  await page.evaluate(() => scrollTo(0, 150));
  await navigate(() => link('1h').press('Enter'));
  assert.equal(await page.evaluate(() => scrollY), 150);
});

visit(
  'a pasted search is found with its spaces or quotes, and a true space counts',
  async (scene) => {
    const { outbox, main, rows, open, navigate } = scene;
    outbox.addDeadLetters(3, { key: 'order-#' });
    outbox.addDeadLetters(1, { key: 'order-1 ', tag: 'padded' });
    await open('events');
    /** @type {(label: string, text: string) => Promise<string[]>} */
    const keysFound = async (label, text) => {
      await main.getByLabel(label, { exact: true }).fill(text);
      await navigate(() => main.getByLabel(label, { exact: true }).press('Enter'));
      return rows.locator('.chip').allTextContents();
    };
    assert.deepEqual(await keysFound('Ordering key', 'order-3 '), ['order-3']);
    assert.deepEqual(await keysFound('Ordering key', '\u00a0"order-2"'), ['order-2']);
    assert.deepEqual(await keysFound('Ordering key', 'order-1 '), ['order-1 ']);
    assert.deepEqual(await keysFound('Tag', ' paid\t'), ['order-1']);

    await open('events?state=failed&key=Order-3');
    assert.match(await main.innerText(), /Nothing matches.*capitals count/s);
    assert.doesNotMatch(await main.innerText(), /retention/);
  },
);

visit('Back withdraws a question that is open, and one that is yet to be asked', async (scene) => {
  const { outbox, page, admin, main, dialog, open, button, navigate } = scene;
  outbox.addDeadLetters(2);
  await open('dead');
  await button('Discard all').click();
  await dialog.waitFor();
  admin.freeze();
  await page.goBack();
  await page.locator('dialog').waitFor({ state: 'detached' });
  admin.thaw();
  await shows(main, 'Overview');

  await open('dead');
  const held = new Promise((hold) => page.route(/api\/count/, hold));
  await button('Discard all').click();
  const count = await held;
  await navigate(() => page.goBack());
  await count.continue();
  await page.locator('body:not(.busy-cursor)').waitFor();
  assert.equal(await page.locator('dialog').count(), 0);
  assert.equal(outbox.rows('true'), 2);
});
