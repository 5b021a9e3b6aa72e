// Builds elements, and updates a page in place. No text is ever parsed as markup.

const svgTags = new Set(['svg', 'path', 'polyline']);
const handlers = /** @type {const} */ (['onclick', 'onchange', 'onsubmit']);

/**
 * Spells out the characters that would be invisible, or would reorder the text around them.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, '0')}`;
  });
}

/**
 * @param {Content} content
 * @returns {Node[]}
 */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (!content) return [];
  return [typeof content === 'string' ? document.createTextNode(visible(content)) : content];
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
function set(element, name, value) {
  // The Content-Security-Policy refuses the attribute, but not the object model.
  if (name === 'style' && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * @param {string} selector A tag and its classes, as in `span.pill.good`.
 * @param {Record<string, string | boolean | null | undefined | ((event: Event) => unknown)>} attributes
 * @param {Content[]} content
 */
export function h(selector, attributes = {}, ...content) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length > 0) element.setAttribute('class', classes.join(' ').trim());
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Object.assign(element, { [name]: value });
    else if (typeof value === 'string') set(element, name, value);
    else if (value) set(element, name, '');
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) set(old, name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of handlers) Object.assign(old, { [name]: fresh[name] });
  }
  patch(old, [...fresh.childNodes]);
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
}

/**
 * Makes `wanted` the children of `parent`, which has no others. A node that is moved loses the
 * focus, so the others move around the one that has it.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function arrange(parent, wanted) {
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Gives `parent` that content, but keeps the nodes it can, and so the focus, the selection and
 * what was typed. A node serves again only for one with the same tag and `data-key`, so every item
 * of a list needs a key.
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    const alike = spare.get(identity(old)) ?? [];
    alike.push(old);
    spare.set(identity(old), alike);
  }
  const wanted = nodes(content).map((fresh) => {
    const old = spare.get(identity(fresh))?.pop();
    if (old instanceof Element && fresh instanceof Element) patchElement(old, fresh);
    else if (old && old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  arrange(parent, wanted);
}

/** @param {string} id One of those in index.html. */
export function region(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {HTMLFormElement} form
 * @returns {Fields}
 */
export function fieldsOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/**
 * The fields of the form that was submitted or changed.
 * @param {Event} event
 */
export function formFields(event) {
  event.preventDefault();
  return fieldsOf(/** @type {HTMLFormElement} */ (event.currentTarget));
}
