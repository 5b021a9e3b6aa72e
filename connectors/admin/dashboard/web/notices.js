// Questions and answers that lie over the page.

import { h, region } from './dom.js';
import { icon } from './icons.js';

const toastMs = 8000;

/**
 * @param {'good' | 'warn' | 'bad'} tone
 * @param {string} text
 */
export function toast(tone, text) {
  const element = h(`p.toast.${tone}`, {}, icon(tone === 'good' ? 'check' : 'alert'), text);
  region('toasts').replaceChildren(element);
  setTimeout(() => element.remove(), toastMs);
}

export function clearToasts() {
  region('toasts').replaceChildren();
}

/**
 * Asks, with the focus on the harmless answer.
 * @param {{title: string, text: Content[], yes: string, kind: 'primary' | 'danger'}} question
 * @param {AbortSignal} visit Its end withdraws the question, which counts as no.
 * @returns {Promise<boolean>}
 */
export async function ask({ title, text, yes, kind }, visit) {
  if (visit.aborted) return false;
  const answers = h(
    'form.tools',
    { method: 'dialog' },
    h('button.button', { autofocus: true }, 'Cancel'),
    h(`button.button.solid.${kind}`, { value: 'yes' }, yes),
  );
  const dialog = /** @type {HTMLDialogElement} */ (
    h(
      'dialog',
      { 'aria-labelledby': 'question' },
      h('h2', { id: 'question' }, title),
      text.map((paragraph) => paragraph && h('p', {}, paragraph)),
      answers,
    )
  );
  document.body.append(dialog);
  dialog.showModal();
  const withdraw = () => dialog.close();
  visit.addEventListener('abort', withdraw);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      visit.removeEventListener('abort', withdraw);
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    };
  });
}
