-- Looks every `step`, for at most `longest`, whether the server's snapshot is still `seen`. Says whether a
-- transaction has ended, so its own snapshot keeps nothing from being vacuumed for more than a step.
--
-- It stays well below the times at which a statement is cancelled or logged as slow. It gives NULL
-- if those leave too little.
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
    -- PERFORM would start a query.
    slept := pg_sleep(date_part('epoch', step));
    IF pg_current_snapshot()::text <> seen THEN
      RETURN true;
    END IF;
    longest := longest - step;
  END LOOP;
  RETURN false;
END $$;
