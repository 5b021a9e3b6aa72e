// A mock cluster in a process of its own. See cluster.cpp.

import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Program, required } from '../../clients/support/program.mjs';

/** The numbers of the requests in Kafka's protocol. */
export const api = {
  produce: 0,
  fetch: 1,
  metadata: 3,
  offsetCommit: 8,
  findCoordinator: 10,
  joinGroup: 11,
  saslHandshake: 17,
  apiVersions: 18,
  initProducerId: 22,
  saslAuthenticate: 36,
};

const toHex = (bytes) => (bytes === null ? null : Buffer.from(bytes).toString('hex'));
const toText = (hex) => (hex === null ? null : Buffer.from(hex, 'hex').toString());

/** Brokers count from 1. Errors have librdkafka's names, without `RD_KAFKA_RESP_ERR_`. */
export class Cluster extends Program {
  #asked = 0;
  #partitions = new Map();

  /** One that lasts for as long as the case `t`. `topics` has the count of each one's partitions. */
  static async for(t, topics, size = 1) {
    const cluster = new Cluster(required('ONCEWARD_KAFKA_CLUSTER'), [String(size)]);
    t.after(() => cluster.child.kill('SIGKILL'));
    cluster.brokers = await cluster.until(() => cluster.lines[0]);
    cluster.ids = Array.from({ length: size }, (_, at) => at + 1);
    for (const [name, number] of Object.entries(topics)) {
      cluster.#partitions.set(name, number);
      await cluster.#ask({ do: 'topic', name, number });
    }
    return cluster;
  }

  async #ask(command) {
    const line = ++this.#asked;
    this.child.stdin.write(`${JSON.stringify(command)}\n`);
    await this.until(() => this.lines.length > line);
    return this.lines[line];
  }

  #askEach(brokers, command) {
    return Promise.all(brokers.map((broker) => this.#ask({ ...command, broker })));
  }

  down(brokers = this.ids) {
    return this.#askEach(brokers, { do: 'down' });
  }

  up(brokers = this.ids) {
    return this.#askEach(brokers, { do: 'up' });
  }

  delayAnswers(ms) {
    return this.#askEach(this.ids, { do: 'rtt', number: ms });
  }

  setLeader(topic, partition, broker) {
    return this.#ask({ do: 'leader', name: topic, number: partition, broker });
  }

  setCoordinator(group, broker) {
    return this.#ask({ do: 'coordinator', name: group, broker });
  }

  /** What the metadata says of the topic. The mock would create a topic that is really missing. */
  setTopicError(topic, error = 'NO_ERROR') {
    return this.#ask({ do: 'topic_error', name: topic, error });
  }

  /** The next requests of that kind get these errors, in turn. */
  fail(request, errors) {
    return this.#ask({ do: 'push_errors', number: request, errors });
  }

  keepFailing(request, error) {
    return this.fail(request, Array(5000).fill(error));
  }

  stopFailing(request) {
    return this.#ask({ do: 'clear_errors', number: request });
  }

  /** A key, a body or a header's value is text, a buffer or null. */
  produce(topic, given, properties = {}) {
    const messages = given.map(({ key = null, body, headers = {}, partition }) => ({
      key: toHex(key),
      body: toHex(body),
      headers: Object.fromEntries(Object.entries(headers).map(([name, it]) => [name, toHex(it)])),
      partition,
    }));
    return this.#ask({ do: 'produce', topic, messages, properties });
  }

  /** All that the topic has, each partition's in order. */
  async read(topic) {
    const all = await this.#ask({ do: 'read', topic, partitions: this.#partitions.get(topic) });
    return all.map(({ key, body, headers, ...place }) => ({
      ...place,
      key: toText(key),
      body: toText(body),
      headers: Object.fromEntries(headers.map(([name, value]) => [name, toText(value)])),
    }));
  }

  /** The group's offsets, summed over the partitions. */
  async committed(group, topic) {
    const partitions = this.#partitions.get(topic);
    const offsets = await this.#ask({ do: 'committed', group, topic, partitions });
    return offsets.reduce((sum, offset) => sum + offset);
  }

  /** What kcat prints of the whole topic. */
  async kcat(topic, ...flags) {
    const reading = ['-C', '-e', '-q', '-X', 'fetch.wait.max.ms=10', '-b', this.brokers];
    return (await promisify(execFile)('kcat', [...reading, '-t', topic, ...flags])).stdout;
  }
}
