// Says how old the data on the screen is.

import { now } from './api.js';
import { h } from './dom.js';
import { age, clock, dayAndClock } from './format.js';
import { icon } from './icons.js';

const liveMs = 5000;

/**
 * For the header.
 * @param {Loaded | undefined} loaded
 * @param {Trouble | undefined} trouble
 */
export function freshness(loaded, trouble) {
  if (!loaded) return h('span.freshness.bad', {}, 'No data');
  const asOf = `As of ${clock(loaded.at)}`;
  if (trouble) return h(`span.freshness.${trouble.tone}`, {}, asOf);
  if (loaded.every_ms === undefined) return h('span.freshness.calm', {}, asOf);
  const old = now() - loaded.at;
  const title = 'Updates are spaced out when they are slow, so that deliveries keep their speed.';
  return old < liveMs
    ? h('span.freshness.good', {}, 'Live')
    : h('span.freshness.calm', { title }, `Updated ${age(old)} ago`);
}

/**
 * @param {Loaded | undefined} loaded
 * @param {Trouble} trouble
 */
export function banner(loaded, { tone, text }) {
  const old = loaded && `What you see is out of date: it is from ${dayAndClock(loaded.at)}.`;
  return h(`p.${tone}`, {}, icon('alert'), h('span', {}, text, ' ', h('strong', {}, old)));
}
