INSERT INTO outbox_migrations (version, name) VALUES (5, 'workers');

-- Each running relay says here that it is alive, and in JSON what it handles.
CREATE TABLE outbox_workers (
  id TEXT PRIMARY KEY NOT NULL,
  alive_until INTEGER NOT NULL,
  about TEXT NOT NULL
);

-- The error with which a handler has paused it.
ALTER TABLE outbox_subscribers ADD COLUMN pause_reason TEXT;

-- Whether the worker that last started the subscriber does not handle the tag.
ALTER TABLE outbox_subscriptions ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;

-- Refuses a new row that would never be delivered, or that would pass for another event. An ORM
-- that fills in every column makes such rows. The rows of a dump pass. To correct the row instead
-- would double the time that it takes to prepare an INSERT.
CREATE TRIGGER outbox_events_filled_in BEFORE INSERT ON outbox_events
WHEN NEW.subscriber IS NULL AND (
  NEW.lane NOT IN ('', '*') OR NEW.suspect <> 0 OR NEW.processed_at NOT BETWEEN 1 AND 9e18
  OR NEW.lease_ms > 31536000000 OR NEW.origin_id IS NOT NULL OR NEW.position IS NOT NULL)
BEGIN
  SELECT RAISE(ABORT, 'leave processed_at, origin_id, lane, position, suspect and lease_ms out of the INSERT, as Onceward sets them');
END;

CREATE TRIGGER outbox_events_due_before_all_time BEFORE INSERT ON outbox_events
WHEN NEW.available_at < -9223372036854775807
BEGIN
  SELECT RAISE(ABORT, 'available_at must be in epoch milliseconds, and this one is out of range');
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
