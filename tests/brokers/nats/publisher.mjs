// What a `nats` subscriber sends, and what becomes of a message that is refused.

import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { HTTP } from 'cloudevents';
import { Database } from '../../clients/support/database.mjs';
import { listen, spansIn } from '../../clients/traces/otlp.mjs';
import { Worker } from '../worker.mjs';
import { assertPublished, keyedEvents, publisher, range, scene } from './scene.mjs';

const traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';

/** Has one event published, and gives its id and its message, with `Nats-Msg-Id` apart. */
async function sent(t, event, keys) {
  const { db, server, publishing } = await scene(t);
  const [id] = await db.append(event);
  publishing(keys);
  await db.processed(id);
  const [message, ...others] = await server.messages();
  assert.deepEqual(others, []);
  const { 'Nats-Msg-Id': messageId, ...headers } = message.headers;
  return { ...message, id, messageId, headers, server };
}

/** Each of `refused` is an event and its error. They are sent amid events that must arrive. */
async function failAlone(stage, refused, keys, more) {
  const { db, server, publishing } = stage;
  const good = (n) => ({ tag: 'a', payload: `${n}` });
  const events = refused.flatMap(([event], n) => [event, good(n + 1)]);
  const [first, ...ids] = await db.append(good(0), ...events);
  const worker = publishing(keys, more);
  await db.processed(first);
  for (const [n, [, error]] of refused.entries()) {
    const row = await db.dead(ids[2 * n]);
    assert.match(row.last_error, error);
    assert.equal(row.attempts, 1);
    await db.processed(ids[2 * n + 1]);
  }
  const bodies = (await server.messages()).map(({ body }) => Number(body));
  assert.deepEqual(new Set(bodies), new Set(range(refused.length + 1)));
  await worker.reaches('bus', 'working');
  await worker.stop();
}

/** A server on which the worker may publish only to `allow`. */
async function failAloneAs(t, allow, refused) {
  const stage = await scene(t, {
    settings: `authorization { users: [
      { user: test, password: open }
      { user: bus, password: sesame,
        permissions: { publish: ${JSON.stringify(allow)}, subscribe: "_INBOX.>" } } ] }`,
    login: { user: 'test', pass: 'open' },
    stream: { subjects: ['events.a', 'events.private.>'] },
  });
  await failAlone(stage, refused, { user: 'bus', password_env: 'P' }, { env: { P: 'sesame' } });
}

describe('a message', { concurrency: true }, () => {
  it("has the payload byte for byte, and the event's id, tag, key, group and headers", async (t) => {
    const payload = '{ "b":1.10,\n\t"a": "é\\u00e9😀", "b": 12345678901234567890 }';
    const { id, subject, body, headers } = await sent(t, {
      tag: 'order.placed',
      payload,
      key: 'order 1',
      group: 'Müller',
      headers: { traceparent, 'X-Origin': 'a: b' },
    });
    assert.equal(subject, 'events.order.placed');
    assert.equal(body, payload);
    assert.deepEqual(headers, {
      id,
      type: 'order.placed',
      key: 'order 1',
      group: 'Müller',
      traceparent,
      'X-Origin': 'a: b',
    });
  });

  it('has no header that would forge another, or that the server obeys', async (t) => {
    const { id, messageId, headers } = await sent(t, {
      tag: 'a',
      key: 'k\r\nNats-Rollup: all',
      headers: {
        note: 'one\r\n\r\ntwo',
        padded: ' a ',
        'odd name:é': '1',
        empty: '',
        id: 'mine',
        type: 'mine',
        key: 'mine',
        group: 'mine',
        'Nats-Msg-Id': 'mine',
        'Nats-Rollup': 'all',
        'nats-expected-stream': 'OTHER',
      },
    });
    assert.deepEqual(headers, {
      id,
      type: 'a',
      key: 'k%0D%0ANats-Rollup: all',
      note: 'one%0D%0A%0D%0Atwo',
      padded: '%20a%20',
      'odd%20name%3A%C3%A9': '1',
    });
    assert.notEqual(messageId, 'mine');
  });

  it('is known to the server by its id, even if other headers speak of Nats-Msg-Id', async (t) => {
    const mentions = range(50).map((n) => [`Former-Nats-Msg-Id-${n}`, 'see Nats-Msg-Id']);
    const event = { tag: 'a', headers: Object.fromEntries(mentions) };
    const { server, messageId } = await sent(t, event);
    await server.publish({ headers: { 'Nats-Msg-Id': messageId } });
    assert.equal(await server.count(), 1);
  });

  it("has as its Nats-Msg-Id the idempotency key that a webhook's request has", async (t) => {
    const { id, messageId } = await sent(t, { tag: 'a' });
    const db = await Database.for(t);
    const receiver = await listen(t);
    await db.append({ id, tag: 'a' });
    new Worker(t, db, publisher(receiver, { type: 'webhook' }));
    await db.processed(id);
    assert.equal(receiver.requests[0].headers['idempotency-key'], messageId);
  });

  it('is a CloudEvent if that is asked for', async (t) => {
    const { id, subject, headers, body } = await sent(
      t,
      { tag: 'order.placed', payload: { n: 1 }, key: 'order-1', headers: { 'ce-subject': 'a b' } },
      { format: 'cloudevents', source: '/shop', subject: 'events.all' },
    );
    const event = HTTP.toEvent({ headers, body });
    assert.ok(event.validate());
    assert.equal(subject, 'events.all');
    assert.deepEqual(
      [event.id, event.source, event.type, event.partitionkey, event.subject, event.data],
      [id, '/shop', 'order.placed', 'order-1', 'a%20b', { n: 1 }],
    );
    assert.equal(new Date(headers['ce-time']).toISOString(), event.time);
  });

  it("carries the attempt's span when traces are exported", async (t) => {
    const { db, server, publishing } = await scene(t);
    const collector = await listen(t);
    const [id] = await db.append({ tag: 'a', headers: { traceparent } });
    const worker = publishing({}, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url } });
    await db.processed(id);
    await worker.stop();
    const [span] = spansIn(collector.requests);
    const [{ headers }] = await server.messages();
    assert.equal(`00-${span.traceId}-${span.parentSpanId}-01`, traceparent);
    assert.equal(headers.traceparent, `00-${span.traceId}-${span.spanId}-01`);
  });

  it('arrives once for each of two subscribers that share a stream', async (t) => {
    const { db, server } = await scene(t);
    const [id] = await db.append({ tag: 'a' });
    const tables = publisher(server) + publisher(server, { name: 'audit' });
    assert.equal(await new Worker(t, db, tables, { flags: ['--once'] }).ended(), 0);
    const ids = (await server.messages()).map(({ headers }) => headers.id);
    assert.deepEqual(ids, [id, id]);
  });

  it('is one of many in flight, each of which is settled by its own acknowledgement', async (t) => {
    const { db, server, publishing } = await scene(t, { stream: { no_ack: true } });
    const unanswered = new Map();
    const callback = (_, message) => unanswered.set(message.headers.get('id'), message);
    server.client.subscribe('events.>', { callback });
    await server.client.flush();
    const ids = await db.append(...range(300).map(() => ({ tag: 'a' })));
    const worker = publishing({ timeout: '10m' });
    await worker.until(() => unanswered.size === ids.length);

    const [id] = ids.splice(150, 1);
    unanswered.get(id).respond('{"stream":"EVENTS","seq":151}');
    await db.processed(id);
    assert.deepEqual((await db.unfinished()).sort(), ids.sort());
  });
});

