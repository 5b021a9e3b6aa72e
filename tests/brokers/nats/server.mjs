// A nats-server on loopback, and NATS's own client of it.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, headers as makeHeaders } from 'nats';
import { Program } from '../../clients/support/program.mjs';
import { until } from '../../clients/support/waiting.mjs';
import { scratch } from '../worker.mjs';

/**
 * A server keeps its port through restarts. So that nothing takes it meanwhile, the port is not one
 * that the system hands out, and each process and server has a loopback address of its own.
 */
const port = 14222;
let servers = 0;
const nextHost = () => `127.${1 + ((process.pid >> 8) % 254)}.${process.pid % 256}.${++servers}`;

export class Server {
  host = nextHost();
  address = `${this.host}:${port}`;
  url = `nats://${this.address}`;
  #folder;
  #program;

  /** `settings` are lines of the server's file, and `login` has options for the test's client. */
  constructor(t, { settings = '', login = {} } = {}) {
    t.after(() => this.#program && this.end());
    this.#folder = scratch(t);
    this.settings = settings;
    this.login = login;
  }

  /** A running one, with the stream EVENTS unless `stream` is null. */
  static async for(t, { stream = {}, ...options } = {}) {
    const server = await new Server(t, options).start();
    if (stream) await server.addStream(stream);
    return server;
  }

  async start() {
    const [file, log] = ['nats.conf', 'nats.log'].map((name) => join(this.#folder, name));
    writeFileSync(log, '');
    writeFileSync(
      file,
      `listen: "${this.address}"\nlog_file: "${log}"\njetstream { store_dir: "${this.#folder}" }
       ${this.settings}`,
    );
    this.#program = new Program('nats-server', ['--config', file]);
    await this.#program.until(() => readFileSync(log, 'utf8').includes('Server is ready'));
    this.client = await connect({ servers: this.address, reconnect: false, ...this.login });
    this.api = await this.client.jetstreamManager({ checkAPI: false, timeout: 60_000 });
    return this;
  }

  async end(signal = 'SIGKILL') {
    this.signal(signal);
    await this.#program.ended();
    await this.client?.close();
  }

  signal(name) {
    this.#program.child.kill(name);
  }

  addStream(config = {}) {
    return this.api.streams.add({ name: 'EVENTS', subjects: ['events.>'], ...config });
  }

  async count() {
    return (await this.api.streams.info('EVENTS')).state.messages;
  }

  /** The stream's messages, oldest first. */
  async messages() {
    const total = await this.count();
    const all = [];
    if (total === 0) return all;
    const consumer = await this.client.jetstream().consumers.get('EVENTS');
    for await (const message of await consumer.consume()) {
      const names = message.headers?.keys() ?? [];
      const headers = Object.fromEntries(names.map((name) => [name, message.headers.get(name)]));
      if (all.push({ subject: message.subject, headers, body: message.string() }) === total) break;
    }
    return all;
  }

  /** Has the stream store these, in order. A body that is no string or buffer is sent as JSON. */
  async publish(...messages) {
    const stream = this.client.jetstream({ timeout: 60_000 });
    const send = ({ subject = 'events.a', headers = {}, body = {} }) => {
      const given = makeHeaders();
      for (const [name, value] of Object.entries(headers)) given.set(name, value);
      const isRaw = typeof body === 'string' || Buffer.isBuffer(body);
      return stream.publish(subject, isRaw ? body : JSON.stringify(body), { headers: given });
    };
    await Promise.all(messages.map(send));
  }

  consumer(name = 'onceward-shop') {
    return this.api.consumers.info('EVENTS', name);
  }

  /** Waits until the source's consumer exists, and `condition` holds of what is told of it. */
  consumerWhen(condition) {
    return until(async () => {
      const [info] = await this.api.consumers.list('EVENTS').next();
      return info && condition(info) && info;
    });
  }

  async allAcknowledged() {
    const { last_seq } = (await this.api.streams.info('EVENTS')).state;
    await this.consumerWhen((it) => it.delivered.stream_seq >= last_seq && !it.num_ack_pending);
  }
}
