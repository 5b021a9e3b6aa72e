/**
 * Each tag, and the type of its payload. Until you add members with `declare module 'onceward'`,
 * every tag and payload is allowed.
 */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface Events {}

/** The payload of `onceward.dead_letter`. */
export type DeadLetter = Record<'event_id' | 'tag' | 'error', string> & {
  subscriber: string | null;
  attempts: number;
};

type Declared = keyof Events & string;
type Payloads = Events & { 'onceward.dead_letter': DeadLetter };

export type Tag = [Declared] extends [never] ? string : Declared;
/** An exact tag, or a prefix and `*`. */
export type Pattern = Tag | `${string}*` | 'onceward.dead_letter';
export type Matching<P> = P extends `${infer Prefix}*` ? Tag & `${Prefix}${string}` : P & string;
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Payload<T> = T extends keyof Payloads ? Payloads[T] : any;

export type Event<T extends string = Tag> = T extends unknown
  ? {
      id: string;
      tag: T;
      payload: Payload<T>;
      /** The stored text, byte for byte. */
      rawPayload: string;
      key: string | null;
      group: string | null;
      headers: Record<string, string>;
      /** From 1. */
      attempt: number;
      createdAt: Date;
    }
  : never;
