// `POST /accounts/ACCOUNT/d1/database/DATABASE/query`, as Cloudflare's API reference describes it.
// The reference gives no codes for failures; these are the ones that Wrangler's users report.

/**
 * @typedef {import('./runtime.js').Query} Query
 * @typedef {{status: number, body: string, headers?: Record<string, string>}} Reply
 */

/**
 * @param {number} status
 * @param {number} code
 * @param {string} message
 * @returns {Reply}
 */
export function failure(status, code, message) {
  const envelope = { success: false, errors: [{ code, message }], messages: [], result: null };
  return { status, body: JSON.stringify(envelope) };
}

/**
 * @param {import('./runtime.js').Result[]} result
 * @returns {Reply}
 */
export function success(result) {
  return { status: 200, body: JSON.stringify({ success: true, errors: [], messages: [], result }) };
}

/**
 * Holds a query to the documented form and limits, which the local runtime is more lenient about.
 * @param {Query} query
 */
function check({ sql, params = [] }) {
  if (typeof sql !== 'string') throw new Error('sql must be a string');
  if (params.some((param) => typeof param !== 'string')) throw new Error('params must be strings');
  if (params.length > 100) throw new Error('too many SQL variables');
  if (Buffer.byteLength(sql) > 100_000) throw new Error('statement too long');
  if (params.some((param) => Buffer.byteLength(param) > 2_000_000)) {
    throw new Error('string or blob too big');
  }
}

/**
 * Throws unless the body is `{sql, params}` or `{batch: [...]}` of those.
 * @param {string} body
 * @returns {Query[]}
 */
export function queriesIn(body) {
  const request = JSON.parse(body);
  const queries = request.batch ?? [request];
  queries.forEach(check);
  return queries;
}