describe('one message fails alone', { concurrency: true }, () => {
  it('if no stream has its subject, whoever else listens there', async (t) => {
    const stage = await scene(t, { stream: { subjects: ['events.a'] } });
    const { client } = stage.server;
    client.subscribe('events.heard');
    for (const subject of ['events.answered', 'events.a']) {
      client.subscribe(subject, { callback: (_, message) => message.respond('{"ok":true}') });
    }
    await client.flush();
    const lost = (tag) => [{ tag }, new RegExp(`no stream has the subject "events.${tag}"`)];
    await failAlone(stage, ['unheard', 'heard', 'answered'].map(lost));
  });

  it('if it is too large for the stream or for the server', async (t) => {
    const stage = await scene(t, { settings: 'max_payload: 4096', stream: { max_msg_size: 1024 } });
    const sized = (bytes) => ({ tag: 'a', payload: JSON.stringify('x'.repeat(bytes - 2)) });
    await failAlone(stage, [
      [sized(2000), /JetStream refused the message: message size exceeds maximum/],
      [sized(4090), /with its headers, .* 4096 bytes .* max_payload/],
      [sized(5000), /4096 bytes .* max_payload/],
    ]);
  });

  it('if the user may not publish to its subject', (t) =>
    failAloneAs(
      t,
      ['events.a', '$JS.API.STREAM.NAMES'],
      ['private.a', 'private.b"é\u00a0', `private.${'x'.repeat(240)}`].map((tag) => [
        { tag },
        /does not let this user publish to "events\.private\./,
      ]),
    ));

  it("if the user may not call JetStream's API either", (t) =>
    failAloneAs(
      t,
      ['events.a', 'events.lost'],
      [
        [{ tag: 'private.a' }, /does not let this user publish to "events\.private\.a"/],
        [{ tag: 'lost' }, /no stream has the subject "events\.lost"/],
      ],
    ));

  it('if its tag makes no subject, and is then not tried again', async (t) => {
    const stage = await scene(t, { stream: { subjects: ['a', 'a.>'] } });
    const refused = [
      ['a b', /has a space or a control character/],
      ['a 0\r\n\r\nPUB a 2\r\n99\r\nPUB a', /has a space or a control character/],
      ['a.*', /has a wildcard/],
      ['a.>', /has a wildcard/],
      ['a..b', /has an empty part/],
      ['$JS.API.STREAM.DELETE.EVENTS', /is one of NATS's own/],
    ].map(([tag, error]) => [{ tag }, error]);
    await failAlone(stage, refused, { subject: '{tag}', max_attempts: 5 });
  });

  it("and holds back only its key's later events, until a retry gets through", async (t) => {
    const stage = await scene(t, { stream: { subjects: ['events.a'] } });
    const { db, server, publishing } = stage;
    const events = keyedEvents(70);
    events[7].tag = 'b';
    const ids = await db.append(...events);
    const worker = publishing({ max_attempts: 1000, retry_delay: '1ms', max_retry_delay: '1ms' });
    await db.rowWhen(ids[7], (row) => row.attempts > 2);
    await worker.until(async () => (await db.unfinished()).length === 9);
    assert.equal(await server.count(), 61);

    await server.api.streams.update('EVENTS', { subjects: ['events.>'] });
    await assertPublished(stage, worker, 70);
  });
});
