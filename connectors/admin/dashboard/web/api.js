import { encode, withQuery } from './route.js';

// Behind a proxy, several dashboards may share an origin, and each has its own token.
const tokenKey = `onceward.token ${location.pathname}`;
const noAnswer = 'the worker does not answer';
const briefMs = 250;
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
  kept.clear();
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
    throw new ApiError(0, noAnswer);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (problem.detail) throw new ApiError(response.status, problem.detail);
  // The worker always gives a detail, so this is a proxy's answer.
  const said = `a proxy says ${response.status}`;
  if (response.status >= 502) throw new ApiError(0, `${noAnswer} (${said})`);
  throw new ApiError(response.status, said);
}

/**
 * @typedef {object} Answers
 * @property {Session} session
 * @property {{}} pulse
 * @property {Activity} activity
 * @property {BrokerClient[]} brokers
 * @property {Diagnosis} doctor
 * @property {Rows} events
 * @property {EventHistory} event
 * @property {TimerPage} timers
 * @property {{count: number, sighting: string}} count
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

/**
 * For a count that the worker may have kept for a while.
 * @param {'backlog' | 'causes'} name
 */
async function getWithAge(name) {
  const response = await send(name);
  return { answer: await response.json(), ageMs: 1000 * Number(response.headers.get('Age')) };
}

/** @returns {Promise<Backlog>} */
export async function getBacklog() {
  const { answer: backlog, ageMs } = await getWithAge('backlog');
  clockOffsetMs = backlog.at + ageMs - Date.now();
  return backlog;
}

/** @returns {Promise<{causes: Cause[], at: number}>} */
export async function getCauses() {
  const { answer: causes, ageMs } = await getWithAge('causes');
  return { causes, at: now() - ageMs };
}

/** @type {Map<string, {dueAt: number, answer?: any, failure?: unknown}>} */
const kept = new Map();

/**
 * For a count that may be slow, and that a page can do without at first. Asks at most every
 * `everyMs`, and waits only briefly: after that it gives the last answer, if there is one, and
 * sends the event `answered` when the new one comes.
 * @template {keyof Answers} Name
 * @param {number} everyMs
 * @param {Name} name
 * @param {Fields} query
 * @returns {Promise<Answers[Name] | undefined>}
 */
export async function getLatest(everyMs, name, query = {}) {
  const key = withQuery(name, query);
  const entry = kept.get(key) ?? { dueAt: 0 };
  kept.set(key, entry);
  if (performance.now() >= entry.dueAt) {
    entry.dueAt = Infinity;
    const asked = get(name, query)
      .then(
        (answer) => ({ answer, failure: undefined }),
        (failure) => ({ failure }),
      )
      .then((result) => Object.assign(entry, result, { dueAt: performance.now() + everyMs }));
    const inTime = await Promise.race([asked, new Promise((late) => setTimeout(late, briefMs))]);
    if (!inTime) asked.then(() => dispatchEvent(new Event('answered')));
  }
  if (!entry.failure) return entry.answer;
  // A failure is told once, so that it does not outlast its cause.
  kept.delete(key);
  throw entry.failure;
}

/** Makes `getLatest` ask again, for all that it is not asking for already. */
function expire() {
  for (const entry of kept.values()) if (entry.dueAt !== Infinity) entry.dueAt = 0;
}

/**
 * @param {'requeue' | 'discard' | 'retry' | 'pause' | 'resume'} name
 * @param {Fields} fields
 * @returns {Promise<Repaired>}
 */
export async function post(name, fields) {
  try {
    return await (await send(name, { method: 'POST', body: encode(fields) })).json();
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 0)) throw error;
    throw new ApiError(0, `${error.message}, so the change may or may not have been made`);
  } finally {
    expire();
  }
}
