// TLS and the ways to sign in. Each case has one worker, with a subscriber and a source for each try.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { credsAuthenticator } from 'nats';
import { Database } from '../../clients/support/database.mjs';
import { scratch, Worker } from '../worker.mjs';
import { certificate, credentials, operatedAccount } from './keys.mjs';
import { complains, publisher, scene, source } from './scene.mjs';
import { Server } from './server.mjs';

/**
 * `works` has the keys of each way in. `fails` has those of each that is refused, with the reason.
 * None of `secrets` may be shown, and a refusal must use no attempt.
 */
async function check(t, { db, server }, { works = [], fails = [], env = {}, secrets = [] }) {
  const tries = [...works.map((keys) => [keys]), ...fails];
  const tables = tries.map(
    ([keys], n) =>
      publisher(server, { name: `out${n}`, tags: [`t${n}`], ...keys }) +
      source(server, { name: `in${n}`, subject: `events.t${n}`, ...keys }),
  );
  const ids = await db.append(...tries.map((_, n) => ({ tag: `t${n}` })));
  const worker = new Worker(t, db, `[log]\nlevel = "debug"\n${tables.join('')}`, { env });
  for (const [n, [, reason]] of tries.entries()) {
    if (reason) {
      for (const name of [`out${n}`, `in${n}`]) await complains(worker, name, reason);
    } else {
      await worker.until(async () => (await worker.statusOf(`in${n}`))?.stored === 1);
    }
  }
  const shown = [];
  for (const path of ['/api/brokers', '/metrics'])
    shown.push(await (await worker.get(path)).text());
  await worker.stop();
  for (const id of ids.slice(works.length)) assert.equal((await db.row(id)).attempts, 0);
  assert.equal(await server.count(), works.length);
  const errors = await db.query('SELECT last_error FROM outbox_events');
  for (const text of [...shown, worker.log, JSON.stringify(errors)]) {
    for (const secret of secrets) assert.ok(!text.includes(secret), `a secret is in ${text}`);
  }
}

/** A server with TLS, whose certificate is for `address` if that is given. */
async function secured(t, { address, verify = false } = {}) {
  const folder = scratch(t);
  const authority = certificate(folder, 'authority');
  const server = new Server(t);
  const own = certificate(folder, 'server', { issuer: authority, address: address ?? server.host });
  const client = certificate(folder, 'client', { issuer: authority });
  server.settings = `tls { cert_file: "${own.cert}", key_file: "${own.key}",
    ca_file: "${authority.cert}", verify: ${verify}, timeout: 60 }`;
  const files = { caFile: authority.cert, certFile: client.cert, keyFile: client.key };
  server.login = { tls: { ...files, checkServerIdentity: () => undefined } };
  await (await server.start()).addStream();
  const stranger = certificate(folder, 'stranger');
  return { db: await Database.for(t), server, ca_file: authority.cert, client, stranger };
}

const refused = /cannot connect to NATS at 127[.\d]+:\d+: .*Authorization Violation/i;
const secrets = ['right-s3cret', 'wrong-s3cret'];
const [RIGHT, WRONG] = secrets;

