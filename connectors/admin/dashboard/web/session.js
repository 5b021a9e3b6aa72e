// Whether this tab is signed in.

import { get, setToken } from './api.js';
import { href, redraw } from './route.js';

/** @type {Session | undefined} */
let known;

export async function currentSession() {
  if (known) return known;
  const answer = await get('session');
  // The user may have signed out while the worker was asked.
  return (known ??= answer);
}

/** @param {string} token Throws if the worker does not take it. */
export async function signInWith(token) {
  try {
    // Anything else cannot be sent as a header.
    setToken(/^[ -~]+$/.test(token) ? token : null);
    known = await get('session');
    if (!known.signed_in) throw new Error('that is not the token');
    redraw();
  } catch (error) {
    setToken(null);
    throw error;
  }
}

/** Takes the token from the link that a worker prints, and keeps it out of the address bar. */
export function signInByLink() {
  const [, token] = /^#token=(\w+)$/.exec(location.hash) ?? [];
  if (!token) return;
  history.replaceState(null, '', href(''));
  setToken(token);
  known = undefined;
}

/** It asks the worker nothing, so it works while that is down. */
export function signOut() {
  setToken(null);
  known = { signed_in: false };
  redraw();
}
