// OpenTelemetry's own SDK, as an application would set it up.

import { createRequire } from 'node:module';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import * as sdk from '@opentelemetry/sdk-trace-base';

/** The TypeScript package, which finds a copy of the API of its own. */
export const onceward = createRequire(import.meta.url)('../../../clients/node');

/** Registers the SDK until the case `t` ends. Gives a tracer, and a way to get the ended spans. */
export function useSdk(t) {
  const exporter = new sdk.InMemorySpanExporter();
  const spanProcessors = [new sdk.SimpleSpanProcessor(exporter)];
  trace.setGlobalTracerProvider(new sdk.BasicTracerProvider({ spanProcessors }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  t.after(() => {
    trace.disable();
    context.disable();
  });
  const ended = (prefix) => exporter.getFinishedSpans().filter((it) => it.name.startsWith(prefix));
  return { tracer: trace.getTracer('shop'), ended };
}

export const traceparentOf = ({ traceId, spanId }, flags = '01') =>
  `00-${traceId}-${spanId}-${flags}`;

/** The span of some other service. */
export const foreign = (n) => ({
  traceId: `${n}af7651916cd43dd8448eb211c80319c`,
  spanId: `${n}7ad6b7169203331`,
});

/** Appends through the package, on either store. */
export function appendTo(db, ...event) {
  const dialect = db.address.startsWith('postgres') ? 'postgres' : 'sqlite';
  const rowsOf = (parts, values) => db.query(parts.join('?'), ...values);
  return onceward.append({ dialect, rowsOf }, ...event);
}

export async function storedHeaders(db, tag) {
  const rows = await db.query('SELECT headers FROM outbox_events WHERE event_tag = ?', tag);
  return rows.map(({ headers }) => JSON.parse(headers));
}
