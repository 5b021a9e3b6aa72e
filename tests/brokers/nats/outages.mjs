// A `nats` subscriber while the server is of no use. Here one failed attempt makes a dead letter.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Worker } from '../worker.mjs';
import { assertPublished, complains, keyedEvents, publisher, scene } from './scene.mjs';

const up = (value) =>
  new RegExp(`^onceward_broker_up{broker="nats",name="bus",role="publisher"} ${value}$`, 'm');

/** Waits until the event has been given back, and is not in flight. */
async function isPutOff(db, id) {
  const { available_at: first } = await db.row(id);
  await db.rowWhen(id, (row) => row.failed_at ?? row.available_at > first);
}

describe('no attempt is used, and the stream gets each event once', { concurrency: true }, () => {
  it('if the server is down at the start, which health and metrics tell', async (t) => {
    const stage = await scene(t);
    const { db, server, publishing } = stage;
    await server.end('SIGTERM');
    const [first] = await db.append(...keyedEvents(21));
    const worker = publishing({ timeout: '5s' });
    const metrics = async () => (await worker.get('/metrics')).text();
    await isPutOff(db, first);
    await complains(worker, 'bus', new RegExp(`cannot connect to NATS at ${server.address}`));
    await worker.until(async () => (await worker.get('/healthz')).status === 503);
    assert.match(await metrics(), up(0));

    await server.start();
    await assertPublished(stage, worker, 21);
    assert.equal((await worker.get('/healthz')).status, 200);
    assert.match(await metrics(), up(1));
    assert.match(worker.log, /messages wait[^]*messages flow again/);
  });

  it('if the server is down beside an inbox, whose worker stays ready', async (t) => {
    const stage = await scene(t);
    const { db, server } = stage;
    await server.end('SIGTERM');
    await db.append(...keyedEvents(3));
    const inbox = '[inbox]\nlisten = "127.0.0.1:0"\ntoken_env = "ADMIN_TOKEN"\n';
    const worker = new Worker(t, db, publisher(server) + inbox);
    await worker.reaches('bus', 'down');
    const later = stage.publishing();
    await later.until(async () => (await later.get('/healthz')).status === 503);
    assert.equal((await worker.get('/healthz')).status, 200);
    await server.start();
    await assertPublished(stage, worker, 3);
  });

  for (const signal of ['SIGKILL', 'SIGTERM']) {
    it(`if the server gets ${signal} midway`, async (t) => {
      const stage = await scene(t);
      const { db, server, publishing } = stage;
      await db.append(...keyedEvents(210));
      const watch = server.client.subscribe('events.>', { max: 30 });
      await server.client.flush();
      const worker = publishing();
      await Array.fromAsync(watch);
      await server.end(signal);
      await db.append(...keyedEvents(21, 210));
      await worker.reaches('bus', 'down');
      await server.start();
      await assertPublished(stage, worker, 231);
    });
  }

  it('if the server is frozen for longer than the timeout', async (t) => {
    const stage = await scene(t);
    const { db, server, publishing } = stage;
    const worker = publishing({ timeout: '5s' });
    await worker.reaches('bus', 'working');
    server.signal('SIGSTOP');
    const [first] = await db.append(...keyedEvents(21));
    await isPutOff(db, first);
    await worker.reaches('bus', 'down');
    server.signal('SIGCONT');
    await assertPublished(stage, worker, 21);
  });

  it('if the stream is full', async (t) => {
    const stage = await scene(t, { stream: { max_msgs: 7, discard: 'new' } });
    const { db, server, publishing } = stage;
    const worker = publishing({ timeout: '5s' });
    await worker.reaches('bus', 'working');
    await db.allProcessed(await db.append(...keyedEvents(7)));
    const [first] = await db.append(...keyedEvents(14, 7));
    await isPutOff(db, first);
    await complains(worker, 'bus', /the stream EVENTS stores nothing for now: maximum messages/);
    await server.api.streams.update('EVENTS', { max_msgs: -1 });
    await assertPublished(stage, worker, 21);
  });

  for (const signal of ['SIGKILL', 'SIGSTOP']) {
    it(`if the worker is stopped after the server got ${signal}`, async (t) => {
      const stage = await scene(t);
      const { db, server, publishing } = stage;
      // A stop that waited for either of these would outlast the test's patience.
      const tables = `[relay]\nshutdown_grace = "10m"\n${publisher(server, { timeout: '10m' })}`;
      const worker = new Worker(t, db, tables);
      await worker.reaches('bus', 'working');
      server.signal(signal);
      const [first] = await db.append(...keyedEvents(21));
      await db.rowWhen(first, (row) => row.claimed_until);
      await worker.stop();
      assert.equal((await db.row(first)).attempts, 0);
      await server.end();
      await server.start();
      await assertPublished(stage, publishing(), 21);
    });
  }
});
