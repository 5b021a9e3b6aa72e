-- A text that changes whenever another timer is the first to be due, or that one is set anew. It is
-- empty if there are no timers.
--
-- It is NULL while someone has locked the whole table. To wait would keep the worker's connection from
-- hearing of events.
CREATE OR REPLACE FUNCTION outbox_first_timer() RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
  LOCK TABLE outbox_timers IN ACCESS SHARE MODE NOWAIT;
  RETURN coalesce((SELECT due_at || ' ' || xmin FROM outbox_timers ORDER BY due_at, name LIMIT 1), '');
EXCEPTION WHEN lock_not_available THEN
  RETURN NULL;
END $$;
