// Loads the page that the address names. While it can be seen, keeps it current or marks it as old.

import { ApiError, get, getBacklog, messageOf, now } from './api.js';
import { deadLetters } from './dead.js';
import { doctor } from './doctor.js';
import { region } from './dom.js';
import { eventPage } from './event.js';
import { events } from './events.js';
import { applyTheme } from './header.js';
import { overview } from './overview.js';
import { empty } from './parts.js';
import { currentRoute, endVisit, href } from './route.js';
import { show, showFrame, showSignIn, showTrouble } from './screen.js';
import { currentSession, signInByLink, signOut } from './session.js';
import { signIn } from './sign_in.js';
import { timersPage } from './timers.js';

/** How often the worker is asked for the page, or else for a sign of life. */
const beatMs = 2000;
/** With no answer for this long, the page is marked as old. The request goes on. */
const patienceMs = 4000;
const retryMs = 5000;
/** A page that is slow to load rests for this multiple of that time, to spare the database. */
const restPerCost = 10;
const longestRestMs = 30_000;

/** @type {Map<string, Page>} */
const pages = new Map([
  ['', overview],
  ['dead', deadLetters],
  ['events', events],
  ['event', eventPage],
  ['timers', timersPage],
  ['doctor', doctor],
]);

/** @type {Page} */
async function unknownPage() {
  return { title: 'Not found', content: empty('search', 'No such page', 'Choose one above.') };
}

/** @type {number | undefined} */
let timer;
let latestTurn = 0;
/** Until the page is loaded again. It is infinite for a page that stays as it is. */
let restMs = 0;

/**
 * @param {Session} session
 * @returns {Promise<{loaded: Loaded, rest_ms: number}>}
 */
async function load(session) {
  const { page, query, address } = currentRoute();
  const backlog = await getBacklog();
  const [at, began] = [now(), performance.now()];
  const view = await (pages.get(page) ?? unknownPage)(backlog, query);
  const sparingMs = Math.min(restPerCost * (performance.now() - began), longestRestMs);
  return {
    loaded: { at, ...view, page, address, session, backlog },
    rest_ms: Math.max(view.every_ms ?? Infinity, sparingMs),
  };
}

/**
 * Asks the worker for what is due. Gives the step that shows the answer, as a later turn may have
 * begun by then.
 * @returns {Promise<() => void>}
 */
async function ask() {
  const session = await currentSession();
  if (!session.signed_in) return () => showSignIn(signIn());
  if (restMs > 0) await get('pulse');
  // A late pulse ends the rest, so this looks at it again.
  const due = restMs <= 0 && (await load(session));
  return () => {
    if (due) {
      restMs = due.rest_ms;
      show(due.loaded);
    } else showFrame();
    takeTurnAfter(beatMs);
  };
}

/** @param {Trouble} trouble */
function admit(trouble) {
  restMs = 0;
  showTrouble(trouble);
}

/** @param {unknown} error */
function failure(error) {
  // The worker has come back with another token.
  if (error instanceof ApiError && error.status === 401) return signOut;
  return () => {
    admit({ tone: 'bad', text: `${messageOf(error)} Trying again.` });
    takeTurnAfter(retryMs);
  };
}

async function takeTurn() {
  const turn = ++latestTurn;
  clearTimeout(timer);
  const text = 'The worker or its database has not answered yet.';
  timer = setTimeout(() => admit({ tone: 'warn', text }), patienceMs);
  const conclude = await ask().catch(failure);
  if (turn !== latestTurn) return;
  clearTimeout(timer);
  conclude();
  region('main').removeAttribute('aria-busy');
}

/** @param {number} delayMs */
function takeTurnAfter(delayMs) {
  timer = setTimeout(() => {
    restMs -= delayMs;
    if (!document.hidden) takeTurn();
  }, delayMs);
}

function reload() {
  restMs = 0;
  return takeTurn();
}

/** For a change that the user is waiting for. */
function reloadNow() {
  signInByLink();
  region('main').setAttribute('aria-busy', 'true');
  return reload();
}

function catchUpOnceVisible() {
  if (document.hidden) return;
  showFrame();
  if (restMs === Infinity) takeTurn();
  else reload();
}

/** @param {KeyboardEvent} event */
async function searchOnSlash(event) {
  const typing = event.target instanceof Element && event.target.closest('input, select, dialog');
  if (event.key !== '/' || event.ctrlKey || event.metaKey || typing) return;
  event.preventDefault();
  if (currentRoute().page !== 'events') {
    history.pushState(null, '', href('events'));
    await reloadNow();
  }
  region('main').querySelector('input')?.focus();
}

addEventListener('hashchange', endVisit);
addEventListener('hashchange', reloadNow);
addEventListener('redraw', reloadNow);
addEventListener('answered', () => currentRoute().page === '' && !document.hidden && reload());
addEventListener('keydown', searchOnSlash);
document.addEventListener('visibilitychange', catchUpOnceVisible);
applyTheme();
reloadNow();
