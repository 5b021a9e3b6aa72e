INSERT INTO outbox_migrations (version, name) VALUES (13, 'watch');

-- The functions are explained in ../functions/.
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

CREATE OR REPLACE FUNCTION outbox_first_timer() RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
  LOCK TABLE outbox_timers IN ACCESS SHARE MODE NOWAIT;
  RETURN coalesce((SELECT due_at || ' ' || xmin FROM outbox_timers ORDER BY due_at, name LIMIT 1), '');
EXCEPTION WHEN lock_not_available THEN
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION outbox_await_commit(seen text, step interval, longest interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  name text;
  bound interval;
  slept text;
BEGIN
  FOREACH name IN ARRAY '{statement_timeout, transaction_timeout, log_min_duration_statement}'::text[] LOOP
    bound := current_setting(name, true);
    IF bound > '0' THEN
      longest := least(longest, bound / 2);
    END IF;
  END LOOP;
  IF longest < 2 * step THEN
    RETURN NULL;
  END IF;
  WHILE longest >= step LOOP
    slept := pg_sleep(date_part('epoch', step));
    IF pg_current_snapshot()::text <> seen THEN
      RETURN true;
    END IF;
    longest := longest - step;
  END LOOP;
  RETURN false;
END $$;
