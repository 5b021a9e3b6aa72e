export { append, cancel, RawJson, type AppendOptions, type Executor } from './append.js';
export { PauseSubscriber, PermanentError, RetryAfter, Snooze } from './errors.js';
export type { DeadLetter, Event, Events, Pattern, Tag } from './events.js';
export type { Call, Delivery } from './attempt.js';
export type { Adapter, Connection, RelayOptions, SubscriberOptions } from './options.js';
export type { Drained, Stopped } from './engine/protocol.js';
export { migrate, Relay } from './relay.js';
export type { Handled, Subscription } from './subscription.js';
