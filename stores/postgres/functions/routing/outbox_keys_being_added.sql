-- Those ordering keys of the new rows `tids` that an open transaction is adding to `outbox_keys`, as
-- one does that makes a processed row pending again. Only an attempt to add such a key can tell.
CREATE OR REPLACE FUNCTION outbox_keys_being_added(tids tid[]) RETURNS text[]
LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
DECLARE
  line record;
  keys text[] := '{}';
BEGIN
  FOR line IN
    SELECT DISTINCT target, e.ordering_key AS key
    FROM outbox_events e,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target
    WHERE e.ctid = ANY (tids)
      AND NOT EXISTS (SELECT FROM outbox_keys k WHERE k.lane = target AND k.ordering_key = e.ordering_key)
  LOOP
    BEGIN
      INSERT INTO outbox_keys (lane, ordering_key, ready_at, head) VALUES (line.target, line.key, 0, 0)
      ON CONFLICT DO NOTHING;
      RAISE 'this undoes the attempt';
    EXCEPTION
      WHEN lock_not_available THEN keys := keys || line.key;
      WHEN raise_exception THEN NULL;
    END;
  END LOOP;
  RETURN keys;
END $$;
