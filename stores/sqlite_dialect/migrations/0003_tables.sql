INSERT INTO outbox_migrations (version, name, breaking) VALUES (3, 'tables', 1);

-- Appends wait while this runs, so it reads no row. To add a column with a check would read them all.

-- Whether the row has died before, and its subscriber's on_dead was told of that.
ALTER TABLE outbox_events ADD COLUMN compensated INTEGER;
-- Whether a rebuild delivers it again, so that what its handler appends is not kept.
ALTER TABLE outbox_events ADD COLUMN had_before INTEGER;
ALTER TABLE outbox_events ADD COLUMN group_key TEXT;

-- A key is parked, with no ready_at, while its first row has a tag that a worker did not handle.
-- This is the lane that such a row would be parked in if it had no key.
ALTER TABLE outbox_keys ADD COLUMN parked_in TEXT;
-- The group of its first row, as the last claim that met it found.
ALTER TABLE outbox_keys ADD COLUMN group_key TEXT NOT NULL DEFAULT '';

-- The next migration makes these anew. The first gets another name, so that the claims of 0.1.0 fail at once.
DROP INDEX outbox_events_due;
DROP INDEX outbox_keys_ready;

-- Whether the worker that last started it gave it a start.
ALTER TABLE outbox_subscribers ADD COLUMN has_start INTEGER NOT NULL DEFAULT 0;
-- The id of the row that has the error with which a handler has paused it.
ALTER TABLE outbox_subscribers ADD COLUMN pause_reason TEXT;
-- Whether the worker that last started it has only sets and adds handlers for it.
ALTER TABLE outbox_subscribers ADD COLUMN can_rebuild INTEGER;
-- 1 while a rebuild holds it, and 2 once that has reset it.
ALTER TABLE outbox_subscribers ADD COLUMN rebuild INTEGER NOT NULL DEFAULT 0;

-- Whether the worker that last started the subscriber does not handle the tag.
ALTER TABLE outbox_subscriptions ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;

-- Counts the changes to the subscribers, so that one which was planned on an older state fails.
ALTER TABLE outbox_settings ADD COLUMN registry_version INTEGER NOT NULL DEFAULT 0;
-- The patterns of the tags that are never cleaned, as a JSON array.
ALTER TABLE outbox_settings ADD COLUMN keep TEXT NOT NULL DEFAULT '[]';
-- Inside a transaction, the last rowid before a handler whose appends are not kept.
ALTER TABLE outbox_settings ADD COLUMN last_kept_row INTEGER;
-- Inside a transaction, 1 while a handler runs for an event that a rebuild delivers again.
ALTER TABLE outbox_settings ADD COLUMN spares_timers INTEGER NOT NULL DEFAULT 0;

-- A subscriber keeps its receipts and idempotency keys under first_name. While moving is set,
-- some of its rows still have the former name.
CREATE TABLE outbox_renames (
  former TEXT PRIMARY KEY NOT NULL,
  name TEXT NOT NULL,
  first_name TEXT NOT NULL,
  moving INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER outbox_subscriptions_renamed BEFORE INSERT ON outbox_subscriptions
WHEN EXISTS (SELECT 1 FROM outbox_renames WHERE former = NEW.subscriber)
BEGIN
  SELECT RAISE(ABORT, 'the subscriber was renamed, so use its present name');
END;

-- The subscriptions that are still to get their history. The copies are due at due_at, and none
-- is made of an event from up to forgotten_until.
CREATE TABLE outbox_catch_ups (
  subscriber TEXT NOT NULL,
  tag TEXT NOT NULL,
  due_at INTEGER NOT NULL,
  forgotten_until INTEGER,
  PRIMARY KEY (subscriber, tag)
) WITHOUT ROWID;

-- The deliveries that were given up, which a replay leaves out.
CREATE TABLE outbox_discards (
  event_id TEXT NOT NULL,
  subscriber TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (event_id, subscriber)
);

CREATE TRIGGER outbox_events_given_up AFTER DELETE ON outbox_events
WHEN OLD.processed_at IS NULL AND OLD.subscriber IS NOT NULL
BEGIN
  INSERT INTO outbox_discards (event_id, subscriber, created_at)
  VALUES (coalesce(OLD.origin_id, OLD.id), OLD.subscriber,
          max(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER), coalesce(OLD.failed_at, 0)))
  ON CONFLICT (event_id, subscriber) DO UPDATE SET created_at = excluded.created_at;
END;

