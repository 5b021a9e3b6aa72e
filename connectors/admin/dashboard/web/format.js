// Numbers and times, for people.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number} value */
export function number(value) {
  return whole.format(value);
}

/** @param {number} value As in `12.3K`. */
export function compact(value) {
  return short.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} ms In its two largest units, as in `3h 20m`. */
export function age(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds === 0) return ms > 0 ? `${Math.floor(ms)}ms` : '0s';
  const parts = [
    `${Math.floor(seconds / 86400)}d`,
    `${Math.floor(seconds / 3600) % 24}h`,
    `${Math.floor(seconds / 60) % 60}m`,
    `${seconds % 60}s`,
  ];
  const counts = (/** @type {string} */ part) => !part.startsWith('0');
  return parts.slice(parts.findIndex(counts)).slice(0, 2).filter(counts).join(' ');
}

/** @param {number} ms How long ago. It is negative for a time to come. */
export function ago(ms) {
  if (Math.abs(ms) < 1000) return 'just now';
  return ms > 0 ? `${age(ms)} ago` : `in ${age(-ms)}`;
}

/** @param {number} time Plain SQL may have stored any number. */
export function utc(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : date.toISOString();
}

/**
 * The time of day, in the reader's zone.
 * @param {number} time
 * @param {'short' | 'medium'} timeStyle
 */
export function clock(time, timeStyle = 'medium') {
  return new Date(time).toLocaleTimeString('en-GB', { timeStyle });
}

/** @param {number} time As in `5 Mar, 14:02:09`, in the reader's zone. */
export function dayAndClock(time) {
  const day = new Date(time).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' });
  return `${day}, ${clock(time)}`;
}

/** @param {number} count */
export function bytes(count) {
  if (count < 1024) return counted(count, 'byte');
  const kib = count / 1024;
  return kib < 1024 ? `${kib.toFixed(1)} KiB` : `${(kib / 1024).toFixed(1)} MiB`;
}
