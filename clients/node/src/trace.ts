// OpenTelemetry's conventions for messaging, as in docs/tracing.md. Without its API this does nothing.

import type * as Api from '@opentelemetry/api';
import type { Failure, SentEvent } from './engine/protocol.js';

type Headers = Record<string, string>;

export interface AttemptSpan {
  /** Calls `work` with this as the active span. */
  run(work: () => unknown): unknown;
  end(failure?: Failure): void;
}

const api = (() => {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports
    return require('@opentelemetry/api') as typeof Api;
  } catch {
    return undefined;
  }
})();

const traceparent = /^(?!ff)[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:$|(?<!^00.*)-)/;
const outcomes: Partial<Record<Failure['kind'], string>> = {
  permanent: 'failed_for_good',
  timeout: 'timed_out',
  snooze: 'snoozed',
  pause: 'put_off',
  unavailable: 'put_off',
};

export const isOfTrace = (header: string) => /^trace(parent|state)$/i.test(header);

export const withoutTrace = (headers: Headers): Headers =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !isOfTrace(name)));

/** The trace headers of a span, which by default is the active one. */
export function traceHeaders(span = api?.trace.getActiveSpan()?.spanContext()): Headers {
  if (!span || !api?.isSpanContextValid(span)) return {};
  const flags = span.traceFlags.toString(16).padStart(2, '0');
  const tracestate = span.traceState?.serialize();
  const parent = { traceparent: `00-${span.traceId}-${span.spanId}-${flags}` };
  return tracestate ? { ...parent, tracestate } : parent;
}

function contextIn({ headers }: SentEvent): Api.SpanContext | undefined {
  const valueOf = (name: string) =>
    Object.entries(headers).find(([given]) => given.toLowerCase() === name)?.[1];
  const [, traceId, spanId, flags] = traceparent.exec(valueOf('traceparent') ?? '') ?? [];
  if (!api || !traceId || !spanId) return undefined;
  const traceState = api.createTraceState(valueOf('tracestate'));
  const span = { traceId, spanId, traceFlags: Number(`0x${flags}`), traceState, isRemote: true };
  return api.isSpanContextValid(span) ? span : undefined;
}

/** Starts the span of one call of a handler, and makes it the `traceparent` of its events. */
export function startSpan(subscriber: string, events: SentEvent[]): AttemptSpan | undefined {
  const [first] = events;
  if (!api || !first) return undefined;
  const { trace, context, ROOT_CONTEXT: root } = api;
  const tag = events.every((each) => each.tag === first.tag) ? first.tag : undefined;
  const attributes = {
    'messaging.system': 'onceward',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': tag,
    'messaging.consumer.group.name': subscriber,
    ...(events.length > 1
      ? { 'messaging.batch.message_count': events.length }
      : { 'messaging.message.id': first.id, 'onceward.attempt': first.attempt }),
  };
  const causes = events.flatMap((event) => contextIn(event) ?? []);
  const parent = events.length === 1 && first.attempt === 1 ? causes.pop() : undefined;
  const links = [
    ...new Map(causes.map((it) => [it.traceId + it.spanId, { context: it }])).values(),
  ];
  const options = { kind: api.SpanKind.CONSUMER, attributes, links };
  const within = parent ? trace.setSpanContext(root, parent) : root;
  const span = trace
    .getTracer('onceward')
    .startSpan(tag ? `process ${tag}` : 'process', options, within);
  // With no SDK, the API gives back the parent, or else a span with no ids.
  const own = traceHeaders(span.spanContext());
  if (!own.traceparent || span.spanContext().spanId === parent?.spanId) return undefined;
  for (const event of events) event.headers = { ...withoutTrace(event.headers), ...own };
  return {
    run: (work) => context.with(trace.setSpan(root, span), work),
    end(failure) {
      const outcome = failure ? (outcomes[failure.kind] ?? 'failed') : 'succeeded';
      span.setAttribute('onceward.outcome', outcome);
      // The error's words stay out, as they may quote the payload.
      if (failure && failure.kind !== 'snooze') {
        span.setAttribute('error.type', outcome).setStatus({ code: api.SpanStatusCode.ERROR });
      }
      span.end();
    },
  };
}
