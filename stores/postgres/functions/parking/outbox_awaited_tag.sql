-- The tag that a key can be parked for: that of its first row, if the demand does not handle it.
-- Otherwise NULL. A row with a lease may yet be settled, which would wake no key, so its key stays.
CREATE OR REPLACE FUNCTION outbox_awaited_tag(want outbox_want, line outbox_keys)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT CASE WHEN claimed_until IS NULL AND failed_at IS NULL AND NOT suspect
                     AND NOT outbox_handles(want, event_tag) THEN event_tag END
    FROM outbox_events
    WHERE lane = line.lane AND ordering_key = line.ordering_key AND position >= line.head AND processed_at IS NULL
    ORDER BY position LIMIT 1);
END $$;
