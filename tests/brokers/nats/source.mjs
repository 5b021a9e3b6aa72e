// Which messages a `nats` source reads, and which of several workers does.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, it } from 'node:test';
import { Database } from '../../clients/support/database.mjs';
import { Worker } from '../worker.mjs';
import { assertStored, complains, keyedMessages, payloadsIn, scene, source } from './scene.mjs';

/** Two workers, of which the first has read 70 messages. */
async function pair(t) {
  const stage = await scene(t);
  const reader = stage.reading();
  await reader.reaches('shop', 'working');
  const standby = stage.reading();
  await standby.reaches('shop', 'standby');
  await stage.server.publish(...keyedMessages(70));
  await assertStored(stage, 70);
  const { state, stored, repeats } = await standby.statusOf('shop');
  assert.deepEqual([state, stored, repeats], ['standby', 0, 0]);
  return { ...stage, reader, standby };
}

/** A worker that has read 70 messages. */
async function underWay(t, options) {
  const stage = await scene(t, options);
  await stage.server.publish(...keyedMessages(70));
  const worker = stage.reading();
  await assertStored(stage, 70);
  return { ...stage, worker };
}

describe('a source', { concurrency: true }, () => {
  for (const signal of ['SIGKILL', 'SIGTERM']) {
    it(`is read by one worker, and by another after that one got ${signal}`, async (t) => {
      const stage = await pair(t);
      await stage.server.publish(...keyedMessages(140, 70));
      await (signal === 'SIGTERM' ? stage.reader.stop() : stage.reader.close());
      await stage.standby.reaches('shop', 'working');
      await assertStored(stage, 210);
    });
  }

  it('is taken from a frozen worker, which stands by when it wakes', async (t) => {
    const stage = await pair(t);
    const { server, reader } = stage;
    reader.child.kill('SIGSTOP');
    await server.publish(...keyedMessages(70, 70));
    await assertStored(stage, 140);
    reader.child.kill('SIGCONT');
    await server.publish(...keyedMessages(70, 140));
    await reader.reaches('shop', 'standby');
    await assertStored(stage, 210);
  });

  for (const signal of ['SIGKILL', 'SIGTERM']) {
    it(`goes on after the server got ${signal}`, async (t) => {
      const stage = await underWay(t);
      const { server, worker } = stage;
      await server.publish(...keyedMessages(140, 70));
      await server.end(signal);
      await worker.reaches('shop', 'down');
      await server.start();
      await server.publish(...keyedMessages(70, 210));
      await assertStored(stage, 280);
    });
  }

  it('notices a frozen server, and can be stopped meanwhile', async (t) => {
    const { server, worker } = await underWay(t);
    server.signal('SIGSTOP');
    await worker.reaches('shop', 'down');
    await worker.stop();
  });

  it('gives up on a TLS handshake that never ends, and connects again', async (t) => {
    const sockets = [];
    const silent = createServer((socket) => {
      sockets.push(socket.on('error', () => undefined));
      socket.write('INFO {"tls_required":true}\r\n');
    });
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    t.after(() => silent.close() && sockets.forEach((socket) => socket.destroy()));
    const url = `tls://127.0.0.1:${silent.address().port}`;
    const worker = new Worker(t, await Database.for(t), source({ url }));
    await complains(worker, 'shop', /the handshake does not end/);
    await worker.until(() => sockets.length > 1);
    await worker.stop();
  });

  it('makes its consumer again if that is deleted, and stores nothing twice', async (t) => {
    const stage = await underWay(t);
    await stage.server.api.consumers.delete('EVENTS', 'onceward-shop');
    await stage.server.publish(...keyedMessages(70, 70));
    await assertStored(stage, 140);
    assert.equal((await stage.worker.statusOf('shop')).repeats, 70);
  });

  it('waits for its stream, and takes no message of a new one for a repeat', async (t) => {
    const { db, server, reading } = await scene(t, { stream: null });
    const worker = reading();
    await complains(worker, 'shop', /NATS has no stream "EVENTS"; create it/);
    for (const expected of [['1'], ['1', '1']]) {
      await server.addStream();
      await server.publish({ body: 1 });
      await server.allAcknowledged();
      assert.deepEqual(await payloadsIn(db), expected);
      await server.api.streams.delete('EVENTS');
    }
  });

  for (const retention of ['workqueue', 'interest']) {
    it(`empties a stream whose retention is ${retention}, through a kill`, async (t) => {
      const stage = await scene(t, { stream: { retention } });
      const { server, reading } = stage;
      const first = reading();
      await first.reaches('shop', 'working');
      await Promise.all([server.publish(...keyedMessages(70)), first.close()]);
      await server.publish(...keyedMessages(70, 70));
      const second = reading();
      await assertStored(stage, 140);
      await second.until(async () => (await server.count()) === 0);
    });
  }

  it('reads only its subject, and skips nothing if that is changed', async (t) => {
    const { db, server, reading } = await scene(t);
    const on = (subject, body) => ({ subject: `events.${subject}`, body });
    await server.publish(on('a', 1), on('b.x', 2), on('a', 3));
    const first = reading({ subject: 'events.a' });
    await server.allAcknowledged();
    await first.stop();
    assert.deepEqual(await payloadsIn(db), ['1', '3']);

    await server.publish(on('b.y', 4));
    const changed = reading({ subject: 'events.b.*' });
    await complains(
      changed,
      'shop',
      /was made for the subject "events.a"; give the source another/,
    );
    const renamed = reading({ subject: 'events.b.*', consumer: 'second' });
    await renamed.until(async () => (await payloadsIn(db)).length === 4);
    assert.equal((await server.consumer('second')).config.filter_subject, 'events.b.*');
  });

  it('starts now if it is told to, but only the first time', async (t) => {
    const { db, server, reading } = await scene(t);
    await server.publish({ body: 1 });
    const first = reading({ start: 'now' });
    await first.reaches('shop', 'working');
    await first.stop();
    for (const [n, start] of ['now', 'beginning'].entries()) {
      await server.publish({ body: n + 2 });
      const worker = reading({ start });
      await server.allAcknowledged();
      await worker.stop();
    }
    assert.deepEqual(await payloadsIn(db), ['2', '3']);
  });

  for (const [kind, config] of Object.entries({
    'pull consumer': {},
    'push consumer': { deliver_subject: 'theirs', flow_control: true, idle_heartbeat: 1e9 },
    'consumer in use': { deliver_subject: 'heard' },
  })) {
    it(`leaves another program's ${kind} alone, and says what to do`, async (t) => {
      const { server, reading } = await scene(t);
      server.client.subscribe('heard');
      const theirs = { durable_name: 'billing', ack_policy: 'explicit', ...config };
      const before = await server.api.consumers.add('EVENTS', theirs);
      const worker = reading({ consumer: 'billing' });
      await complains(worker, 'shop', /"billing" of the stream "EVENTS": another program made it/);
      assert.deepEqual((await server.consumer('billing')).config, before.config);
    });
  }
});
