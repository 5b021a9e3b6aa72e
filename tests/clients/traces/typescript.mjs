// The TypeScript package with OpenTelemetry's API. package_test.mjs runs it without.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { Database } from '../support/database.mjs';
import { isPostgres } from '../support/stores.mjs';
import { until } from '../support/waiting.mjs';
import { appendTo, foreign, onceward, storedHeaders, traceparentOf, useSdk } from './sdk.mjs';

const { append, PermanentError, Relay, Snooze } = onceward;
const parent = foreign(1);
const headers = { traceparent: traceparentOf(parent), tracestate: 'a=1' };
const idsOf = ({ traceId, spanId }) => ({ traceId, spanId });
const outcomeOf = (span) => span.attributes['onceward.outcome'];

async function scene(t, options = {}) {
  const db = await Database.for(t);
  const relay = new Relay({
    db: db.address,
    retryDelay: '1h',
    log: { level: 'error' },
    ...options,
  });
  return { db, relay };
}

test('with the API and no SDK, the headers pass as they are', async (t) => {
  const { db, relay } = await scene(t);
  await db.append({ tag: 'a', headers });
  await appendTo(db, 'plain', {});
  const met = {};
  relay.on('s', ['a', 'plain']).adds(async (event, tx) => {
    met[event.tag] = event.headers;
    await append(tx, `after.${event.tag}`, {});
  });
  await relay.drainOnce();
  assert.deepEqual(met, { a: headers, plain: {} });
  assert.deepEqual(await storedHeaders(db, 'after.a'), [headers]);
  assert.deepEqual(await storedHeaders(db, 'after.plain'), [null]);
});

test('an append takes the active span, unless it has a trace of its own', async (t) => {
  const { tracer } = useSdk(t);
  const { db } = await scene(t);
  const own = { TraceParent: headers.traceparent };
  const span = await tracer.startActiveSpan('request', async (it) => {
    await appendTo(db, 'a', {}, { headers: { tenant: 'acme' } });
    await appendTo(db, 'b', {}, { headers: own });
    return it.spanContext();
  });
  await appendTo(db, 'c', {});
  assert.deepEqual(await storedHeaders(db, 'a'), [
    { tenant: 'acme', traceparent: traceparentOf(span) },
  ]);
  assert.deepEqual(await storedHeaders(db, 'b'), [own]);
  assert.deepEqual(await storedHeaders(db, 'c'), [null]);
});

for (const kind of ['adds', 'calls']) {
  test(`a handler that ${kind} runs inside its span, which its appends carry`, async (t) => {
    const { tracer, ended } = useSdk(t);
    const { db, relay } = await scene(t);
    const [id] = await db.append({ tag: 'a', headers, payload: { card: 'hush' } });
    let met;
    relay.on('s', 'a')[kind](async (event, given) => {
      met = event.headers;
      const next = (tx) => append(tx, 'next', {});
      await (kind === 'calls' ? given.commit(next) : next(given));
      tracer.startSpan('inner').end();
    });
    await relay.drainOnce();

    const [span, ...others] = ended('process a');
    const own = { traceparent: traceparentOf(span.spanContext()), tracestate: 'a=1' };
    assert.deepEqual(others, []);
    assert.equal(span.kind, SpanKind.CONSUMER);
    assert.deepEqual(idsOf(span.parentSpanContext), parent);
    assert.deepEqual(span.attributes, {
      'messaging.system': 'onceward',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': 'a',
      'messaging.consumer.group.name': 's',
      'messaging.message.id': id,
      'onceward.attempt': 1,
      'onceward.outcome': 'succeeded',
    });
    assert.equal(ended('inner')[0].parentSpanContext.spanId, span.spanContext().spanId);
    assert.deepEqual(met, own);
    assert.deepEqual(await storedHeaders(db, 'next'), [own]);
    assert.deepEqual(await storedHeaders(db, 'a'), [headers]);
  });

  test(`each attempt that ${kind} has its own outcome, and no words of an error`, async (t) => {
    const { ended } = useSdk(t);
    const { db, relay } = await scene(t, { concurrency: 1 });
    const thrown = {
      failed: new Error('hush'),
      failed_for_good: new PermanentError('hush'),
      snoozed: new Snooze('1h'),
    };
    const tags = [...Array(20).fill('succeeded'), ...Object.keys(thrown), 'succeeded'];
    await db.append(...tags.map((tag) => ({ tag })));
    relay.on('s', '*')[kind](({ tag }) => thrown[tag] && Promise.reject(thrown[tag]));
    await relay.drainOnce();

    assert.deepEqual(ended('process').map(outcomeOf).sort(), tags.sort());
    for (const span of ended('process')) {
      const isError = outcomeOf(span).startsWith('failed');
      assert.equal(span.name, `process ${outcomeOf(span)}`);
      assert.deepEqual(span.status, {
        code: isError ? SpanStatusCode.ERROR : SpanStatusCode.UNSET,
      });
      assert.equal(span.attributes['error.type'], isError ? outcomeOf(span) : undefined);
      assert.deepEqual(span.events, []);
    }
  });
}

