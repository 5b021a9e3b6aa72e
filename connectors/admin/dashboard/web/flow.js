// A subscriber's limits and holds, in its row of the overview.

import { now } from './api.js';
import { h } from './dom.js';
import { counted, number } from './format.js';
import { moment, pill } from './parts.js';

/** @param {Subscriber} subscriber */
export function holdPills({ held_until, breaker_open, held_groups }) {
  return [
    held_until !== null && (breaker_open ? pill('bad', 'Breaker open') : pill('warn', 'Held')),
    held_groups > 0 && pill('warn', `${counted(held_groups, 'group')} held`),
  ];
}

/** @param {Subscriber} subscriber */
export function holdLine({ held_until, breaker_open }) {
  if (held_until === null) return null;
  const verb = breaker_open ? 'Next try' : 'Goes on';
  const when = held_until - now() < 1000 ? 'now' : moment(held_until);
  return h('span.flow', {}, `${verb} `, when);
}

/**
 * @param {number | null} maxRunning
 * @param {string | null} rate
 */
function limitOf(maxRunning, rate) {
  return [maxRunning !== null && `${number(maxRunning)} at once`, rate].filter(Boolean).join(', ');
}

/** @param {Subscriber} subscriber */
export function limitsLine({ max_running, rate, group_max_running, group_rate, limited_groups }) {
  const eachGroup = limitOf(group_max_running, group_rate);
  const parts = [
    limitOf(max_running, rate),
    eachGroup && `each group ${eachGroup}`,
    limited_groups > 0 && `${counted(limited_groups, 'group')} with other limits`,
  ].filter(Boolean);
  return parts.length > 0 && h('span.flow', {}, `Limits: ${parts.join(' · ')}`);
}
