// What is on the screen: the page, the frame around it, and whether it is out of date.

import { patch, region } from './dom.js';
import { banner, freshness } from './freshness.js';
import { header } from './header.js';
import { clearToasts } from './notices.js';
import { notePlace, openAtTop, returnToPlace } from './place.js';
import { currentRoute, endVisit } from './route.js';

/** @typedef {Loaded | 'sign-in' | undefined} Shown */

/** @type {Shown} */
let shown;
/** @type {Trouble | undefined} */
let trouble;

/** The page, if the screen has one with data. */
function shownPage() {
  return shown === 'sign-in' ? undefined : shown;
}

/** Draws what surrounds the page, which tells the age of its data. */
export function showFrame() {
  const loaded = shownPage();
  const page = shown === 'sign-in' ? undefined : currentRoute().page;
  patch(region('top'), header(page, loaded, freshness(loaded, trouble)));
  patch(region('trouble'), trouble && banner(loaded, trouble));
  region('main').classList.toggle('outdated', trouble !== undefined);
}

/**
 * @param {Shown} next
 * @param {View} view
 */
function draw(next, { title, content }) {
  shown = next;
  document.title = `${title} · Onceward`;
  patch(region('main'), content);
  showFrame();
}

/** @param {boolean} clear Whether nothing on the screen can serve the page that comes next. */
function leave(clear) {
  if (shownPage()) notePlace();
  endVisit();
  if (clear) region('main').replaceChildren();
}

/** @param {Loaded} loaded */
export function show(loaded) {
  const before = shownPage();
  trouble = undefined;
  if (loaded.address === before?.address) return draw(loaded, loaded);
  const samePage = loaded.page === before?.page;
  leave(!samePage);
  draw(loaded, loaded);
  // What was typed or chosen belongs to the address that was left.
  for (const form of region('main').querySelectorAll('form')) form.reset();
  if (!returnToPlace() && !(samePage && loaded.keeps_place)) openAtTop();
}

/** @param {View} view */
export function showSignIn(view) {
  trouble = undefined;
  if (shown === 'sign-in') return showFrame();
  leave(true);
  clearToasts();
  draw('sign-in', view);
  openAtTop();
}

/**
 * Marks the page as old. The page of another address goes, as it would pass for this one.
 * @param {Trouble} found
 */
export function showTrouble(found) {
  trouble = found;
  if (shownPage()?.address === currentRoute().address) return showFrame();
  leave(true);
  draw(undefined, { title: 'No data', content: null });
}
