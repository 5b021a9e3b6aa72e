import { h } from './dom.js';
import { number } from './format.js';
import { href } from './route.js';

const wordings = {
  events: { first: 'Newest', next: 'Older', end: 'the oldest', none: 'No older rows' },
  timers: { first: 'Soonest', next: 'Later', end: 'the last', none: 'No later rows' },
};

/**
 * Says which rows of a search are shown, and leads to the others. It is nothing if there are none.
 * @param {keyof typeof wordings} page
 * @param {Fields} query Its `skipped` counts the rows of the pages before this one.
 * @param {{rows: unknown[], next: string | null}} found
 */
export function pager(page, query, { rows, next }) {
  if (!query.cursor && !next) return null;
  const words = wordings[page];
  const skipped = Math.max(0, Number.parseInt(query.skipped ?? '') || 0);
  const last = skipped + rows.length;
  // A link that leads nowhere stays, so that no other takes its place under the focus or the mouse.
  /** @type {(text: string, place: Fields | false) => Content} */
  const link = (text, place) =>
    h(
      'a.button',
      {
        'data-key': text,
        href: place && href(page, { ...query, ...place }),
        role: 'link',
        tabindex: '0',
        'aria-disabled': !place && 'true',
      },
      text,
    );
  const range = `Rows ${number(skipped + 1)} to ${number(last)}${next ? '' : `, ${words.end}`}`;
  return h(
    'nav.card.pager',
    { 'aria-label': 'Rows' },
    h('p', { 'aria-live': 'polite' }, rows.length > 0 ? range : words.none),
    link(words.first, Boolean(query.cursor) && { cursor: null, skipped: null }),
    link(words.next, next !== null && { cursor: next, skipped: String(last) }),
  );
}
