// One subscriber's trouble, and the others that share its connections.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { append } from 'onceward';
import { eventually, onStores, rows } from './support.mjs';

const insert = (tx) => rows(tx, 'INSERT INTO effects VALUES (1)');

onStores(
  'subscribers that hang in their transactions and commits leave connections to the others',
  async (it) => {
    const { promise: freed, resolve: free } = Promise.withResolvers();
    let hanging = 0;
    const hang = () => (hanging++, freed);
    const relay = it.relay({ timeout: '10m', concurrency: 30 });
    relay.on('one', ['bad']).adds(hang);
    relay.on('two', ['bad']).adds(hang);
    relay.on('three', ['bad']).calls((_, call) => call.commit(hang));
    relay.on('sound', ['good']).adds((_, tx) => insert(tx));
    for (let n = 0; n < 30; n++) await append(it.own, 'bad', n);
    await relay.start();
    try {
      await eventually(() => hanging >= 12);
      for (const n of [1, 2, 3]) {
        await append(it.own, 'good', n);
        await eventually(async () => (await it.effects()).length === n);
      }
      assert.ok(hanging <= 14);
    } finally {
      free();
    }
  },
  ['postgres'],
);

onStores('a call that passes its deadline while its commit waits uses no attempt', async (it) => {
  const { promise: freed, resolve: free } = Promise.withResolvers();
  const { promise: holding, resolve: hold } = Promise.withResolvers();
  const attempts = [];
  const relay = it.relay({ maxAttempts: 1, retryDelay: '10ms', postgres: { maxConnections: 3 } });
  relay.on('holder', ['a']).adds(() => (hold(), freed));
  relay.on('payer', ['b'], { timeout: '1s' }).calls(async ({ attempt }, call) => {
    if (attempts.push(attempt) === 1) {
      void once(call.signal, 'abort').then(free);
      await append(it.own, 'a', 1);
      await holding;
    }
    await call.commit(insert);
  });
  await append(it.own, 'b', 1);
  await relay.start();
  await eventually(async () => (await it.effects()).length === 1);
  assert.ok(attempts.length > 1 && attempts.every((attempt) => attempt === 1));
});
