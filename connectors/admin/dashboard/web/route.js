// Pages are named in the fragment, so the dashboard works under any path of a proxy.

/** @param {Fields} fields */
export function encode(fields) {
  const encoded = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) if (value) encoded.set(name, value);
  return encoded;
}

/**
 * @param {string} path
 * @param {Fields} fields
 */
export function withQuery(path, fields) {
  const query = String(encode(fields));
  return query ? `${path}?${query}` : path;
}

/**
 * @param {string} page
 * @param {Fields} query
 */
export function href(page, query = {}) {
  return withQuery(`#/${page}`, query);
}

export function currentRoute() {
  const [, page = '', query] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const fields = Object.fromEntries(new URLSearchParams(query));
  return { page, query: fields, address: href(page, fields) };
}

let visit = new AbortController();

/** It is aborted when the user leaves what is on the screen now. */
export function currentVisit() {
  return visit.signal;
}

export function endVisit() {
  visit.abort();
  visit = new AbortController();
}

/** Loads the current page's data again. */
export function redraw() {
  dispatchEvent(new Event('redraw'));
}

/**
 * @param {string} page
 * @param {Fields} query
 */
export function go(page, query = {}) {
  if (location.hash === href(page, query)) redraw();
  else location.hash = href(page, query);
}
