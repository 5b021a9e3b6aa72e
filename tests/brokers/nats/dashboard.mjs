// The table of brokers on the dashboard's overview.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { launchChromium, shows } from '../../admin/harness.js';
import { Worker } from '../worker.mjs';
import { complains, publisher, scene, source } from './scene.mjs';

test('the overview shows each publisher and source, and why one is down', async (t) => {
  const { db, server } = await scene(t);
  const repeated = { headers: { id: '1' } };
  await server.publish(repeated, repeated, repeated, { body: 'not JSON' });
  const lost = source(server, { name: 'lost', stream: '<b' });
  const worker = new Worker(
    t,
    db,
    publisher(server, { tags: ['order.*'] }) + source(server) + lost,
  );
  await server.allAcknowledged();
  await complains(worker, 'lost', /no stream/);
  await worker.reaches('bus', 'working');

  const browser = await launchChromium();
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(60_000);
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  await page.goto(await worker.adminUrl());
  await page.getByLabel('Admin token').fill(Worker.token);
  await page.getByRole('button', { name: 'Sign in' }).click();
  const rows = page.getByRole('table', { name: 'Brokers' }).locator('tbody tr');
  const row = (name) => rows.filter({ has: page.getByRole('link', { name, exact: true }) });
  await shows(row('bus'), /Publishes to NATS.*Connected/);
  await shows(row('lost'), /Reads from NATS.*NATS has no stream "<b".*Down/);
  const cells = await row('shop').locator('td').allTextContents();
  assert.deepEqual(cells.slice(-5), ['Connected', '1', '2', '1', '0']);

  await page.setViewportSize({ width: 375, height: 800 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  await row('shop').getByRole('link').click();
  await shows(page.getByRole('main').locator('tbody tr'), 'shop.events.a');
  assert.deepEqual(errors, []);
});
