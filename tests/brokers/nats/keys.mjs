// Certificates and NATS's credentials, made anew for each case.

import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { nkeys } from 'nats';

/** The paths of a certificate and its key. With no `issuer` it is an authority's. */
export function certificate(folder, name, { issuer, address } = {}) {
  const [cert, key] = ['pem', 'key'].map((ending) => join(folder, `${name}.${ending}`));
  const words = [
    ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'.split(' '),
    ...['-subj', `/CN=${name}`, '-out', cert, '-keyout', key],
    ...(issuer ? ['-CA', issuer.cert, '-CAkey', issuer.key] : []),
    ...(address ? ['-addext', `subjectAltName=IP:${address}`] : []),
  ];
  execFileSync('openssl', words, { stdio: 'pipe' });
  return { cert, key };
}

function jwt(issuer, subject, nats) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const sub = subject.getPublicKey();
  const jti = createHash('sha256').update(sub).digest('hex');
  const claims = { jti, iat: 1, iss: issuer.getPublicKey(), sub, nats: { ...nats, version: 2 } };
  const signed = `${part({ typ: 'JWT', alg: 'ed25519-nkey' })}.${part(claims)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString('base64url')}`;
}

const unlimited = (...names) => Object.fromEntries(names.map((name) => [name, -1]));

/** A user of that account: the `text` of a .creds file, and the `secrets` in it. */
export function credentials(account = nkeys.createAccount()) {
  const user = nkeys.createUser();
  const token = jwt(account, user, { type: 'user', ...unlimited('subs', 'data', 'payload') });
  const seed = Buffer.from(user.getSeed()).toString();
  const text = `-----BEGIN NATS USER JWT-----\n${token}\n------END NATS USER JWT------

************************* IMPORTANT *************************
NKEYs are sensitive and should be treated as secrets.

-----BEGIN USER NKEY SEED-----\n${seed}\n------END USER NKEY SEED------\n`;
  return { text, secrets: [token, seed] };
}

/** An account with JetStream, and the `settings` of a server that lets its users in. */
export function operatedAccount() {
  const operator = nkeys.createOperator();
  const [system, account] = [nkeys.createAccount(), nkeys.createAccount()];
  const entry = (keys, ...more) => {
    const limits = unlimited('subs', 'data', 'payload', 'conn', ...more);
    return `${keys.getPublicKey()}: "${jwt(operator, keys, { type: 'account', limits })}"`;
  };
  const settings = `operator: "${jwt(operator, operator, { type: 'operator' })}"
    system_account: ${system.getPublicKey()}
    resolver: MEMORY
    resolver_preload {
      ${entry(system)}
      ${entry(account, 'disk_storage', 'streams', 'consumer')}
    }`;
  return { account, settings };
}
