import { setMaxListeners } from 'node:events';
import { resolve } from 'node:path';
import { relaysToNudge } from '../append.js';
import { openPostgres } from '../databases/postgres.js';
import { openSqlite } from '../databases/sqlite.js';
import { sqlErrorOf } from '../errors.js';
import { forEngine, fromEngine, longestTimerMs, type RelayOptions } from '../options.js';
import { Run, type Host } from '../run.js';
import type { Handler } from '../subscription.js';
import { findEngine, startEngine } from './process.js';
import type { Message, Ready } from './protocol.js';

export interface Plan {
  options: RelayOptions<unknown>;
  handlers: Handler[];
  /** Where a relative path starts. */
  cwd: string;
  stop: AbortSignal;
}

/** An engine takes at most 5 s after its grace period, unless it is frozen. */
const stopMarginMs = 8000;
const noHook = "each handler's end would undo onConnect; give `options: '-c NAME=VALUE'` instead";

function refuseUrl(cause: unknown): never {
  throw new Error(`pg cannot connect: ${sqlErrorOf(cause).error}; give a URL that it takes too`);
}

/** The life of one engine. Gives its last message, and rejects if it fails. */
export async function runSession(plan: Plan, drain: boolean, becomeReady?: () => void) {
  const { adapter, driverOptions, engine: path, ...options } = plan.options;
  if (driverOptions && 'onConnect' in driverOptions) throw new TypeError(noHook);
  const runs = new Map<number, Run>();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  let host: Host | undefined;
  let last = undefined as Message | undefined;
  let opened: Promise<void> | undefined;
  let graceMs = 0;
  let killer: NodeJS.Timeout | undefined;

  // libpq takes URLs that pg does not, so the engine's connection proves nothing.
  const open = async ({ database: kind, connections: max, schema }: Ready) => {
    const database =
      kind === 'postgres'
        ? openPostgres({ connectionString: options.db, max, ...driverOptions })
        : openSqlite(resolve(plan.cwd, String(options.db)), { ...(driverOptions as object) });
    host = { send, database, adapter, schema, stopping: stopping.signal };
    const needsOne = plan.handlers.some((each) => each.kind !== 'calls');
    if (needsOne) (await database.take().catch(refuseUrl)).release();
    relaysToNudge.add(nudge);
    becomeReady?.();
  };

  const { send, kill, ended } = startEngine(findEngine(path), plan.cwd, (message) => {
    if (/^(stopped|drained|error)$/.test(message.type)) last = message;
    if (message.type === 'ready') {
      graceMs = message.shutdown_grace_ms;
      opened = open(message);
      opened.catch(stop);
    } else if (message.type === 'run') {
      const run = new Run(message, plan.handlers[message.handler] as Handler, host as Host);
      runs.set(message.id, run);
      // The messages that came with it go first, as one may cancel it.
      queueMicrotask(() => void run.perform().then(() => runs.delete(message.id)));
    }
    if (message.type === 'prepared') runs.get(message.id)?.notePrepared?.(message);
    if (message.type === 'cancel') runs.get(message.id)?.abort('ran out of time');
    if (message.type === 'stopping') stopping.abort();
  });
  const nudge = () => send({ type: 'nudge' });
  const stop = () => {
    send({ type: 'stop' });
    killer ??= setTimeout(kill, Math.min(graceMs + stopMarginMs, longestTimerMs));
  };

  const handlers = plan.handlers.map((handler) => ({ ...handler, call: undefined }));
  const speed = { mostSteps: 1000, prepares: true };
  send(forEngine({ type: 'hello', version: 1, drain, ...speed, options, handlers }));
  plan.stop.addEventListener('abort', stop);
  const crash = await ended;

  plan.stop.removeEventListener('abort', stop);
  clearTimeout(killer);
  for (const run of runs.values()) run.abort('was given up, as its engine has ended');
  await opened?.finally(() => host?.database.close());
  relaysToNudge.delete(nudge);
  if (last?.type === 'error') throw new Error(fromEngine(last.error));
  if (crash) throw new Error(`the engine ended with ${crash}`);
  return last;
}
