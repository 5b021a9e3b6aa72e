-- The last `seq` that was given out. It runs with its owner's rights, so a worker needs none on the
-- sequence.
CREATE OR REPLACE FUNCTION outbox_last_seq(OUT seq bigint) LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  EXECUTE 'SELECT last_value - (NOT is_called)::integer FROM ' || pg_get_serial_sequence('outbox_events', 'seq') INTO seq;
END $$;
