import { encode, withQuery } from './route.js';

const tokenKey = 'onceward.token';
let clockOffsetMs = 0;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
    this.refusesInput = status === 400 || status === 404;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1).replace(/\.?$/, '.');
}

/**
 * The token is kept for this tab and sent by this code. With no cookie, no other page can borrow it.
 * @param {string | null} token
 */
export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
  dispatchEvent(new Event('token'));
}

/** The database's time, which the browser's clock may be far from. */
export function now() {
  return Date.now() + clockOffsetMs;
}

/**
 * @param {string} url
 * @param {RequestInit} options
 */
async function send(url, options = {}) {
  const token = sessionStorage.getItem(tokenKey);
  const response = await fetch(`api/${url}`, {
    ...options,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(35_000),
  }).catch(() => {
    throw new ApiError(0, 'the worker does not answer');
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the answer was ${response.status}`);
}

/**
 * @typedef {object} Answers
 * @property {Session} session
 * @property {Activity} activity
 * @property {Cause[]} causes
 * @property {Diagnosis} doctor
 * @property {Rows} events
 * @property {EventHistory} event
 * @property {{count: number}} count
 */

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Fields} query
 * @returns {Promise<Answers[Name]>}
 */
export async function get(name, query = {}) {
  return (await send(withQuery(name, query))).json();
}

/** @returns {Promise<Backlog>} */
export async function getBacklog() {
  const response = await send('backlog');
  const backlog = await response.json();
  clockOffsetMs = backlog.at + 1000 * Number(response.headers.get('Age')) - Date.now();
  return backlog;
}

/** @type {Map<string, {until: number, answer: any}>} */
const kept = new Map();

/**
 * As `get`, but repeats an answer for a while.
 * @template {keyof Answers} Name
 * @param {number} keepMs
 * @param {Name} name
 * @param {Fields} query
 * @returns {Promise<Answers[Name]>}
 */
export async function getKept(keepMs, name, query = {}) {
  const key = withQuery(name, query);
  const known = kept.get(key);
  if (known && performance.now() < known.until) return known.answer;
  const answer = await get(name, query);
  kept.set(key, { until: performance.now() + keepMs, answer });
  return answer;
}

/**
 * @param {'requeue' | 'discard' | 'retry' | 'pause' | 'resume'} name
 * @param {Fields} fields
 * @returns {Promise<Repaired>}
 */
export async function post(name, fields) {
  try {
    return await (await send(name, { method: 'POST', body: encode(fields) })).json();
  } finally {
    kept.clear();
  }
}
