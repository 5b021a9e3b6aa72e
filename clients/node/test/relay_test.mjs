import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { append, Relay } from 'onceward';
import { eventually, onStores, tempFolder } from './support.mjs';

const nothing = () => undefined;

test('a start that is refused says why, with the names of this package', async (t) => {
  const db = join(tempFolder(t), 'app.db');
  for (const [error, options, own] of [
    [/the options have no "db"/, { db: undefined }],
    [/unknown key "maxAtempts" .* did you mean "maxAttempts"/, { db, maxAtempts: 3 }],
    [/"concurrency" .* must be a whole number/, { db, concurrency: NaN }],
    [/"groupRate" in subscriber "max_size"/, { db }, { groupRate: 'fast' }],
    [/subscriber "max_size".*lease/, { db }, { lease: '1s' }],
    [/would undo onConnect/, { db, driverOptions: { onConnect: nothing } }],
    [/no engine that can be run at \/absent/, { db, engine: '/absent' }],
  ]) {
    const relay = new Relay(options);
    relay.on('max_size', ['a'], own).adds(nothing);
    await assert.rejects(relay.start(), error);
    await assert.rejects(relay.drainOnce(), error);
    assert.deepEqual(await relay.stop(), { abandoned: 0 });
  }
});

test('on another platform the package asks for an engine, and takes one', async (t) => {
  const db = join(tempFolder(t), 'app.db');
  const { arch, env } = process;
  const engine = env.ONCEWARD_ENGINE;
  t.after(() => {
    env.ONCEWARD_ENGINE = engine;
    Object.defineProperty(process, 'arch', { value: arch });
  });
  delete env.ONCEWARD_ENGINE;
  Object.defineProperty(process, 'arch', { value: 'riscv64' });
  await assert.rejects(new Relay({ db }).start(), /not linux on riscv64.*ONCEWARD_ENGINE/);
  assert.equal((await new Relay({ db, engine }).drainOnce()).processed, 0);
});

test('a program that is no engine fails the start', async (t) => {
  const engine = join(tempFolder(t), 'other');
  writeFileSync(engine, '#!/bin/sh\necho Usage: other\nexec cat\n', { mode: 0o755 });
  await assert.rejects(new Relay({ db: 'unused.db', engine }).start(), /the engine/);
});

onStores('a relay runs once at a time, and can be stopped and started again', async (it) => {
  const seen = [];
  const relay = it.relay({ pollInterval: '1h' });
  relay.on('s', 'a').calls((event) => seen.push(event.payload));
  await Promise.all([relay.start(), relay.stop()]);
  for (const n of [1, 2]) {
    await relay.start();
    await assert.rejects(relay.start(), /running already/);
    assert.throws(() => relay.on('t', 'a').calls(nothing), /before the start/);
    await append(it.own, 'a', n);
    await eventually(() => seen.length === n);
    await relay.stop();
  }
  assert.deepEqual(seen, [1, 2]);
});

onStores(
  'a URL that only the engine can use fails the start',
  async (it) => {
    const relay = it.relay({ db: `${it.db}?sslmode=prefer` });
    relay.on('s', 'a').adds(nothing);
    await assert.rejects(relay.start(), /pg cannot connect: .*SSL/);
  },
  ['postgres'],
);
