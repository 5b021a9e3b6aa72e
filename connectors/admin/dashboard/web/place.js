// Where the reader was on each page of the tab's history. The browser would restore that too early,
// before the page has its data.

import { region } from './dom.js';

/**
 * @typedef {object} Place
 * @property {number} scrolled
 * @property {{selector: string, top: number} | null} link The one that had the focus.
 */

const mostPlaces = 100;
/** @type {Map<number, Place>} */
const places = new Map();
/** The entry of the history whose page is shown. */
let shownEntry = 0;

history.scrollRestoration = 'manual';

function currentEntry() {
  if (history.state === null) history.replaceState(Math.random(), '');
  return history.state;
}

/** @param {Element} link */
function selectorOf(link) {
  /** @type {(element: Element, name: string) => string} */
  const by = (element, name) => `[${name}="${CSS.escape(element.getAttribute(name) ?? '')}"]`;
  const item = link.parentElement?.closest('[data-key]');
  return `${item ? by(item, 'data-key') : ''} ${by(link, 'href')}`;
}

/** To be called before the page that is shown gives way to another. */
export function notePlace() {
  const link = region('main').querySelector('a[href]:focus');
  places.delete(shownEntry);
  places.set(shownEntry, {
    scrolled: scrollY,
    link: link && { selector: selectorOf(link), top: link.getBoundingClientRect().top },
  });
  const [oldest] = places.keys();
  if (places.size > mostPlaces) places.delete(oldest);
}

/** So that the next Tab goes into the page, unless the focus is there already. */
function focusPage() {
  const main = region('main');
  if (main.contains(document.activeElement)) return;
  const first = /** @type {HTMLElement | null} */ (main.querySelector('[autofocus]'));
  (first ?? main).focus({ preventScroll: true });
}

export function openAtTop() {
  scrollTo(0, 0);
  focusPage();
}

/** To be called once a page is drawn at a new address. Says whether the reader had been there. */
export function returnToPlace() {
  shownEntry = currentEntry();
  const place = places.get(shownEntry);
  if (!place) return false;
  scrollTo(0, place.scrolled);
  const link = place.link && region('main').querySelector(place.link.selector);
  if (place.link && link instanceof HTMLElement) {
    // Rows may have come or gone above it.
    scrollBy(0, link.getBoundingClientRect().top - place.link.top);
    link.focus({ preventScroll: true });
  }
  focusPage();
  return true;
}
