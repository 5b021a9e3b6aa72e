// What the page says of a subscriber, a repair and an event, and that it can all be read.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shows } from './harness.js';
import { failingCrm, visit } from './visit.js';

const backsOff = failingCrm('retry_delay = "1h"');

visit("the overview shows a subscriber's first error, and its worst state first", async (scene) => {
  const { outbox, rows, open, comesToShow } = scene;
  const states = rows.locator('.pill');
  outbox.run('append', 'paid', '1');
  outbox.workOnce(backsOff);
  await open('');
  await shows(rows.locator('.why'), 'ledger');
  assert.deepEqual(await states.allTextContents(), ['Failing']);
  outbox.addDeadLetters(1);
  await comesToShow(states, /^Dead letters\nFailing$/);

  outbox.sql(`UPDATE outbox_events SET claimed_until = available_at, lease_ms = 3600000, fence = 1
    WHERE failed_at IS NULL`);
  await comesToShow(rows.locator('[data-name=Running]'), /^1$/);
  assert.deepEqual(await states.allTextContents(), ['Dead letters']);
  assert.equal(await rows.locator('.why').count(), 0);
});

visit('a repair that delivers nothing says why, and is not green', async (scene) => {
  const { outbox, page, main, dialog, open, button, agree } = scene;
  /** @type {(tone: string, text: RegExp) => Promise<void>} */
  const says = async (tone, text) => {
    await shows(page.getByRole('status').locator(`.${tone}`), text);
    await page.locator('main:not([aria-busy])').waitFor();
  };
  outbox.run('append', 'paid', '1');
  outbox.workOnce(backsOff);
  const due = outbox.sql('SELECT available_at FROM outbox_events');
  await open('');
  outbox.run('pause', 'crm');
  await button('Retry now for crm').click();
  await says('warn', /^Nothing was retried\. crm is paused/);
  assert.equal(outbox.sql('SELECT available_at FROM outbox_events'), due);
  outbox.run('resume', 'crm');
  await button('Retry now for crm').click();
  await says('good', /^Ended the backoff of 1 event\.$/);
  await button('Retry now for crm').click();
  await says('warn', /^Nothing was retried\. No event is backing off/);

  const [first, second] = outbox.addDeadLetters(3);
  await open(`events?id=${first}`);
  outbox.run('discard', first);
  await button('Requeue').click();
  await says('warn', /^Nothing was requeued\..*discarded by someone else/);

  await open('dead');
  await button('Requeue').click();
  await dialog.waitFor();
  outbox.run('discard', second);
  outbox.run('pause', 'crm');
  await agree();
  await says('warn', /^Requeued 1 dead letter\. The other 1 had been .* crm is paused/);
  await shows(main, 'No dead letters');
});

visit('the command beside a cut payload gives all of it', async ({ outbox, main, open }) => {
  const payload = 'x'.repeat(300_000);
  const file = join(outbox.directory, 'large.jsonl');
  writeFileSync(file, JSON.stringify({ tag: 'large', payload }));
  outbox.run('append', '--file', file);
  await open(`event?id=${outbox.sql('SELECT id FROM outbox_events')}`);
  const command = await main.getByText('Only its start is shown').locator('code').innerText();
  const [program, ...words] = command.split(' ');
  assert.equal(program, 'onceward');
  assert.equal(JSON.parse(outbox.run(...words)).payload, payload);
});

visit('headers and findings read as they were written', async (scene) => {
  const { outbox, main, open } = scene;
  const error = 'table "a\\b" has `no` <b>rows</b>';
  const [id] = outbox.addDeadLetters(1, { error });
  const nested = '{"n":[12345678901234567890,null]}';
  outbox.sql(`UPDATE outbox_events SET headers = '{"a":"say \\"hi\\"","trace":${nested}}'`);
  await open(`event?id=${id}`);
  assert.deepEqual(await main.locator('.facts code').allTextContents(), ['say "hi"', nested]);

  for (const route of ['doctor', '']) {
    await open(route);
    await shows(main, `The commonest error: “${error}”`);
  }
});

visit('no button is clipped at any width of the window', async (scene) => {
  const { outbox, page, main, open } = scene;
  const tag = 'subscription.payment_method.updated';
  outbox.run('append', tag, '1');
  outbox.workOnce(backsOff);
  const [id] = outbox.addDeadLetters(1200, {
    subscriber: 'billing.invoice_reconciliation',
    tag,
    key: 'organisation-4f2a9c-#',
    error: 'the endpoint answered 503 Service Unavailable, and asked for another attempt later',
  });
  const clipped = () =>
    [...document.querySelectorAll('html, .card, .tabs')]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => box.className);
  for (const route of ['', 'dead', 'events', `event?id=${id}`, 'doctor']) {
    await open(route);
    await shows(main, /billing/);
    for (const width of [360, 768, 900, 1024, 1199, 1200]) {
      await page.setViewportSize({ width, height: 600 });
      assert.deepEqual(await page.evaluate(clipped), [], `#/${route} at ${width} px`);
    }
  }
});

visit("an event's page says why it waits, until when, and what frees it", async (scene) => {
  const { outbox, main, open, comesToShow } = scene;
  const first = outbox.run('append', 'paid', '1', '--key', 'k', '--delay', '3d').trim();
  const second = outbox.run('append', 'paid', '2', '--key', 'k').trim();
  outbox.run('subscribe', 'crm', 'paid');
  await open(`event?id=${second}`);
  const why = main.locator('.wait');
  await shows(why, /crm.*Behind its key.*Until.*onceward hasten/s);

  await why.getByRole('link', { name: first }).click();
  await shows(why, /Delayed/);
  outbox.run('hasten', first);
  await comesToShow(why, /No worker/);
});
