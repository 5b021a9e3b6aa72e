// Sets the sentences that the program also prints on a terminal.

import { h } from './dom.js';

/** A command between backticks, or a user's text as a JSON string. Either may hold the other's mark. */
const marked = /(`[^`]*`|"(?:[^"\\]|\\.)*")/;

/** @param {string} quoted */
function unquoted(quoted) {
  try {
    return `“${JSON.parse(quoted)}”`;
  } catch {
    return quoted;
  }
}

/**
 * Text with its commands set as code, and what it quotes without the escapes.
 * @param {string} text
 */
export function prose(text) {
  return text.split(marked).map((piece, at) => {
    if (at % 2 === 0) return piece;
    return piece.startsWith('`') ? h('code', {}, piece.slice(1, -1)) : unquoted(piece);
  });
}
