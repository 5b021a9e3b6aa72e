import { h } from './dom.js';
import { number } from './format.js';
import { href } from './route.js';

/**
 * Says which rows of a search are shown, and leads to the others. It is nothing if there are none.
 * @param {Fields} query Its `skipped` counts the rows of the pages before this one.
 * @param {Rows} found
 */
export function pager(query, { rows, next }) {
  if (!query.cursor && !next) return null;
  const skipped = Math.max(0, Number.parseInt(query.skipped ?? '') || 0);
  const last = skipped + rows.length;
  // A link that leads nowhere stays, so that no other takes its place under the focus or the mouse.
  /** @type {(text: string, place: Fields | false) => Content} */
  const link = (text, place) =>
    h(
      'a.button',
      {
        'data-key': text,
        href: place && href('events', { ...query, ...place }),
        role: 'link',
        tabindex: '0',
        'aria-disabled': !place && 'true',
      },
      text,
    );
  const range = `Rows ${number(skipped + 1)} to ${number(last)}${next ? '' : ', the oldest'}`;
  return h(
    'nav.card.pager',
    { 'aria-label': 'Rows' },
    h('p', { 'aria-live': 'polite' }, rows.length > 0 ? range : 'No older rows'),
    link('Newest', Boolean(query.cursor) && { cursor: null, skipped: null }),
    link('Older', next !== null && { cursor: next, skipped: String(last) }),
  );
}
