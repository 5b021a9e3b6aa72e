// The messages of docs/protocol.md.

import type { DeadLetter, Event } from '../events.js';

/** Its text, and then its values. */
export type Statement = [string, ...string[]];

export type Script = Record<'first' | 'last' | 'undo', Statement[]> & { receipts?: Statement };

export interface SentEvent extends Omit<Event<string>, 'rawPayload' | 'createdAt'> {
  payload: string;
  created_at: number;
  idempotency_key?: string;
  failure?: Pick<DeadLetter, 'subscriber' | 'attempts' | 'error'>;
}

export interface Step {
  events: SentEvent[];
  inherit?: { group: string | null; headers: Record<string, string> };
  script?: Script;
}

export interface Order extends Record<'start_by' | 'within_ms' | 'timeout_ms', number> {
  id: number;
  handler: number;
  shared: boolean;
  steps: Step[];
}

export type SqlError = { error: string; code?: string };

export interface Failure extends SqlError {
  kind: 'error' | 'permanent' | 'retry_after' | 'snooze' | 'pause' | 'timeout' | 'unavailable';
  at_commit?: boolean;
  undo?: SqlError;
  delay_ms?: number;
  hold?: string;
  hold_ms?: number;
}

export interface Ready {
  database: 'postgres' | 'sqlite' | 'd1';
  schema: string | null;
  connections: number;
  shutdown_grace_ms: number;
}

/** `abandoned` counts the handlers that had not ended when the grace period did. */
export type Stopped = { abandoned: number };
export type Drained = Record<'processed' | 'retried' | 'failed' | 'snoozed', number>;

export type Message =
  | ({ type: 'ready' } & Ready)
  | ({ type: 'run' } & Order)
  | { type: 'prepared'; id: number; script?: Script; error?: string }
  | { type: 'cancel'; id: number }
  | { type: 'stopping' }
  | ({ type: 'stopped' } & Stopped)
  | ({ type: 'drained' } & Drained)
  | { type: 'error'; error: string };
