import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { eventually, inScene, launchChromium, shows, signedIn, withRefusals } from './harness.js';

/** @typedef {import('./harness.js').Scene} Scene */

/** @param {Scene} scene */
async function asksForTheToken({ outbox, page }) {
  const { url } = await outbox.admin({ token: 'open sesame' });
  outbox.run('subscribe', 'crm', '*');
  await page.goto(url);
  for (const wrong of ['guess', 'gü€ss']) {
    await page.getByLabel('Admin token').fill(wrong);
    await page.keyboard.press('Enter');
    await shows(page.getByRole('status'), 'That is not the token');
  }
  await page.getByLabel('Admin token').fill('open sesame');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('row'), 'crm');
  await page.reload();
  await shows(page.getByRole('row'), 'crm');
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.getByLabel('Admin token').waitFor();
  assert.doesNotMatch(await page.innerText('body'), /crm/);
}

/** @param {Scene} scene */
async function signsInByItsLinkAlone({ outbox, page }) {
  const { url, link } = await outbox.admin();
  outbox.run('subscribe', 'crm', '*');
  await page.goto(url);
  await shows(page.getByRole('main'), /Sign in.*the file that the worker's log names/s);
  assert.doesNotMatch(await page.innerText('body'), /crm/);
  await page.goto(link);
  await shows(page.getByRole('row'), 'crm');
  assert.equal(page.url(), `${url}#/`);
}

/** @param {Scene} scene */
async function worksByKeyboard({ outbox, page }) {
  const focus = page.locator(':focus');
  const tabTo = (/** @type {RegExp} */ name) =>
    eventually(async () => {
      await page.keyboard.press('Tab');
      assert.match(await page.evaluate(() => document.activeElement?.textContent ?? ''), name);
    });
  const { url } = await signedIn({ outbox, page });
  outbox.addDeadLetters(1);
  await page.goto(`${url}#/dead`);
  await tabTo(/^Discard all$/);

  // The page updates under the focus, and leaves it where it is.
  outbox.addDeadLetters(1);
  await page.evaluate(() => dispatchEvent(new Event('redraw')));
  await shows(page.getByRole('main'), '2 dead letters');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('dialog'), 'Discard 2 dead letters?');
  assert.equal(await focus.textContent(), 'Cancel');

  // More than was agreed to is never discarded.
  outbox.addDeadLetters(1);
  await tabTo(/^Discard 2 dead letters$/);
  await page.keyboard.press('Enter');
  await shows(page.getByRole('dialog'), /Discard 3 dead letters\?The dead letters have changed/);
  await page.keyboard.press('Escape');
  await page.locator('dialog').waitFor({ state: 'detached' });
  assert.equal(outbox.rows('true'), 3);

  await page.keyboard.press('/');
  await page.locator('input[name=id]:focus').waitFor();
  await page.keyboard.type('twelve\n');
  await shows(page.getByRole('main'), /That search cannot be made.*twelve/);
}

/** @param {Scene} scene */
async function fitsAPhoneInTheDark({ outbox, page }) {
  const { url } = await signedIn({ outbox, page });
  const long = 'w'.repeat(200);
  const [id] = outbox.addDeadLetters(1, { tag: long, key: long, error: long });
  outbox.run('subscribe', long, long);
  outbox.run('append', long, '--timer', long, '--delay', '1h', '--key', long, '--group', long);
  for (const route of ['', 'dead', 'events', `event?id=${id}`, 'timers', 'doctor']) {
    await page.goto('about:blank');
    await page.goto(`${url}#/${route}`);
    await shows(page.getByRole('main'), 'wwww');
    const overflows = () =>
      [document.documentElement, ...document.querySelectorAll('.card, #top nav')]
        .filter((box) => box.scrollWidth > box.clientWidth)
        .map((box) => box.className);
    assert.deepEqual(await page.evaluate(overflows), [], route);
  }
  const red = () => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor));
  assert.ok((await page.evaluate(red)) < 50);
  await page.getByRole('button', { name: 'Switch between light and dark' }).click();
  assert.ok((await page.evaluate(red)) > 200);
}

/** @param {Scene} scene */
async function restsWhileHiddenAndAdmitsAnOutage({ outbox, page, complaints }) {
  const admin = await outbox.admin();
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(Date.now());
  await page.goto(admin.link);
  await shows(page.getByRole('main'), 'Nothing is stuck');
  const setHidden = (/** @type {boolean} */ value) => {
    Object.defineProperty(document, 'hidden', { value, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  };
  await page.evaluate(setHidden, true);
  await page.evaluate(() => {
    const { fetch } = window;
    window.fetch = (...request) => {
      document.body.dataset.asked = 'yes';
      return fetch(...request);
    };
  });
  await page.clock.runFor(60_000);
  assert.equal(await page.getAttribute('body', 'data-asked'), null);
  assert.deepEqual(complaints, []);

  await admin.stop();
  await page.evaluate(setHidden, false);
  await shows(page.getByRole('alert'), /does not answer.*out of date/);
}

/** @param {Scene} scene */
async function showsTheBacklogBeforeTheSlowCounts({ outbox, page }) {
  const { url } = await signedIn({ outbox, page });
  outbox.addDeadLetters(1);
  /** @type {import('playwright-core').Route[]} */
  const held = [];
  await page.route(/api\/(activity|doctor)/, (route) => held.push(route));
  await page.goto(url);
  await shows(page.getByRole('main'), /Dead letters1.*crm.*Counting…/s);
  await eventually(() => assert.equal(held.length, 2));
  for (const route of held) await route.continue();
  await shows(page.getByRole('main'), /has 1 dead letter.*Throughput/s);
}

/** @param {Scene} scene */
async function obeysNoOtherPage({ outbox, page }) {
  const { url } = await signedIn({ outbox, page });
  outbox.addDeadLetters(1);
  const other = createServer((_, response) => {
    response.setHeader('Content-Type', 'text/html').end(`
      <a href="${url}#/dead">Dashboard</a>
      <form method="post" action="${url}api/discard">
        <input name="confirmed" value="1"><button name="all" value="true">Send</button>
      </form>`);
  });
  await once(other.listen(0, '127.0.0.1').unref(), 'listening');
  const { port } = /** @type {import('node:net').AddressInfo} */ (other.address());
  await page.goto(`http://127.0.0.1:${port}/`);
  const answer = page.waitForResponse(`${url}api/discard`);
  await page.getByRole('button').click();
  assert.equal((await answer).status(), 403);
  assert.equal(outbox.rows('true'), 1);

  await page.goto(`http://127.0.0.1:${port}/`);
  await page.getByRole('link').click();
  await shows(page.getByRole('main'), '1 dead letter');
}

const browser = await launchChromium();
try {
  await inScene(browser, {}, asksForTheToken);
  await inScene(browser, {}, signsInByItsLinkAlone);
  await inScene(browser, {}, withRefusals(worksByKeyboard));
  await inScene(
    browser,
    { viewport: { width: 360, height: 740 }, colorScheme: 'dark' },
    fitsAPhoneInTheDark,
  );
  await inScene(browser, {}, withRefusals(restsWhileHiddenAndAdmitsAnOutage));
  await inScene(browser, {}, showsTheBacklogBeforeTheSlowCounts);
  await inScene(browser, {}, withRefusals(obeysNoOtherPage));
} finally {
  await browser.close();
}
