// What the routes in api.cpp answer, and what the dashboard's modules share.
// Times are epoch milliseconds.

interface Session {
  signed_in: boolean;
  store?: string;
}

interface Size {
  pending: number;
  retrying: number;
  running: number;
  failed: number;
  lag_ms: number;
}

interface Subscriber extends Size {
  name: string;
  tags: string[];
  state: 'paused' | 'held' | 'limited' | 'stalled' | 'failing' | 'working' | 'idle';
  paused: boolean;
  error: string | null;
  held_until: number | null;
  hold_reason: string | null;
  breaker_open: boolean;
  held_groups: number;
  limited_groups: number;
  max_running: number | null;
  rate: string | null;
  group_max_running: number | null;
  group_rate: string | null;
}

interface Backlog extends Size {
  at: number;
  subscribers: Subscriber[];
}

interface BrokerClient {
  name: string;
  broker: 'nats' | 'kafka';
  role: 'publisher' | 'source';
  state: 'connecting' | 'working' | 'standby' | 'down';
  problem: string;
  stored: number;
  repeats: number;
  dead_letters: number;
  lag: number | null;
}

interface Series {
  name: string;
  processed: number[];
  failures: number[];
}

interface Activity {
  at: number;
  start: number;
  step_ms: number;
  subscribers: Series[];
}

interface Delivery {
  subscriber: string | null;
  state: 'pending' | 'running' | 'processed' | 'failed';
  attempts: number;
  available_at: number;
  processed_at: number | null;
  failed_at: number | null;
  last_error: string | null;
}

interface EventFacts {
  id: string;
  tag: string;
  key: string | null;
  group: string | null;
  created_at: number;
}

type Row = EventFacts & Delivery;

interface Rows {
  rows: Row[];
  next: string | null;
}

interface Timer {
  name: string;
  /** Plain SQL may have stored a number that no `Date` can hold. */
  due_at: number;
  tag: string;
  key: string | null;
  group: string | null;
  created_at: number;
}

interface TimerPage {
  at: number;
  timers: Timer[];
  next: string | null;
}

interface Failure {
  at: number;
  attempt: number;
  error: string;
}

type DeliveryHistory = Delivery & { failures: Failure[] };

interface Explanation {
  subscriber: string | null;
  reason: string;
  until: number | null;
  blocked_by: string | null;
  text: string;
  command: string | null;
}

interface EventHistory {
  why: Explanation[];
  payload_bytes: number;
  payload_cut: boolean;
  headers: [name: string, text: string][];
  event: EventFacts & { payload: string; deliveries: DeliveryHistory[] };
}

interface Cause {
  id: string | null;
  subscriber: string | null;
  count: number;
  tags: string[];
  first_failed_at: number;
  last_failed_at: number;
  example: string;
  error: string;
}

interface Finding {
  kind: string;
  at_risk: boolean;
  subscriber: string | null;
  problem: string;
  cure: string;
}

interface Diagnosis {
  at_risk: boolean;
  findings: Finding[];
  notes: string[];
}

interface Repaired {
  count: number;
  unfinished: boolean;
  /** Those of the rows' subscribers that are paused. */
  paused: string[];
}

/** A query or a form. What is empty is left out. */
type Fields = Record<string, string | null | undefined>;

type Content = Node | string | null | undefined | false | Content[];

type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'calm';

interface View {
  title: string;
  content: Content;
  /** Draws the page again this often, while it can be seen. */
  every_ms?: number;
  /** When its data was read, if that was before it was asked for. */
  at?: number;
  /** Another query changes only a part of it, so it does not open at its top again. */
  keeps_place?: boolean;
}

/** A view, with all that its frame shows. */
interface Loaded extends View {
  at: number;
  page: string;
  address: string;
  session: Session;
  backlog: Backlog;
}

/** Why the page cannot be kept current. */
interface Trouble {
  tone: 'warn' | 'bad';
  text: string;
}

type Page = (backlog: Backlog, query: Fields) => Promise<View>;
