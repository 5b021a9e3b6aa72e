INSERT INTO outbox_migrations (version, name, breaking) VALUES (4, 'claims', 1);

-- A key is parked, with no ready_at, while its first row has a tag that a worker did not handle.
-- This is the lane that such a row would be parked in if it had no key.
ALTER TABLE outbox_keys ADD COLUMN parked_in TEXT;
CREATE INDEX outbox_keys_parked ON outbox_keys (parked_in) WHERE parked_in IS NOT NULL;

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
