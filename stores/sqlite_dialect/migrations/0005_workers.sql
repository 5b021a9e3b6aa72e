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

-- An ORM may fill in every column, mostly with zeros. This undoes what would hide a new row from
-- the claims, or give it another event's id. The rows of a dump keep their state.
CREATE TRIGGER outbox_events_filled_in AFTER INSERT ON outbox_events
WHEN NEW.subscriber IS NULL AND NEW.lane <> '*' AND (
  NEW.lane <> '' OR NEW.suspect <> 0 OR NEW.attempts <> 0 OR NEW.expiries <> 0 OR NEW.put_offs <> 0
  OR NEW.available_at < -9e18
  OR coalesce(NEW.processed_at, NEW.failed_at, NEW.origin_id, NEW.position, NEW.first_position,
              NEW.claimed_until, NEW.failures) IS NOT NULL)
BEGIN
  UPDATE outbox_events SET
    processed_at = iif(processed_at BETWEEN 1 AND 9e18, processed_at, NULL),
    failed_at = iif(failed_at BETWEEN 1 AND 9e18, failed_at, NULL),
    claimed_until = iif(claimed_until BETWEEN 1 AND 9e18, claimed_until, NULL),
    first_position = iif(failed_at BETWEEN 1 AND 9e18, first_position, NULL),
    failures = iif(failed_at BETWEEN 1 AND 9e18, failures, NULL),
    attempts = iif(attempts BETWEEN 0 AND 1e9, attempts, 0),
    available_at = iif(available_at < -9e18, 0, available_at),
    lane = '', suspect = 0, expiries = 0, put_offs = 0, origin_id = NULL, position = NULL, lease_ms = NULL
  WHERE rowid = NEW.rowid;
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
