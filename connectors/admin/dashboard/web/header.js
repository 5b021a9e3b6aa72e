import { h } from './dom.js';
import { compact } from './format.js';
import { icon } from './icons.js';
import { href } from './route.js';
import { signOut } from './session.js';

const themeKey = 'onceward.theme';

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(themeKey) ?? '';
}

/** Switches to the other theme. Back at the system's, it follows the system again. */
function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  if (localStorage.getItem(themeKey) === other) localStorage.removeItem(themeKey);
  else localStorage.setItem(themeKey, other);
  applyTheme();
}

/**
 * @param {string} page
 * @param {number} deadLetters
 */
function navigation(page, deadLetters) {
  const current = page === 'event' ? 'events' : page;
  /** @type {(to: string, ...content: Content[]) => Content} */
  const link = (to, ...content) =>
    h('a', { href: href(to), 'aria-current': to === current && 'page' }, content);
  return h(
    'nav',
    { 'aria-label': 'Pages' },
    link('', 'Overview'),
    link('dead', 'Dead letters', deadLetters > 0 && h('span.badge.bad', {}, compact(deadLetters))),
    link('events', 'Events'),
    link('timers', 'Timers'),
    link('doctor', 'Doctor'),
  );
}

/**
 * @param {string | undefined} page None while the user is signed out.
 * @param {Loaded | undefined} loaded
 * @param {Content} freshness
 */
export function header(page, loaded, freshness) {
  /** @type {(name: 'theme' | 'leave', title: string, onclick: () => void) => Content} */
  const tool = (name, title, onclick) =>
    h('button.button.bare', { type: 'button', title, 'aria-label': title, onclick }, icon(name));
  const open = page !== undefined;
  return h(
    'div.inner',
    {},
    h('a.brand', { href: href('') }, h('img', { src: 'assets/icon.svg', alt: '' }), 'Onceward'),
    open && navigation(page, loaded?.backlog.failed ?? 0),
    h(
      'div.tools',
      {},
      h('span.store', {}, loaded?.session.store),
      open && freshness,
      tool('theme', 'Switch between light and dark', switchTheme),
      open && tool('leave', 'Sign out', signOut),
    ),
  );
}
