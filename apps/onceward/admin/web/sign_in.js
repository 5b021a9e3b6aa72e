import { get, messageOf, setToken } from './api.js';
import { formFields, h } from './dom.js';
import { toast } from './notices.js';
import { prose } from './parts.js';
import { redraw } from './route.js';

/** @param {Event} event */
async function submit(event) {
  const token = formFields(event).token?.trim() ?? '';
  try {
    // Anything else cannot be sent as a header.
    setToken(/^[ -~]+$/.test(token) ? token : null);
    if (!(await get('session')).signed_in) throw new Error('that is not the token');
    redraw();
  } catch (error) {
    setToken(null);
    toast('bad', messageOf(error));
  }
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
      h('p', {}, prose('The token is in the variable that `token_env` names under `[admin]`.')),
      h('label', {}, 'Admin token', h('input', { ...field, required: true, autofocus: true })),
      h('button.button.solid.primary', {}, 'Sign in'),
    ),
  };
}
