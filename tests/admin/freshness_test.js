// What the page shows as time passes, and when the worker or its database goes away.

import assert from 'node:assert/strict';
import { shows, withRefusals } from './harness.js';
import { startProxy } from './proxy.js';
import { failingCrm, fewSecondsMs, isInView, visit } from './visit.js';

/** @typedef {import('./visit.js').Visit} Visit */

/** The tests' PostgreSQL may run without fsync, which the doctor finds. */
const verdict = /All is well|Durability is off/;

/** @param {Visit} scene */
function isGrey({ main }) {
  return main.evaluate((element) => getComputedStyle(element).filter === 'grayscale(1)');
}

/**
 * @param {Visit} scene
 * @param {RegExp} reason
 */
async function isMarkedAsOld(scene, reason) {
  const { page } = scene;
  const alert = page.getByRole('alert');
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  await page.clock.runFor(fewSecondsMs);
  await shows(alert, reason);
  const [, time] =
    /out of date: it is from \d+ \w+, ([\d:]{8})/.exec(await alert.innerText()) ?? [];
  assert.equal(await page.innerText('.freshness'), `As of ${time}`);
  assert.ok(await isInView(alert));
  assert.ok(await isGrey(scene));
  return time;
}

/** @param {Visit} scene */
async function isCurrentAgain(scene) {
  await scene.comesToShow(scene.page.getByRole('alert'), /^$/);
  assert.ok(!(await isGrey(scene)));
}

visit('a frozen worker marks every page as old, in view, until it thaws', async (scene) => {
  const { outbox, page, admin, main, open } = scene;
  const id = outbox.run('append', 'paid', JSON.stringify(Array(50).fill(1)));
  outbox.workOnce('[[subscriber]]\nname = "crm"\ntype = "stdout"\ntags = ["*"]');
  await page.setViewportSize({ width: 1280, height: 300 });
  for (const [route, state] of /** @type {const} */ ([
    ['', 'Up to date'],
    ['dead', 'No dead letters'],
    ['events', 'Processed'],
    [`event?id=${id}`, 'Processed'],
    ['doctor', verdict],
  ])) {
    await open(route);
    await shows(main, state);
    admin.freeze();
    await isMarkedAsOld(scene, /has not answered/);
    assert.ok((await page.evaluate(() => scrollY)) > 0, route);
    admin.thaw();
    // The request that was late brings the page back, so the clock can stand still.
    await page.getByRole('alert').locator('p').waitFor({ state: 'detached' });
    assert.ok(!(await isGrey(scene)));
  }
});

visit(
  'a stopped worker marks the page with the time of its data, which then stays',
  withRefusals(async (scene) => {
    const { page, admin, main, open, link } = scene;
    await open('doctor');
    await shows(main, verdict);
    const asOf = await page.innerText('.freshness');
    await admin.stop();
    assert.equal(`As of ${await isMarkedAsOld(scene, /does not answer/)}`, asOf);
    assert.equal(`As of ${await isMarkedAsOld(scene, /does not answer/)}`, asOf);

    await link('Events', page.getByRole('banner')).click();
    await shows(page.getByRole('banner'), 'No data');
    assert.equal(await main.innerText(), '');
  }),
);

visit(
  'an outage of the database marks the page as old, and its end brings what was missed',
  withRefusals(async (scene) => {
    const { outbox, main, open, comesToShow } = scene;
    await open('doctor');
    await shows(main, verdict);
    outbox.addDeadLetters(1);
    const restore = outbox.cutOff();
    await isMarkedAsOld(scene, /Trying again/).finally(restore);
    await isCurrentAgain(scene);
    await comesToShow(main, /has 1 dead letter/);
  }),
);

visit(
  "under a proxy's sub-path each dashboard has its own token, repairs, and admits an outage",
  withRefusals(async (scene) => {
    const { outbox, page, admin, main, button, agree } = scene;
    const other = await outbox.admin();
    const mounts = { '/ops/onceward/': admin.url, '/ops/other/': other.url };
    const origin = await startProxy(mounts);
    const ours = `${origin}/ops/onceward/`;
    outbox.addDeadLetters(2);
    await page.goto(admin.link.replace(admin.url, ours));
    await shows(main, 'Overview');
    await page.goto(other.link.replace(other.url, `${origin}/ops/other/`));
    await shows(main, 'Overview');

    await page.goto(`${ours}#/dead`);
    await button('Discard all').click();
    await agree();
    await shows(main, 'No dead letters');
    assert.equal(outbox.rows('true'), 0);
    assert.deepEqual(scene.complaints, []);

    await admin.stop();
    await isMarkedAsOld(scene, /The worker does not answer \(a proxy says 502\)/);

    // The worker that takes its place has another token.
    mounts['/ops/onceward/'] = other.url;
    await scene.comesToShow(main, /^Sign in/);
    assert.equal(await page.getByRole('alert').innerText(), '');
  }),
);

