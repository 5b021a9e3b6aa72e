// What `onceward work` exports, to collectors and webhooks on loopback.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { defaultTextMapGetter, ROOT_CONTEXT, SpanKind } from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { Database } from '../support/database.mjs';
import { engine, Program } from '../support/program.mjs';
import { checkSchema, listen, spansIn } from './otlp.mjs';
import { appendTo, foreign, onceward, storedHeaders, traceparentOf, useSdk } from './sdk.mjs';

const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('OTEL_'));
const parent = foreign(1);
const traced = {
  tag: 'order.placed',
  headers: { traceparent: traceparentOf(parent), tracestate: 'a=1' },
};
const answering =
  (status, body = '{}', headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(body);
const inTurn =
  (...answers) =>
  (response, n) =>
    (answers[n] ?? answering(200))(response);

/** A database, a collector, and a worker's file with one webhook. */
async function scene(t, { collects, receives, settings = '' } = {}) {
  const db = await Database.for(t);
  const collector = await listen(t, collects);
  const receiver = await listen(t, receives);
  const file = join(dirname(db.address), 'onceward.toml');
  writeFileSync(
    file,
    `db = "${db.address}"\n[[subscriber]]\nname = "crm"\ntype = "webhook"\ntags = ["order.*"]
     url = "${receiver.url}"\n${settings}`,
  );
  const start = (variables = {}, flags = []) => {
    const env = {
      ...Object.fromEntries(inherited),
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      ...variables,
    };
    const worker = new Program(engine, ['work', '--config', file, ...flags], { env });
    t.after(() => worker.child.kill('SIGKILL'));
    return worker;
  };
  const logOf = async (worker) => {
    assert.equal(await worker.ended(), 0);
    return worker.log;
  };
  return {
    db,
    collector,
    receiver,
    start,
    stop: (worker) => worker.child.kill() && logOf(worker),
    workOnce: (variables) => logOf(start(variables, ['--once'])),
    spans: () => spansIn(collector.requests),
    sent: () => receiver.requests.map(({ headers }) => headers.traceparent),
  };
}

/** A port that refuses connections, and that no other program can take: a client's own. */
async function deadUrl(t) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = connect(server.address().port, '127.0.0.1');
  await once(client, 'connect');
  t.after(() => client.destroy() && server.close());
  return `http://127.0.0.1:${client.localPort}`;
}

test("one trace runs from a TypeScript producer through the worker to a webhook's receiver", async (t) => {
  const { tracer, ended } = useSdk(t);
  const { db, collector, workOnce, spans } = await scene(t, {
    receives(response, _, { headers }) {
      const caller = new W3CTraceContextPropagator().extract(
        ROOT_CONTEXT,
        headers,
        defaultTextMapGetter,
      );
      tracer.startSpan('POST /hooks', { kind: SpanKind.SERVER }, caller).end();
      response.end();
    },
  });
  const before = BigInt(Date.now()) * 1_000_000n;
  const id = await tracer.startActiveSpan('checkout', (span) =>
    appendTo(db, 'order.placed', { card: 'hush-hush' }, { key: 'hush-key' }).finally(() =>
      span.end(),
    ),
  );
  await workOnce({ OTEL_SERVICE_NAME: 'relay' });

  const producer = ended('checkout')[0].spanContext();
  const [attempt, ...others] = spans();
  const [received] = ended('POST /hooks');
  const { spanId, startTimeUnixNano: start, endTimeUnixNano: end } = attempt;
  assert.deepEqual(others, []);
  assert.deepEqual(attempt, {
    traceId: producer.traceId,
    spanId,
    parentSpanId: producer.spanId,
    name: 'process order.placed',
    kind: 5,
    startTimeUnixNano: start,
    endTimeUnixNano: end,
    resource: { 'service.name': 'relay' },
    attributes: {
      'messaging.system': 'onceward',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': 'order.placed',
      'messaging.consumer.group.name': 'crm',
      'messaging.message.id': id,
      'onceward.attempt': 1,
      'onceward.outcome': 'succeeded',
    },
  });
  assert.ok(before <= BigInt(start) && BigInt(start) < BigInt(end));
  assert.ok(BigInt(end) <= BigInt(Date.now()) * 1_000_000n);
  assert.equal(received.spanContext().traceId, producer.traceId);
  assert.equal(received.parentSpanContext.spanId, spanId);
  assert.equal(collector.requests[0].url, '/v1/traces');
  assert.doesNotMatch(collector.requests[0].body, /hush/);
});

