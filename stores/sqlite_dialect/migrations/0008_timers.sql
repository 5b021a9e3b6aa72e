INSERT INTO outbox_migrations (version, name, breaking) VALUES (8, 'timers', 1);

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

-- Inside a transaction, 1 while a handler runs for an event that a rebuild delivers again.
ALTER TABLE outbox_settings ADD COLUMN spares_timers INTEGER NOT NULL DEFAULT 0;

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

-- The reason for a pause or a hold is now the id of the row that has the error, which goes with its event.
UPDATE outbox_subscribers
SET pause_reason = coalesce((SELECT id FROM outbox_events WHERE subscriber = name AND last_error = pause_reason), '')
WHERE pause_reason IS NOT NULL;
UPDATE outbox_limits SET about = json_remove(about, '$.hold_reason') WHERE json_valid(about);

-- The event that tells of a dead letter now has the ordering key of that.
UPDATE outbox_events
SET headers = json_set(coalesce(headers, '{}'), '$."onceward-failure"', '' || json_object('key', dead_key))
FROM (SELECT DISTINCT coalesce(origin_id, id) AS dead_id, ordering_key AS dead_key FROM outbox_events
      WHERE ordering_key IS NOT NULL AND last_error IS NOT NULL)
WHERE event_tag = 'onceward.dead_letter' AND substr(payload, 14, 36) = dead_id AND json_valid(coalesce(headers, '{}'))
  AND EXISTS (SELECT 1 FROM outbox_subscriptions WHERE tag = 'onceward.dead_letter');
