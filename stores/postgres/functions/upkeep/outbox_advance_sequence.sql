-- Moves a sequence that is behind past all rows. The keyed rows that are not routed yet may have
-- got their `seq` from it or from the old one, so they are numbered anew, by their `created_at`.
CREATE OR REPLACE FUNCTION outbox_advance_sequence() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
  highest bigint;
  renumbered bigint;
BEGIN
  IF NOT outbox_sequence_is_behind() THEN
    RETURN;
  END IF;
  SELECT max(seq) INTO highest FROM outbox_events WHERE seq < 4611686018427387904;
  -- No row may get a number meanwhile.
  LOCK TABLE outbox_events IN SHARE ROW EXCLUSIVE MODE;
  highest := greatest(highest, outbox_last_seq());
  UPDATE outbox_events e SET seq = highest + unrouted.place
  FROM (SELECT id, row_number() OVER (ORDER BY created_at, seq) AS place FROM outbox_events
        WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
          AND origin_id IS NULL) AS unrouted
  WHERE e.id = unrouted.id;
  GET DIAGNOSTICS renumbered = ROW_COUNT;
  PERFORM setval(pg_get_serial_sequence('outbox_events', 'seq'), highest + renumbered);
END $$;