-- Refuses a new row that would never be delivered, or that would pass for another event. An ORM
-- that fills in every column makes such rows. The rows of a dump pass. To correct the row instead
-- would double the time that it takes to prepare an INSERT.
--
-- The wrong units are those of a time from 2001 to 2255. Stored rows may have one, and so may their copies.
CREATE TRIGGER outbox_events_inserted BEFORE INSERT ON outbox_events
BEGIN
  SELECT RAISE(ABORT, 'available_at must be in epoch milliseconds, and this one is out of range')
  WHERE NEW.available_at < -9223372036854775807;
  SELECT RAISE(ABORT, 'leave processed_at, origin_id, lane, position, suspect and lease_ms out of the INSERT, as Onceward sets them')
  WHERE NEW.subscriber IS NULL AND (
    NEW.lane NOT IN ('', '*') OR NEW.suspect <> 0 OR NEW.processed_at NOT BETWEEN 1 AND 9e18
    OR NEW.lease_ms > 31536000000 OR NEW.origin_id IS NOT NULL OR NEW.position IS NOT NULL);
  SELECT RAISE(ABORT, 'available_at must be in epoch milliseconds, and this one is in microseconds or nanoseconds: divide it')
  WHERE NEW.subscriber IS NULL
    AND (NEW.available_at BETWEEN 1e15 AND 9e15 - 1 OR NEW.available_at BETWEEN 1e18 AND 8.999e18);
  SELECT RAISE(ABORT, 'available_at must be in epoch milliseconds, and this one is in seconds: multiply it by 1000')
  WHERE NEW.subscriber IS NULL AND NEW.available_at BETWEEN 1e9 AND 9e9;
  SELECT RAISE(ABORT, 'group_key must be NULL, or text of 1 to 255 bytes')
  WHERE NEW.group_key IS NOT NULL
    AND (typeof(NEW.group_key) = 'blob' OR length(CAST(NEW.group_key AS BLOB)) NOT BETWEEN 1 AND 255);
END;

CREATE TRIGGER outbox_events_regrouped BEFORE UPDATE OF group_key ON outbox_events
WHEN typeof(NEW.group_key) = 'blob' OR length(CAST(NEW.group_key AS BLOB)) NOT BETWEEN 1 AND 255
BEGIN
  SELECT RAISE(ABORT, 'group_key must be NULL, or text of 1 to 255 bytes');
END;

-- A key is also woken when a row of it is finished by hand. A settled row had a lease.
DROP TRIGGER outbox_events_revived;
CREATE TRIGGER outbox_events_revived
AFTER UPDATE OF failed_at, processed_at, available_at ON outbox_events
WHEN NEW.position IS NOT NULL AND (
  (OLD.failed_at IS NOT NULL AND (NEW.failed_at IS NULL OR NEW.processed_at IS NOT NULL))
  OR (OLD.processed_at IS NOT NULL AND NEW.processed_at IS NULL)
  OR (OLD.claimed_until IS NULL AND OLD.processed_at IS NULL AND NEW.processed_at IS NOT NULL)
  OR NEW.available_at < OLD.available_at)
BEGIN
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) VALUES (NEW.lane, NEW.ordering_key, 0)
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0;
END;

-- A row that was parked, or set aside, for its tag comes back when someone corrects that by hand.
CREATE TRIGGER outbox_events_retagged AFTER UPDATE OF event_tag ON outbox_events
BEGIN
  UPDATE outbox_events SET lane = coalesce(subscriber, '')
  WHERE rowid = NEW.rowid AND ordering_key IS NULL AND lane >= '*' AND lane < '+';
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL
  WHERE lane = NEW.lane AND ordering_key = NEW.ordering_key AND parked_in IS NOT NULL;
END;

-- A row whose ordering key is changed by hand takes its position along to the new line. One that
-- gains or loses a key is routed again.
CREATE TRIGGER outbox_events_rekeyed AFTER UPDATE OF ordering_key ON outbox_events
WHEN NEW.ordering_key IS NOT OLD.ordering_key AND NEW.processed_at IS NULL
BEGIN
  UPDATE outbox_events SET lane = '', position = NULL, first_position = NULL, suspect = 0
  WHERE rowid = NEW.rowid AND (ordering_key IS NULL OR position IS NULL);
  INSERT INTO outbox_keys (lane, ordering_key, ready_at)
  SELECT NEW.lane, NEW.ordering_key, 0 WHERE NEW.ordering_key IS NOT NULL AND NEW.position IS NOT NULL
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0;
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
END;

-- Each running relay says here that it is alive, and in JSON what it handles.
CREATE TABLE outbox_workers (
  id TEXT PRIMARY KEY NOT NULL,
  alive_until INTEGER NOT NULL,
  about TEXT NOT NULL
);

-- A subscriber's gates. The scope is '' for all of its events, '*' for each group, and ':' and a name
-- for one group. The JSON in about is the whole gate. Claims read the other columns, which follow from it.
CREATE TABLE outbox_limits (
  subscriber TEXT NOT NULL,
  scope TEXT NOT NULL,
  max_running INTEGER,
  held_until INTEGER,
  ramp INTEGER,
  rate_events INTEGER,
  rate_window_ms INTEGER,
  rate_slack_ms INTEGER,
  rate_step_ms INTEGER,
  about TEXT NOT NULL,
  PRIMARY KEY (subscriber, scope)
) WITHOUT ROWID;