test('the check of the schema refuses what OTLP does not have', () => {
  const check = (more) => () =>
    checkSchema(
      JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: [{ ...parent, ...more }] }] }] }),
    );
  check({ kind: 5, startTimeUnixNano: '1767225600000000001' })();
  assert.throws(check({ parent_span_id: parent.spanId }));
  assert.throws(check({ spanId: 't61rcWkgMzE=' }));
  assert.throws(check({ kind: 'SPAN_KIND_CONSUMER' }));
  assert.throws(check({ kind: 9 }));
  assert.throws(check({ name: 7 }));
  assert.throws(check({ attributes: [{ key: 'a', value: { text: 'b' } }] }));
});

test('a failure has no payload, and its retry links to the stored traceparent', async (t) => {
  const { db, collector, receiver, start, stop, spans, sent } = await scene(t, {
    receives: inTurn(answering(500, 'no card hush-hush')),
    settings: 'retry_delay = "1ms"',
  });
  const [id] = await db.append({ ...traced, payload: { card: 'hush-hush' } });
  const worker = start();
  await db.processed(id);
  await worker.until(() => spans().length === 2);
  await stop(worker);

  const [first, retry] = spans();
  assert.equal(first.parentSpanId, parent.spanId);
  assert.equal(first.traceState, 'a=1');
  assert.deepEqual(first.status, { code: 2, message: 'the endpoint answered 500' });
  assert.equal(first.attributes['error.type'], 'failed');
  assert.notEqual(retry.traceId, parent.traceId);
  assert.deepEqual([retry.parentSpanId, retry.status], [undefined, undefined]);
  assert.deepEqual(retry.links, [{ ...parent, traceState: 'a=1' }]);
  assert.equal(retry.attributes['onceward.attempt'], 2);
  assert.deepEqual(sent(), [traceparentOf(first), traceparentOf(retry)]);
  assert.deepEqual(
    receiver.requests.map(({ headers }) => headers.tracestate),
    ['a=1', undefined],
  );
  assert.deepEqual(await storedHeaders(db, traced.tag), [traced.headers]);
  for (const { body } of collector.requests) assert.doesNotMatch(body, /hush/);
});

test('a request that passes its deadline ends its span', async (t) => {
  const { db, workOnce, spans } = await scene(t, {
    receives: () => undefined,
    settings: 'timeout = "300ms"\nmax_attempts = 1',
  });
  await db.append(traced);
  await workOnce();
  assert.deepEqual(
    spans().map((span) => span.status.code),
    [2],
  );
});

test('an event with no valid traceparent starts a trace, and any tag stays text', async (t) => {
  const { db, workOnce, spans, sent } = await scene(t);
  const tag = 'order."é\\';
  await db.append({ tag }, { tag, headers: { TraceParent: 'nonsense', tracestate: 'a=1' } });
  await workOnce();
  assert.equal(new Set(spans().map((span) => span.traceId)).size, 2);
  for (const { name, parentSpanId, links, traceState } of spans()) {
    assert.deepEqual([name, parentSpanId ?? links ?? traceState], [`process ${tag}`, undefined]);
  }
  assert.deepEqual(
    sent().sort(),
    spans()
      .map((span) => traceparentOf(span))
      .sort(),
  );
});

test('when traces are off or cannot be sent, the stored traceparent is passed on', async (t) => {
  const { db, collector, workOnce, sent } = await scene(t);
  for (const [variables, warning] of [
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: undefined }],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: '' }],
    [{ OTEL_SDK_DISABLED: 'True' }],
    [{ OTEL_TRACES_EXPORTER: 'none' }],
    [{ OTEL_TRACES_EXPORTER: 'zipkin' }, /OTEL_TRACES_EXPORTER lacks otlp/],
    [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, /OTEL_EXPORTER_OTLP_PROTOCOL is grpc.*http\/json/],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url.slice(7) }, /must start with https/],
    [{ OTEL_EXPORTER_OTLP_HEADERS: 'key=hush%0D%0AHost: x' }, /a header .* is not valid/],
    [{ OTEL_EXPORTER_OTLP_CERTIFICATE: '/absent' }, /cannot read the file of authorities/],
  ]) {
    await db.append(traced);
    const log = await workOnce(variables);
    assert.doesNotMatch(log, warning ? /hush/ : /warning/);
    if (warning) assert.match(log, warning);
  }
  assert.deepEqual(sent(), Array(9).fill(traced.headers.traceparent));
  assert.deepEqual(collector.requests, []);
});

