// Other projects' clients, as their users call them. Usage: node clients.js COMMAND ARGUMENT...

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const { SECRET, OLD_SECRET, PLAIN, TOKEN } = process.env;

async function post(url, headers, body) {
  const response = await fetch(url, { method: 'POST', headers, body });
  return { status: response.status, ...(await response.json()) };
}

const withOneByteChanged = (body) => body.replace('🌎1', '🌎2');

/** `sign(body, date)` gives the headers. */
async function checkSender(url, sign, { timed }) {
  const body = JSON.stringify({ id: 'evt_1', type: 'paid', text: '🌎1' }, null, 2);
  const headers = await sign(body, new Date());
  assert.equal((await post(url, headers, withOneByteChanged(body))).status, 401);
  if (timed) {
    const old = await sign(body, new Date(Date.now() - 6 * 60_000));
    assert.equal((await post(url, old, body)).status, 401);
  }
  assert.equal((await post(url, headers, body)).status, 200);
}

const commands = {
  async stripe(inbox) {
    const { default: Stripe } = await import('stripe');
    const sign = (payload, date) => ({
      'stripe-signature': Stripe.webhooks.generateTestHeaderString({
        payload,
        secret: SECRET,
        timestamp: Math.floor(date / 1000),
      }),
    });
    await checkSender(`${inbox}/hooks/stripe`, sign, { timed: true });
  },

  async github(inbox) {
    const octokit = await import('@octokit/webhooks-methods');
    const sign = async (body) => ({
      'x-github-event': 'paid',
      'x-github-delivery': '72d3162e-cc78-11e3-81ab-4c9367dc0958',
      'x-hub-signature-256': await octokit.sign(PLAIN, body),
    });
    await checkSender(`${inbox}/hooks/github`, sign, { timed: false });
  },

  async standard(inbox) {
    const { Webhook } = await import('standardwebhooks');
    const sign = (body, date) => ({
      'webhook-id': 'msg_1',
      'webhook-timestamp': String(Math.floor(date / 1000)),
      'webhook-signature': new Webhook(SECRET).sign('msg_1', date, body),
    });
    await checkSender(`${inbox}/hooks/standard`, sign, { timed: true });
  },

  // A CloudEvent has no signature, so the bytes that matter are its token's and its syntax's.
  async cloudevents(inbox) {
    const { CloudEvent, HTTP } = await import('cloudevents');
    const event = new CloudEvent({ type: 'cloudevents.paid', source: '/s', data: { text: '🌎1' } });
    for (const { headers, body } of [HTTP.binary(event), HTTP.structured(event)]) {
      const send = async (token, text) =>
        (await post(`${inbox}/events`, { ...headers, authorization: `Bearer ${token}` }, text))
          .status;
      assert.equal(await send(`${TOKEN.slice(0, -1)}!`, body), 401);
      assert.equal(await send(TOKEN, body.replace('{', '(')), 400);
      assert.equal(await send(TOKEN, body), 201);
    }
  },

  /** Reads the headers of a webhook from `json`, and prints its type and data. */
  async verify(json, body) {
    const { Webhook } = await import('standardwebhooks');
    const headers = JSON.parse(json);
    const hook = new Webhook(SECRET);
    new Webhook(OLD_SECRET).verify(body, headers);
    let event = hook.verify(body, headers);
    assert.throws(() => hook.verify(withOneByteChanged(body), headers), /No matching signature/);
    if (headers['content-type'].includes('cloudevents')) {
      const { HTTP } = await import('cloudevents');
      event = HTTP.toEvent({ headers, body });
      assert.ok(event.validate());
      assert.equal(event.id, headers['webhook-id']);
    }
    const later = Date.now() + 6 * 60_000;
    Date.now = () => later;
    assert.throws(() => hook.verify(body, headers), /too old/);
    console.log(event.type, JSON.stringify(event.data));
  },

  /** Posts each case of a CloudEvents conformance file, and prints its id and data. */
  async conformance(inbox, file) {
    const { loadAll, FAILSAFE_SCHEMA } = await import('js-yaml');
    const cases = loadAll(readFileSync(file, 'utf8'), null, { schema: FAILSAFE_SCHEMA });
    for (const [number, { Mode, ContextAttributes, Data }] of cases.entries()) {
      const { Extensions, datacontenttype, ...context } = ContextAttributes;
      const type = datacontenttype ?? 'application/json';
      for (const mode of Mode ? [Mode] : ['binary', 'structured']) {
        // Cases share ids, and a repeat would not show what was stored.
        const attributes = { ...context, ...Extensions, id: `${context.id}-${number}-${mode}` };
        const data = type.includes('json') ? JSON.parse(Data) : Data;
        const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': type };
        let body = Data;
        if (mode === 'binary') {
          for (const [name, value] of Object.entries(attributes)) {
            headers[`ce-${name}`] = encodeURI(value);
          }
        } else {
          headers['content-type'] = 'application/cloudevents+json';
          body = JSON.stringify({ ...attributes, datacontenttype, data });
        }
        const answer = await post(`${inbox}/events`, headers, body);
        assert.equal(answer.status, 201, answer.detail);
        console.log(answer.id, JSON.stringify(data));
      }
    }
  },

  /** Answers 204 over TLS, and prints its port. */
  tls(keyFile, certificateFile) {
    const server = createServer(
      { key: readFileSync(keyFile), cert: readFileSync(certificateFile) },
      (request, response) => request.resume().on('end', () => response.writeHead(204).end()),
    );
    server.listen(0, '127.0.0.1', () => console.log(server.address().port));
  },
};

const [command, ...parameters] = process.argv.slice(2);
await commands[command](...parameters);