-- The rows that were leased under a limit on handlers. A permit counts for as long as its lease lives.
CREATE TABLE outbox_permits (
  subscriber TEXT NOT NULL,
  row_id TEXT NOT NULL,
  fence INTEGER NOT NULL,
  group_key TEXT NOT NULL,
  in_batch INTEGER NOT NULL,
  PRIMARY KEY (subscriber, row_id)
) WITHOUT ROWID;

-- How many events were leased under a rate in one step of time, and when they had started at the latest.
CREATE TABLE outbox_starts (
  subscriber TEXT NOT NULL,
  scope TEXT NOT NULL,
  step_ends INTEGER NOT NULL,
  started_by INTEGER NOT NULL,
  events INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (subscriber, scope, step_ends)
) WITHOUT ROWID;
CREATE INDEX outbox_starts_expiry ON outbox_starts (expires_at);

-- The group that last had a turn at a subscriber's gates, in any worker.
CREATE TABLE outbox_turns (subscriber TEXT PRIMARY KEY NOT NULL, group_key TEXT NOT NULL) WITHOUT ROWID;

-- The checks refuse all that would keep a timer from firing, or outbox_events from taking its row.
CREATE TABLE outbox_timers (
  name TEXT PRIMARY KEY NOT NULL,
  due_at INTEGER NOT NULL,
  -- When it was first set.
  created_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)),
  -- Of its event, if the library has set it.
  id TEXT,
  event_tag TEXT NOT NULL,
  ordering_key TEXT,
  group_key TEXT,
  headers TEXT,
  payload TEXT NOT NULL,
  CONSTRAINT name_is_text_of_1_to_255_bytes CHECK (
    typeof(name) <> 'blob' AND length(CAST(name AS BLOB)) BETWEEN 1 AND 255),
  CONSTRAINT due_at_is_epoch_milliseconds CHECK (
    typeof(due_at) IN ('integer', 'real') AND due_at BETWEEN -9e18 AND 9223372036854775807),
  CONSTRAINT due_at_is_epoch_milliseconds_not_seconds CHECK (due_at NOT BETWEEN 1e9 AND 9e9),
  CONSTRAINT due_at_is_epoch_milliseconds_not_micro_or_nanoseconds CHECK (
    due_at NOT BETWEEN 1e15 AND 9e15 - 1 AND due_at NOT BETWEEN 1e18 AND 8.999e18),
  CONSTRAINT created_at_is_epoch_milliseconds CHECK (typeof(created_at) IN ('integer', 'real')),
  CONSTRAINT id_is_a_lower_case_uuid CHECK (id IS NULL OR (
    typeof(id) = 'text' AND length(CAST(id AS BLOB)) = 36 AND id GLOB
    '????????-????-????-????-????????????' AND length(replace(id, '-', '')) = 32
    AND id NOT GLOB '*[^0-9a-f-]*')),
  CONSTRAINT ordering_key_is_text_of_1_to_255_bytes CHECK (
    typeof(ordering_key) <> 'blob' AND length(CAST(ordering_key AS BLOB)) BETWEEN 1 AND 255),
  CONSTRAINT group_key_is_text_of_1_to_255_bytes CHECK (
    typeof(group_key) <> 'blob' AND length(CAST(group_key AS BLOB)) BETWEEN 1 AND 255)
);
CREATE INDEX outbox_timers_due ON outbox_timers (due_at, name);

-- Inside a transaction, the timers that are firing. They leave outbox_timers before their events are
-- appended, as a trigger of the application's may then set them again.
CREATE TABLE outbox_firing (
  name TEXT, id TEXT, event_tag TEXT, ordering_key TEXT, group_key TEXT, headers TEXT, payload TEXT
);

-- A time with a fraction is rounded up, so that a reader can go on from a timer that it has seen.
CREATE TRIGGER outbox_timers_set_with_fraction AFTER INSERT ON outbox_timers
WHEN typeof(NEW.due_at) = 'real'
BEGIN
  UPDATE outbox_timers SET due_at = CAST(due_at AS INTEGER) + 1 WHERE rowid = NEW.rowid;
END;

CREATE TRIGGER outbox_timers_replaced_with_fraction AFTER UPDATE OF due_at ON outbox_timers
WHEN typeof(NEW.due_at) = 'real'
BEGIN
  UPDATE outbox_timers SET due_at = CAST(due_at AS INTEGER) + 1 WHERE rowid = NEW.rowid;
END;

CREATE TRIGGER outbox_timers_set_in_rebuild BEFORE INSERT ON outbox_timers
WHEN (SELECT spares_timers FROM outbox_settings)
BEGIN
  SELECT RAISE(IGNORE);
END;

CREATE TRIGGER outbox_timers_replaced_in_rebuild BEFORE UPDATE ON outbox_timers
WHEN (SELECT spares_timers FROM outbox_settings)
BEGIN
  SELECT RAISE(IGNORE);
END;

CREATE TRIGGER outbox_timers_cancelled_in_rebuild BEFORE DELETE ON outbox_timers
WHEN (SELECT spares_timers FROM outbox_settings)
BEGIN
  SELECT RAISE(IGNORE);
END;
