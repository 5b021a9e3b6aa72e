// The subject for the TypeScript package. ../support/subject.mjs says what it does.

import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const require = createRequire(new URL('../../../clients/node/', import.meta.url));
const { append, PauseSubscriber, PermanentError, Relay, RetryAfter, Snooze } = require('onceward');

const settings = JSON.parse(process.argv[2]);
const calls = new Map();
const gates = new Map();

const report = (type, members) => console.log(JSON.stringify({ type, ...members }));
const gateOf = (name) => gates.get(name) ?? gates.set(name, Promise.withResolvers()).get(name);

function inCamelCase(options = {}) {
  const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [camel(name), value]));
}

function errorOf(kind, text, { delay_ms, hold, hold_ms }) {
  if (kind === 'permanent') return new PermanentError(text);
  if (kind === 'pause') return new PauseSubscriber(text);
  if (kind === 'snooze') return new Snooze(`${delay_ms}ms`);
  if (kind === 'error') return new Error(text);
  return new RetryAfter(`${delay_ms}ms`, text, { hold, holdFor: hold_ms && `${hold_ms}ms` });
}

const actions = {
  sql: ({ tx }, text) => (tx.query ? tx.query(text) : tx.exec(text)),
  append: ({ tx }, tag, payload, options) => append(tx, tag, payload, options),
  timer: ({ tx }, timer, ms, tag, payload) => append(tx, tag, payload, { timer, delay: `${ms}ms` }),
  commit: ({ delivery }, plan) => delivery.commit((tx) => follow({ delivery, tx }, plan)),
  fail: (_, ...what) => Promise.reject(errorOf(...what)),
  attempt: (scene, name, plan) =>
    follow(scene, plan).then(
      () => report('attempted', { name, error: null }),
      (error) => report('attempted', { name, error: error.message }),
    ),
  detach: (scene, plan) => void follow(scene, plan),
  gate(_, name) {
    report('waiting', { name });
    return gateOf(name).promise;
  },
  await({ delivery }, name) {
    report('waiting', { name });
    const signal = name === 'cancel' ? delivery.signal : delivery.stopping;
    return signal.aborted || once(signal, 'abort');
  },
  signal: (_, name) => process.kill(process.pid, name),
};

async function follow(scene, plan) {
  for (const [action, ...args] of plan) await actions[action](scene, ...args);
}

function planOf(event, failure) {
  if (failure) return event.payload.on_dead ?? [];
  const count = calls.get(event.id) ?? settings.skip ?? 0;
  calls.set(event.id, count + 1);
  const plans = event.payload?.plans ?? [[]];
  return plans[count] ?? plans.at(-1);
}

async function handle(subscriber, events, sceneOf, failure = null) {
  const described = events.map((event, at) => {
    const { id, tag, rawPayload: payload, key, group, headers, attempt, createdAt } = event;
    const idempotency_key = sceneOf(at).delivery?.idempotencyKey ?? null;
    const created_at = createdAt.getTime();
    return { id, tag, payload, key, group, headers, attempt, created_at, idempotency_key, failure };
  });
  report('called', { subscriber, events: described });
  const plans = events.map((event) => planOf(event, failure));
  try {
    for (const [at, plan] of plans.entries()) await follow(sceneOf(at), plan);
  } finally {
    report('returned', { subscriber });
  }
}

const relay = new Relay(inCamelCase(settings.options));
let handled;
for (const { subscriber, tags, kind, batch, on_dead, options } of settings.handlers) {
  if (on_dead) {
    handled.onDead((event, failure, tx) => handle(subscriber, [event], () => ({ tx }), failure));
    continue;
  }
  const subscription = relay.on(subscriber, tags, inCamelCase(options));
  handled = subscription[batch ? `${kind}Batch` : kind]((given, second, delivery) => {
    const sceneOf = (at) =>
      kind === 'calls' ? { delivery: [second].flat()[at] } : { tx: second, delivery };
    return handle(subscriber, [given].flat(), sceneOf);
  });
}

function end(type, members, status = 0) {
  report(type, members);
  process.exit(status);
}

createInterface(process.stdin)
  .on('line', (name) => gateOf(name).resolve())
  .on('close', () => process.exit());
process.on('SIGTERM', async () => end('stopped', await relay.stop()));
try {
  if (settings.drain) end('drained', await relay.drainOnce());
  await relay.start();
} catch (error) {
  end('error', { error: error.message }, 1);
}
