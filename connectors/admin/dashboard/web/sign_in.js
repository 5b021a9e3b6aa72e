import { messageOf } from './api.js';
import { formFields, h } from './dom.js';
import { toast } from './notices.js';
import { prose } from './prose.js';
import { signInWith } from './session.js';

const where =
  "The token is in the file that the worker's log names at its start, or else in the variable " +
  'that `token_env` names under `[admin]`.';

/** @param {Event} event */
function submit(event) {
  const token = formFields(event).token?.trim() ?? '';
  signInWith(token).catch((error) => toast('bad', messageOf(error)));
}

/** @returns {View} */
export function signIn() {
  const field = { name: 'token', type: 'password', autocomplete: 'current-password' };
  return {
    title: 'Sign in',
    content: h(
      'form.card.sign-in',
      { onsubmit: submit },
      h('h1', {}, 'Sign in'),
      h('p', {}, prose(where)),
      h('label', {}, 'Admin token', h('input', { ...field, required: true, autofocus: true })),
      h('button.button.solid.primary', {}, 'Sign in'),
    ),
  };
}
