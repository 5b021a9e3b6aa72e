// TLS and SASL, which proxy.mjs adds to the mock.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { Database } from '../../clients/support/database.mjs';
import { scratch, Worker } from '../worker.mjs';
import { Cluster } from './cluster.mjs';
import { Proxy } from './proxy.mjs';
import { debugLog, hasProblem, publisherTable, quiet, sourceTable, together } from './scene.mjs';

const secret = () => randomBytes(12).toString('hex');

/** One that is its own authority. */
function certificate(t, name = 'IP:127.0.0.1') {
  const folder = scratch(t);
  const [keyFile, file] = [join(folder, 'key.pem'), join(folder, 'certificate.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test';
  const rest = ['-addext', `subjectAltName=${name}`, '-keyout', keyFile, '-out', file];
  execFileSync('openssl', [...request.split(' '), ...rest], { stdio: 'pipe' });
  return { file, key: readFileSync(keyFile, 'utf8'), cert: readFileSync(file, 'utf8') };
}

/** A worker that publishes one event and consumes it again. It logs all that it can. */
async function scene(t, { tls, account, properties, secrets = {} }) {
  const [db, cluster] = await Promise.all([Database.for(t), Cluster.for(t, { orders: 1 })]);
  const proxy = await Proxy.for(t, cluster, { tls, account });
  const names = Object.keys(secrets);
  const access = {
    properties: { ...properties, debug: 'all' },
    properties_env: Object.fromEntries(names.map((name, at) => [name, `SECRET_${at}`])),
  };
  const env = Object.fromEntries(names.map((name, at) => [`SECRET_${at}`, secrets[name]]));
  const tables =
    publisherTable(proxy.brokers, { topic: 'orders', ...access }) +
    sourceTable(proxy.brokers, access);
  const [id] = await db.append({ tag: 'order' });
  const worker = quiet(new Worker(t, db, tables + debugLog, { env }));

  const assertKeepsSecrets = async () => {
    const pages = ['/api/brokers', '/metrics', '/healthz'];
    const texts = await Promise.all(pages.map(async (path) => (await worker.get(path)).text()));
    const output = [worker.log, ...texts, (await db.row(id)).last_error].join();
    assert.match(output, /librdkafka says.*Client configuration/);
    for (const line of Object.values(secrets).flatMap((value) => value.trim().split('\n'))) {
      assert.ok(!output.includes(line), `${line} is in the output`);
    }
  };
  const getsThrough = async () => {
    await db.processed(id);
    const sql = "SELECT 1 FROM outbox_events WHERE event_tag = 'shop.order'";
    await worker.until(async () => (await db.query(sql)).length === 1);
    await assertKeepsSecrets();
    await worker.stop();
  };
  const isKeptOut = async (cause) => {
    for (const name of ['log', 'shop']) await hasProblem(worker, name, cause);
    await assertKeepsSecrets();
    assert.equal((await db.row(id)).failed_at, null);
    assert.deepEqual(proxy.batches, []);
  };
  return { proxy, getsThrough, isKeptOut };
}

describe('a kafka subscriber and source', together, () => {
  for (const mechanism of ['PLAIN', 'SCRAM-SHA-256']) {
    it(`wait while their password is wrong, and then sign in with ${mechanism}`, async (t) => {
      const tls = certificate(t);
      const [user, password] = [secret(), secret()];
      const { proxy, getsThrough, isKeptOut } = await scene(t, {
        tls,
        account: { user, password: secret() },
        properties: {
          'security.protocol': 'sasl_ssl',
          'sasl.mechanism': mechanism,
          'ssl.ca.location': tls.file,
        },
        secrets: { 'sasl.username': user, 'sasl.password': password },
      });
      await isKeptOut(/SASL authentication error: Invalid username or password/);
      proxy.account = { user, password };
      await getsThrough();
    });
  }

  it('show a certificate of their own, whose key is in the environment', async (t) => {
    const [server, client] = [certificate(t), certificate(t)];
    const { getsThrough } = await scene(t, {
      tls: { ...server, requestCert: true, ca: client.cert },
      properties: {
        'security.protocol': 'ssl',
        'ssl.ca.pem': server.cert,
        'ssl.certificate.location': client.file,
      },
      secrets: { 'ssl.key.pem': client.key },
    });
    await getsThrough();
  });

  it("do not trust an authority that is not the system's", async (t) => {
    const properties = { 'security.protocol': 'ssl' };
    const { isKeptOut } = await scene(t, { tls: certificate(t), properties });
    await isKeptOut(/certificate verify failed/);
  });

  it('do not trust the certificate of another host', async (t) => {
    const tls = certificate(t, 'DNS:kafka.invalid');
    const properties = { 'security.protocol': 'ssl', 'ssl.ca.location': tls.file };
    const { isKeptOut } = await scene(t, { tls, properties });
    await isKeptOut(/certificate verify failed/);
  });

  it('say what is amiss when the broker wants TLS', async (t) => {
    const { isKeptOut } = await scene(t, { tls: certificate(t) });
    await isKeptOut(/security\.protocol/);
  });
});
