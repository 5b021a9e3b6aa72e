-- The last `seq` that was given out. It runs with its owner's rights, so a worker needs none on the
-- sequence.
--
-- Workers ask many times a second. The quick way gives NULL until the sequence is next used, if it is
-- new or was restarted.
CREATE OR REPLACE FUNCTION outbox_last_seq(OUT seq bigint) LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
  name CONSTANT text := pg_get_serial_sequence('outbox_events', 'seq');
BEGIN
  seq := pg_sequence_last_value(name::regclass);
  IF seq IS NULL THEN
    EXECUTE 'SELECT last_value - (NOT is_called)::integer FROM ' || name INTO seq;
  END IF;
END $$;
