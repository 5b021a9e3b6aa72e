// A collector on loopback, which checks each request with the code that OpenTelemetry has generated
// from OTLP's .proto files.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import root from '@opentelemetry/otlp-transformer/build/src/generated/root.js';

const { ExportTraceServiceRequest: Request } = root.opentelemetry.proto.collector.trace.v1;
const idBytes = { traceId: 16, spanId: 8, parentSpanId: 8 };

/** Throws unless `body` is a request in OTLP's JSON, with no other member and no other type. */
export function checkSchema(body) {
  // In this alone OTLP's JSON differs from the form that the generated code reads and writes.
  const given = JSON.parse(body, (name, value) => {
    if (!Object.hasOwn(idBytes, name)) return value;
    assert.match(value, new RegExp(`^(?!0+$)[0-9a-f]{${2 * idBytes[name]}}$`));
    return Buffer.from(value, 'hex').toString('base64');
  });
  const message = Request.fromObject(given);
  assert.equal(Request.verify(message), null);
  // Whatever the schema lacks does not survive the way through its binary form.
  const decoded = Request.decode(Request.encode(message).finish());
  assert.deepEqual(Request.toObject(decoded, { longs: String, bytes: String }), given);
}

/** `answer(response, n, request)` may leave a request unanswered. It has them all in `requests`. */
export async function listen(t, answer = (response) => response.end('{}'), tls = undefined) {
  const requests = [];
  const server = (tls ? https : http).createServer(tls ?? {}, async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    requests.push({ url: request.url, headers: request.headers, body });
    answer(response, requests.length - 1, request);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const { port } = server.address();
  return { url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`, requests };
}

const plain = (attributes) =>
  Object.fromEntries(
    attributes.map(({ key, value }) => [key, value.stringValue ?? Number(value.intValue)]),
  );

/** The spans of the requests, each with its `resource`, and attributes as plain objects. */
export function spansIn(requests) {
  return requests.flatMap(({ headers, body }) => {
    assert.equal(headers['content-type'], 'application/json');
    checkSchema(body);
    return JSON.parse(body).resourceSpans.flatMap(({ resource, scopeSpans }) =>
      scopeSpans
        .flatMap(({ spans }) => spans)
        .map((span) => ({
          ...span,
          attributes: plain(span.attributes),
          resource: plain(resource.attributes),
        })),
    );
  });
}