describe('a subscriber and a source', { concurrency: true }, () => {
  it('trust only the authority that they are given', async (t) => {
    const stage = await secured(t);
    const { ca_file, stranger } = stage;
    const url = `tls://${stage.server.address}`;
    const untrusted = /SSL handshake error: .*(issuer|self.signed)/;
    await check(t, stage, {
      works: [{ ca_file }, { url, ca_file }],
      fails: [
        [{ ca_file: stranger.cert }, untrusted],
        [{ url }, untrusted],
        [{}, untrusted],
      ],
    });
  });

  it("refuse another host's certificate", async (t) => {
    const stage = await secured(t, { address: '127.0.0.2' });
    await check(t, stage, { fails: [[{ ca_file: stage.ca_file }, /mismatch/]] });
  });

  it('do not fall back to plain text', async (t) => {
    const stage = await scene(t);
    const reason = /secure connection not available/i;
    const fails = [
      [{ url: `tls://${stage.server.address}` }, reason],
      [{ ca_file: certificate(scratch(t), 'authority').cert }, reason],
    ];
    await check(t, stage, { fails });
  });

  it('show a certificate of their own', async (t) => {
    const stage = await secured(t, { verify: true });
    const { ca_file, client, stranger } = stage;
    const showing = ({ cert, key }) => ({ ca_file, cert_file: cert, key_file: key });
    const fails = [{ ca_file }, showing(stranger)].map((keys) => [keys, /cannot connect/]);
    await check(t, stage, { works: [showing(client)], fails });
  });

  it('sign in with a token', async (t) => {
    const settings = `authorization { token: "${RIGHT}", timeout: 60 }`;
    const stage = await scene(t, { settings, login: { token: RIGHT } });
    await check(t, stage, {
      works: [{ token_env: 'RIGHT' }, { url: undefined, url_env: 'URL' }],
      fails: [{ token_env: 'WRONG' }, {}].map((keys) => [keys, refused]),
      env: { RIGHT, WRONG, URL: `nats://${RIGHT}@${stage.server.address}` },
      secrets,
    });
  });

  it('sign in with a password, which may be in the URL', async (t) => {
    const settings = `authorization { user: me, password: "${RIGHT}", timeout: 60 }`;
    const stage = await scene(t, { settings, login: { user: 'me', pass: RIGHT } });
    const urlWith = (password) => `nats://me:${password}@${stage.server.address}`;
    const ways = (name) => [
      { user: 'me', password_env: name },
      { url: undefined, url_env: `${name}_URL` },
    ];
    await check(t, stage, {
      works: ways('RIGHT'),
      fails: ways('WRONG').map((keys) => [keys, refused]),
      env: { RIGHT, WRONG, RIGHT_URL: urlWith(RIGHT), WRONG_URL: urlWith(WRONG) },
      secrets,
    });
  });

  it('sign in with credentials, from a file or the environment', async (t) => {
    const { account, settings } = operatedAccount();
    const [right, wrong] = [credentials(account), credentials()];
    const authenticator = credsAuthenticator(Buffer.from(right.text));
    const stage = await scene(t, { settings, login: { authenticator } });
    const env = { RIGHT: right.text, WRONG: wrong.text };
    const ways = (name) => {
      const file = join(scratch(t), 'user.creds');
      writeFileSync(file, env[name]);
      return [{ credentials_file: file }, { credentials_env: name }];
    };
    await check(t, stage, {
      works: ways('RIGHT'),
      fails: ways('WRONG').map((keys) => [keys, refused]),
      env,
      secrets: [...right.secrets, ...wrong.secrets],
    });
  });

  it('need only a few permissions, and name one that is missing', async (t) => {
    const consumer = (call) => `$JS.API.CONSUMER.${call}.EVENTS.*`;
    const needed = {
      info: consumer('INFO'),
      create: consumer('DURABLE.CREATE'),
      ack: '$JS.ACK.EVENTS.>',
    };
    const others = ['events.>', '$JS.API.STREAM.NAMES', '$JS.FC.EVENTS.>', '_INBOX.*'];
    const user = (name, subscribe = '_INBOX.>') => {
      const publish = [...others, ...Object.values(needed)].filter((one) => one !== needed[name]);
      return JSON.stringify({ user: name, password: RIGHT, permissions: { publish, subscribe } });
    };
    const users = [...['all', ...Object.keys(needed)].map((name) => user(name)), user('deaf', 'x')];
    const stage = await scene(t, {
      settings: `authorization { timeout: 60, users: [{ user: test, password: open }, ${users}] }`,
      login: { user: 'test', pass: 'open' },
    });
    const as = (name) => ({ user: name, password_env: 'RIGHT' });
    await check(t, stage, { works: [as('all')], env: { RIGHT }, secrets });

    const reasons = {
      info: /publish to \$JS.API.CONSUMER.INFO.EVENTS/,
      create: /publish to \$JS.API.CONSUMER.DURABLE.CREATE.EVENTS/,
      ack: /Permissions Violation for Publish to "\$JS.ACK.EVENTS/,
      deaf: /Permissions Violation for Subscription to "_INBOX/,
    };
    const tables = Object.keys(reasons).map((name) => source(stage.server, { name, ...as(name) }));
    const worker = new Worker(t, stage.db, tables.join(''), { env: { RIGHT } });
    for (const [name, reason] of Object.entries(reasons)) await complains(worker, name, reason);
  });
});