test('a retry links, and so does a batch, once to each span', async (t) => {
  const { ended } = useSdk(t);
  const { db, relay } = await scene(t, { retryDelay: '1ms' });
  const other = { traceparent: traceparentOf(foreign(2)) };
  const [id] = await db.append({ tag: 'a', headers });
  await db.append(
    { tag: 'b1', headers },
    { tag: 'b1', headers },
    { tag: 'b2', headers: other },
    { tag: 'b2' },
  );
  relay.on('one', 'a').calls(({ attempt }) => assert.equal(attempt, 2));
  relay.on('many', 'b*').addsBatch(() => undefined);
  await until(async () => (await relay.drainOnce()) && (await db.row(id)).processed_at);

  const [, retry] = ended('process a');
  const batch = ended('process').find((span) => span.name === 'process');
  assert.deepEqual([retry.parentSpanContext, batch.parentSpanContext], [undefined, undefined]);
  assert.deepEqual(
    retry.links.map((link) => idsOf(link.context)),
    [parent],
  );
  assert.deepEqual(
    batch.links.map((link) => idsOf(link.context)),
    [parent, foreign(2)],
  );
  assert.equal(batch.attributes['messaging.batch.message_count'], 4);
});

test('a traceparent that is not valid starts a trace, whatever span started the relay', async (t) => {
  const { tracer, ended } = useSdk(t);
  const { db, relay } = await scene(t);
  const zeros = traceparentOf({ ...parent, spanId: '0'.repeat(16) });
  const bad = [
    'nonsense',
    zeros,
    `${headers.traceparent}-more`,
    `ff${headers.traceparent.slice(2)}`,
  ];
  await db.append(...bad.map((traceparent) => ({ tag: 'a', headers: { traceparent } })));
  relay.on('s', 'a').calls(() => undefined);
  await tracer.startActiveSpan('main', () => relay.drainOnce());
  assert.deepEqual(
    ended('process').map((span) => span.parentSpanContext),
    bad.map(() => undefined),
  );
});

test('an event that is not sampled has no span, and passes that on', async (t) => {
  const { ended } = useSdk(t);
  const { db, relay } = await scene(t);
  await db.append({ tag: 'a', headers: { traceparent: traceparentOf(parent, '00') } });
  let isRecording;
  relay.on('s', 'a').adds((_, tx) => {
    isRecording = trace.getActiveSpan().isRecording();
    return append(tx, 'next', {});
  });
  await relay.drainOnce();
  assert.deepEqual([isRecording, ended('')], [false, []]);
  const [{ traceparent }] = await storedHeaders(db, 'next');
  assert.match(traceparent, new RegExp(`^00-${parent.traceId}-.*-00$`));
});

test('a span ends at the deadline, while its handler has not', async (t) => {
  const { ended } = useSdk(t);
  const { db, relay } = await scene(t);
  await db.append({ tag: 'a' });
  relay.on('s', 'a', { timeout: '200ms' }).calls(() => until(() => ended('process').length > 0));
  await relay.drainOnce();
  assert.deepEqual(ended('process').map(outcomeOf), ['timed_out']);
});

test('a commit that fails after the handler has returned fails its span', async (t) => {
  const { ended } = useSdk(t);
  const { db, relay } = await scene(t);
  await db.query(
    'CREATE TABLE late (n integer PRIMARY KEY, other integer REFERENCES late DEFERRABLE INITIALLY DEFERRED)',
  );
  await db.append({ tag: 'a' });
  relay
    .on('s', 'a')
    .adds((_, tx) => tx[isPostgres ? 'query' : 'exec']('INSERT INTO late VALUES (1, 2)'));
  assert.equal((await relay.drainOnce()).retried, 1);
  assert.deepEqual([...new Set(ended('process').map(outcomeOf))], ['failed']);
});
