import { h } from './dom.js';

const ring = 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18';
const paths = {
  alert: 'M12 4 2.5 20h19zM12 10v4.5m0 2.7v.1',
  check: `${ring}m-4 9.3 2.8 2.7L16 9.5`,
  clock: `${ring}m0 4.5V12l3 2`,
  discard: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13m-8 4v5m4-5v5',
  info: `${ring}m0 8v5m0-8v.1`,
  inbox: 'M3 13l3-8h12l3 8v6H3zm0 0h5l1.5 3h5l1.5-3h5',
  leave: 'M10 4H5v16h5m0-8h10m-4-4 4 4-4 4',
  pause: 'M9 6v12m6-12v12',
  refresh: 'M20 5v5h-5m4.6 0A8 8 0 1 0 19 16',
  requeue: 'M4 5v5h5m-4.6 0A8 8 0 1 1 5 16',
  resume: 'M8 5.5v13L18.5 12z',
  retry: 'M13 3 5 13.5h6L10.5 21 19 10.5h-6z',
  search: 'M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13m5 11.5L20 20',
  theme: `${ring}v18m0-13.5h7.5M12 12h9m-9 4.5h7.5`,
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h(
    'svg.icon',
    { viewBox: '0 0 24 24', 'aria-hidden': 'true' },
    h('path', { d: paths[name] }),
  );
}