test('attach exports nothing', async (t) => {
  const { db, collector } = await scene(t);
  process.env.OTEL_EXPORTER_OTLP_ENDPOINT = collector.url;
  t.after(() => delete process.env.OTEL_EXPORTER_OTLP_ENDPOINT);
  await db.append(traced);
  const relay = new onceward.Relay({ db: db.address });
  relay.on('own', 'order.*').calls(() => undefined);
  assert.equal((await relay.drainOnce()).processed, 1);
  assert.deepEqual(collector.requests, []);
});

test('the variables are read as their specification says', async (t) => {
  const { db, collector, workOnce } = await scene(t);
  const exported = async (variables) => {
    await db.append(traced);
    const log = await workOnce(variables);
    const [request, ...others] = collector.requests.splice(0);
    assert.deepEqual(others, []);
    assert.doesNotMatch(log, /hush/);
    return { ...request, log, resource: spansIn([request])[0].resource };
  };

  const general = await exported({
    OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.url}/otlp/`,
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: '',
    OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Basic%20hush+a== , x-team = a%2Cb,',
    OTEL_RESOURCE_ATTRIBUTES: 'service.name=named,zone=%C3%A9',
    OTEL_SERVICE_NAME: '',
    OTEL_TRACES_EXPORTER: 'console, OTLP',
  });
  assert.equal(general.url, '/otlp/v1/traces');
  assert.deepEqual(
    [general.headers.authorization, general.headers['x-team']],
    ['Basic hush+a==', 'a,b'],
  );
  assert.deepEqual(general.resource, { 'service.name': 'named', zone: 'é' });
  assert.doesNotMatch(general.log, /warning/);

  const specific = await exported({
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/as/given`,
    OTEL_EXPORTER_OTLP_HEADERS: 'x-general=1',
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'x-traces=1',
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/json',
    OTEL_RESOURCE_ATTRIBUTES: 'service.name=loses',
    OTEL_SERVICE_NAME: 'wins',
  });
  assert.equal(specific.url, '/as/given');
  assert.deepEqual([specific.headers['x-general'], specific.headers['x-traces']], [undefined, '1']);
  assert.deepEqual(specific.resource, { 'service.name': 'wins' });

  const slips = {
    OTEL_EXPORTER_OTLP_HEADERS: 'Bearer hush',
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf',
    OTEL_EXPORTER_OTLP_TIMEOUT: '10s',
    OTEL_RESOURCE_ATTRIBUTES: 'zone=a,=b',
    OTEL_SDK_DISABLED: '1',
    OTEL_TRACES_SAMPLER: 'xray',
  };
  const ignoring = await exported(slips);
  for (const name of Object.keys(slips))
    assert.match(ignoring.log, new RegExp(`${name} is ignored`));
  assert.deepEqual(ignoring.resource, { 'service.name': 'onceward' });
});

test('each sampler decides what is exported, and tells the receiver', async (t) => {
  const { db, collector, receiver, workOnce, spans } = await scene(t);
  const event = (tag, last, flags) => ({
    tag: `order.${tag}`,
    headers: {
      traceparent: traceparentOf(
        { ...parent, traceId: '1'.repeat(18) + last.padEnd(14, '0') },
        flags,
      ),
    },
  });
  for (const [sampler, argument, expected] of [
    ['', '0', ['low_yes', 'root']],
    ['always_on', '', ['high_no', 'low_yes', 'root']],
    ['ALWAYS_OFF', '', []],
    ['parentbased_always_off', '', ['low_yes']],
    ['parentbased_traceidratio', '0', ['low_yes']],
    ['traceidratio', '0.25', ['high_no']],
    ['traceidratio', 'half', ['high_no', 'low_yes', 'root']],
  ]) {
    await db.append(event('low_yes', 'bf', '01'), event('high_no', 'c1', '00'));
    if (argument !== '0.25') await db.append({ tag: 'order.root' });
    await workOnce({ OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: argument });
    const tags = expected.map((tag) => `order.${tag}`);
    const told = receiver.requests
      .splice(0)
      .filter(({ headers }) => headers.traceparent.endsWith('-01'));
    assert.deepEqual(
      spans()
        .map((span) => span.name.split(' ')[1])
        .sort(),
      tags,
      sampler,
    );
    assert.deepEqual(told.map(({ body }) => JSON.parse(body).type).sort(), tags, sampler);
    collector.requests.length = 0;
  }
});

