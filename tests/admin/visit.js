// Tests that begin with a worker and a tab. The tab's clock moves only when the test moves it, so
// the page is never updated, or marked as old, unless the test means it to be.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { eventually, inScene, launchChromium } from './harness.js';

/** @typedef {import('./harness.js').Scene} Scene */
/** @typedef {import('playwright-core').Locator} Locator */
/** @typedef {Scene & Awaited<ReturnType<typeof begin>>} Visit */

/** By its own clock, the page must notice within this time that it gets no answer. */
export const fewSecondsMs = 6500;

const browser = await launchChromium();
after(() => browser.close());
// Chromium takes over a second to open a window, so an empty tab keeps one open for all the tests.
const viewport = { width: 1280, height: 600 };
const tabs = await browser.newContext({ viewport, timezoneId: 'UTC' });
await tabs.newPage();
await tabs.clock.install({ time: 0 });
await tabs.clock.pauseAt(Date.now());

/** @param {Scene} scene */
async function begin({ outbox, page }) {
  const admin = await outbox.admin();
  const main = page.getByRole('main');
  const unanswered = new Set();
  page.on('request', (request) => unanswered.add(request));
  page.on('requestfinished', (request) => unanswered.delete(request));
  page.on('requestfailed', (request) => unanswered.delete(request));

  /** Waits until the page that the address names has been drawn. */
  const drawn = () => page.locator('main:not([aria-busy]) h1').waitFor();

  /**
   * Does something that changes the address, and waits for the new page.
   * @param {() => Promise<unknown>} action
   */
  async function navigate(action) {
    const watch = () => ({
      changed: new Promise((done) => addEventListener('hashchange', done, { once: true })),
    });
    const watching = await page.evaluateHandle(watch);
    await action();
    await watching.evaluate(({ changed }) => changed.then(() => {}));
    await drawn();
  }

  /**
   * Signs in, if the tab is new, and goes to a page.
   * @param {string} route
   */
  async function open(route) {
    if (page.url() === 'about:blank') {
      await page.goto(admin.link);
      await drawn();
    }
    const to = `${admin.url}#/${route}`;
    if (page.url() !== to) await navigate(() => page.goto(to));
  }

  /**
   * Lets time pass until the element's text matches. None passes during a request, so a slow machine
   * does not make an answer late.
   * @param {Locator} locator
   * @param {RegExp} text
   */
  const comesToShow = (locator, text) =>
    eventually(async () => {
      if (unanswered.size === 0) await page.clock.runFor(1000);
      assert.match((await locator.allTextContents()).join('\n'), text);
    });

  /** @type {(name: string, scope?: Locator) => Locator} */
  const button = (name, scope = main) => scope.getByRole('button', { name, exact: true });
  /** @type {(name: string, scope?: Locator) => Locator} */
  const link = (name, scope = main) => scope.getByRole('link', { name, exact: true });
  const dialog = page.getByRole('dialog');
  /** Answers yes to the question that is open, or about to be. */
  const agree = () => dialog.getByRole('button', { name: /dead letter/ }).click();
  const rows = main.locator('tbody tr');
  return { admin, main, rows, dialog, button, link, agree, open, navigate, comesToShow };
}

/**
 * @param {string} name
 * @param {(visit: Visit) => Promise<void>} play
 */
export function visit(name, play) {
  test(name, () => inScene(tabs, {}, async (scene) => play({ ...scene, ...(await begin(scene)) })));
}

/**
 * Whether all of the element is within the window.
 * @param {Locator} locator
 */
export function isInView(locator) {
  return locator.evaluate((element) => {
    const { top, left, bottom, right } = element.getBoundingClientRect();
    return top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth;
  });
}

/** @param {Locator} locator */
export function hasFocus(locator) {
  return locator.evaluate((element) => element === document.activeElement);
}

/**
 * A worker's file, whose subscriber `crm` fails until there is a table `ledger`.
 * @param {string} settings
 */
export function failingCrm(settings) {
  return `[[subscriber]]
name = "crm"
type = "sql"
tags = ["*"]
sql = "INSERT INTO ledger VALUES (:id)"
${settings}`;
}