visit('the page of an event follows it through requeues to its end', async (scene) => {
  const { outbox, page, main, open, button, agree, comesToShow } = scene;
  const crm = failingCrm('max_attempts = 2\nretry_delay = "1h"');
  const steps = () => main.locator('.timeline p > span').allTextContents();
  const failTwice = async () => {
    outbox.workOnce(crm);
    await comesToShow(main.locator('.pill'), /Retrying/);
    outbox.run('retry', '--all');
    outbox.workOnce(crm);
    await comesToShow(main.locator('.pill'), /Dead letter/);
  };
  const id = outbox.run('append', 'paid', '1');
  await open(`event?id=${id}`);
  await failTwice();
  await button('Requeue').click();
  await agree();
  await shows(main, /Attempt 1 due.*Requeued/s);
  await failTwice();

  outbox.sql('CREATE TABLE ledger (id text)');
  outbox.run('requeue', id);
  outbox.workOnce(crm);
  await comesToShow(main.locator('.pill'), /Processed/);
  assert.deepEqual(await steps(), [
    'Processed on attempt 1',
    'Requeued',
    'Attempt 2 failed',
    'Attempt 1 failed the same way',
    'Requeued',
    'Attempt 2 failed the same way',
    'Attempt 1 failed the same way',
    'Appended',
  ]);
  assert.match(await page.innerText('.freshness'), /^As of/);
});

visit('attempts that the relay itself counts again are not shown as a requeue', async (scene) => {
  const { outbox, main, open } = scene;
  const id = outbox.run('append', 'paid', '1');
  outbox.workOnce('[[subscriber]]\nname = "audit"\ntype = "stdout"\ntags = ["other"]');
  outbox.run('subscribe', 'crm', '*');
  // As a worker leaves it that is killed in the first attempt.
  outbox.sql(`UPDATE outbox_events SET subscriber = 'crm', lane = 'crm', attempts = 1,
    claimed_until = 1, fence = 1, lease_ms = 1, available_at = 1`);
  for (let round = 0; round < 2; ++round) outbox.workOnce(failingCrm('max_attempts = 1'));
  await open(`event?id=${id}`);
  const history = await main.locator('.timeline').innerText();
  assert.match(
    history,
    /ledger.*Attempt 1 failed.*lease expired.*Attempt 1 failed.*no subscription/s,
  );
  assert.doesNotMatch(history, /Requeued/);
});

visit('a short list follows its unfinished rows, and a long one holds still', async (scene) => {
  const { outbox, page, rows, open, button, comesToShow } = scene;
  const [id] = outbox.addDeadLetters(1);
  await open('events');
  outbox.run('requeue', id);
  await comesToShow(rows, /Pending/);

  outbox.addDeadLetters(51);
  await open('events?state=failed');
  assert.match(await page.innerText('.freshness'), /^As of/);
  const [newest] = outbox.addDeadLetters(1);
  await button('Refresh').click();
  await shows(rows, newest);
});

visit(
  'signing out clears the screen though the worker is frozen or stopped',
  withRefusals(async ({ outbox, page, admin, main, open, button }) => {
    const id = outbox.run('append', 'card.charged', '{"card":"visa-secret"}');
    for (const halt of [admin.freeze, admin.stop]) {
      admin.thaw();
      await page.goto('about:blank');
      await open(`event?id=${id}`);
      await shows(main, 'visa-secret');
      await halt();
      await button('Sign out', page.getByRole('banner')).click();
      await page.getByLabel('Admin token').waitFor();
      assert.doesNotMatch(await page.content(), /visa-secret|card\.charged/);
      await page.goBack();
      assert.match(await main.innerText(), /^Sign in/);
      assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    }
  }),
);