test('many spans go in batches, and none is lost at the exit', async (t) => {
  const { db, collector, workOnce, spans } = await scene(t);
  const ids = await db.append(...Array(250).fill(traced));
  await workOnce({ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '100', OTEL_BSP_SCHEDULE_DELAY: '3600000' });
  assert.deepEqual(
    collector.requests.map((request) => spansIn([request]).length),
    [100, 100, 50],
  );
  assert.deepEqual(
    spans()
      .map((span) => span.attributes['messaging.message.id'])
      .sort(),
    ids.sort(),
  );
});

test('a request is repeated after an overload, a lost connection or no answer', async (t) => {
  const collects = inTurn(
    answering(429, '', { 'retry-after': '1' }),
    answering(503),
    (response) => response.destroy(),
    () => undefined,
  );
  const { db, collector, start, stop } = await scene(t, { collects });
  await db.append(traced);
  const worker = start({ OTEL_BSP_SCHEDULE_DELAY: '1', OTEL_EXPORTER_OTLP_TIMEOUT: '1000' });
  await worker.until(() => collector.requests.length >= 5);
  const log = await stop(worker);
  assert.equal(new Set(collector.requests.map(({ body }) => body)).size, 1);
  assert.equal(log.match(/cannot export spans/g).length, 1);
  assert.doesNotMatch(log, /spans were dropped/);
});

test('what the collector refuses is counted and not repeated, and its words are not logged', async (t) => {
  const partial = JSON.stringify({ partialSuccess: { rejectedSpans: '1', errorMessage: 'hush' } });
  const collects = inTurn(answering(401, 'bad key hush'), answering(500), answering(200, partial));
  const { db, collector, workOnce } = await scene(t, { collects });
  for (const said of [/=2 .*answered 401/, /=2 .*answered 500/, /=1 .*rejected spans/]) {
    await db.append(traced, traced);
    const log = await workOnce({
      OTEL_EXPORTER_OTLP_HEADERS: 'key=hush',
      OTEL_BSP_SCHEDULE_DELAY: '3600000',
    });
    assert.match(log, new RegExp(`spans were dropped: dropped_in_all${said.source}`));
    assert.doesNotMatch(log, /hush/);
  }
  assert.equal(collector.requests.length, 3);
});

for (const fault of ['is down', 'hangs']) {
  test(`a collector that ${fault} holds up no event and no exit`, async (t) => {
    const { db, collector, workOnce, sent } = await scene(t, { collects: () => undefined });
    await db.append(...Array(200).fill(traced));
    const url = fault === 'hangs' ? collector.url : await deadUrl(t);
    const log = await workOnce({
      OTEL_EXPORTER_OTLP_ENDPOINT: url.replace('//', '//user:hush@'),
      OTEL_EXPORTER_OTLP_TIMEOUT: '3600000',
      OTEL_BSP_MAX_QUEUE_SIZE: '10',
    });
    assert.deepEqual(await db.unfinished(), []);
    assert.equal(sent().length, 200);
    assert.match(log, /spans were dropped: dropped_in_all=200 /);
    assert.ok(log.match(/warning/g).length <= 2, log);
    assert.doesNotMatch(log, /hush/);
  });
}

test("a collector's certificate is verified", async (t) => {
  const { db, workOnce } = await scene(t);
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(dirname(db.address), name));
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=collector';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
  execFileSync('openssl', [...request.split(' '), ...names], { stdio: 'pipe' });
  const secure = await listen(t, undefined, { key: readFileSync(key), cert: readFileSync(cert) });

  await db.append(traced);
  assert.match(await workOnce({ OTEL_EXPORTER_OTLP_ENDPOINT: secure.url }), /dropped.*certificate/);
  await db.append(traced);
  await workOnce({ OTEL_EXPORTER_OTLP_ENDPOINT: secure.url, OTEL_EXPORTER_OTLP_CERTIFICATE: cert });
  assert.equal(spansIn(secure.requests).length, 1);
});
