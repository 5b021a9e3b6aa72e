// Stands before a cluster of one broker, and does what the mock does not: TLS, SASL, and refusing a
// batch for what is in it. It knows only the versions of the requests that the mock offers.

import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { api } from './cluster.mjs';

export const errorCodes = { timedOut: 7, messageTooLarge: 10, saslFailed: 58, invalidRecord: 87 };

const int16 = (number) => Buffer.from(Int16Array.of(number).buffer).reverse();
const int32 = (number) => Buffer.from(Int32Array.of(number).buffer).reverse();
const string = (text) => Buffer.concat([int16(Buffer.byteLength(text)), Buffer.from(text)]);
const sized = (bytes) => Buffer.concat([int32(bytes.length), bytes]);
const afterString = (bytes, at) => at + 2 + Math.max(bytes.readInt16BE(at), 0);

function onFrames(socket, take) {
  let rest = Buffer.alloc(0);
  socket.on('data', (bytes) => {
    rest = Buffer.concat([rest, bytes]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      const end = 4 + rest.readUInt32BE();
      take(rest.subarray(4, end));
      rest = rest.subarray(end);
    }
  });
}

/** librdkafka puts one batch of one partition in a request. */
function batchIn(body) {
  const acksAt = afterString(body, 0);
  const topicsAt = acksAt + 6;
  const partitionEnd = afterString(body, topicsAt + 4) + 8;
  const records = body.subarray(partitionEnd + 4);
  return {
    acks: body.readInt16BE(acksAt),
    place: body.subarray(topicsAt, partitionEnd),
    producerId: records.readBigInt64BE(43),
    count: records.readInt32BE(57),
    records,
  };
}

/** The mock lists the partitions of a topic that has an error, as no broker does. */
function withoutForbiddenPartitions(metadata) {
  const rackAt = afterString(metadata, 8) + 4;
  let at = afterString(metadata, afterString(metadata, rackAt)) + 8;
  const parts = [metadata.subarray(0, at)];
  const skipNumbers = () => (at += 4 + 4 * metadata.readInt32BE(at));
  while (at < metadata.length) {
    const [topicAt, countAt] = [at, afterString(metadata, at + 2) + 1];
    at = countAt + 4;
    for (let left = metadata.readInt32BE(countAt); left > 0; left--) {
      at += 10;
      skipNumbers();
      skipNumbers();
    }
    const partitions = metadata.readInt16BE(topicAt) ? int32(0) : metadata.subarray(countAt, at);
    parts.push(metadata.subarray(topicAt, countAt), partitions);
  }
  return parts;
}

// A mechanism is given the client's messages in turn, and gives its answer, or null to refuse.
const mechanisms = {
  PLAIN:
    ({ user, password }) =>
    (text) =>
      text === `\0${user}\0${password}` ? '' : null,

  'SCRAM-SHA-256': ({ user, password }) => {
    const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
    const salt = randomBytes(16);
    const salted = pbkdf2Sync(password, salt, 4096, 32, 'sha256');
    const said = [];
    return (text) => {
      if (said.length === 0) {
        const [, first, name, nonce] = text.match(/^n,,(n=(.*),r=(.*))$/);
        said.push(first, `r=${nonce}${salt.toString('hex')},s=${salt.toString('base64')},i=4096`);
        return name === user ? said[1] : null;
      }
      const [last, proof] = text.split(',p=');
      const signed = [...said, last].join();
      const key = hmac(salted, 'Client Key');
      const signature = hmac(createHash('sha256').update(key).digest(), signed);
      if (proof !== key.map((byte, at) => byte ^ signature[at]).toString('base64')) return null;
      return `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}`;
    };
  },
};

export class Proxy {
  /** Those that were sent to it, answered or not. */
  batches = [];
  /** All that consumers were given. */
  fetched = '';
  /** No batch is passed on until this is fulfilled. */
  gate;
  /** Gives the code of an error for a batch that is to be refused. */
  objectionTo = () => undefined;
  /** `{ user, password }`, if a client must sign in. */
  account;

  /** One that lasts for as long as the case `t`. `tls` has the options of a TLS server. */
  static async for(t, cluster, { tls, account } = {}) {
    const proxy = Object.assign(new Proxy(), { account });
    const serve = (client) => proxy.#serve(client, Number(cluster.brokers.split(':')[1]));
    const server = tls ? createTlsServer(tls, serve) : createServer(serve);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.after(() => void server.close());
    proxy.port = server.address().port;
    proxy.brokers = `127.0.0.1:${proxy.port}`;
    return proxy;
  }

  // As a broker does, it answers a connection's requests one at a time.
  #serve(client, brokerPort) {
    const broker = connect({ port: brokerPort, host: '127.0.0.1', noDelay: true });
    const end = () => [client, broker].forEach((socket) => socket.destroy());
    for (const socket of [client.setNoDelay(), broker]) socket.on('error', end).on('close', end);
    const session = { isSignedIn: !this.account };
    let answered;
    onFrames(broker, (frame) => answered(frame.subarray(4)));
    let turn = Promise.resolve();
    onFrames(client, (frame) => {
      const [kind, version] = [frame.readInt16BE(0), frame.readInt16BE(2)];
      const body = frame.subarray(afterString(frame, 8));
      const batch = kind === api.produce && batchIn(body);
      if (batch) this.batches.push(batch);
      const pass = () => {
        broker.write(sized(frame));
        return new Promise((resolve) => (answered = resolve));
      };
      turn = turn.then(async () => {
        const parts = await this.#answer({ kind, version, body, batch }, session, pass);
        parts ? client.write(sized(Buffer.concat([frame.subarray(4, 8), ...parts]))) : end();
      });
    });
  }

  async #answer({ kind, version, body, batch }, session, pass) {
    if (kind === api.apiVersions) {
      const answer = await pass();
      if (answer.readInt16BE() !== 0 || version > 2) return [answer];
      const sasl = [api.saslHandshake, 0, 1, api.saslAuthenticate, 0, 0].map(int16);
      return [int16(0), int32(answer.readInt32BE(2) + 2), ...sasl, answer.subarray(6)];
    }
    if (kind === api.saslHandshake) {
      session.step = mechanisms[body.subarray(2).toString()](this.account);
      return [int16(0), int32(0)];
    }
    if (kind === api.saslAuthenticate) {
      const reply = session.step(body.subarray(4).toString());
      if (reply === null) {
        return [int16(errorCodes.saslFailed), string('Invalid username or password'), int32(0)];
      }
      session.isSignedIn = !reply.startsWith('r=');
      return [int16(0), int16(-1), sized(Buffer.from(reply))];
    }
    if (!session.isSignedIn) return null;
    if (batch) {
      await this.gate;
      const code = this.objectionTo(batch);
      const noOffsetsOrTime = Buffer.alloc(24, 0xff);
      if (code) return [batch.place, int16(code), noOffsetsOrTime, int32(0)];
    }
    const answer = await pass();
    if (kind === api.metadata) answer.writeInt32BE(this.port, afterString(answer, 8));
    if (kind === api.findCoordinator) answer.writeInt32BE(this.port, answer.length - 4);
    if (kind === api.fetch) this.fetched += answer.toString('latin1');
    return kind === api.metadata ? withoutForbiddenPartitions(answer) : [answer];
  }
}
