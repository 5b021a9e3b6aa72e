-- Refuses a new row that would never be delivered, or that would pass for another event. An ORM
-- that fills in every column makes such rows. The rows of a dump pass.
-- It also deletes what a handler appends for an event that a rebuild delivers again.
--
-- PostgreSQL reads a trigger's condition anew for each statement. So that is kept short, and only
-- picks the rows that are worth this call.
CREATE OR REPLACE FUNCTION outbox_check_new_row() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  unit CONSTANT text := CASE
    WHEN NEW.available_at BETWEEN 1000000000 AND 9000000000 THEN 'seconds: multiply it by 1000'
    WHEN NEW.available_at BETWEEN 1000000000000000 AND 8999999999999999
      OR NEW.available_at BETWEEN 1000000000000000000 AND 8999000000000000000
    THEN 'microseconds or nanoseconds: divide it' END;
  handlers_role CONSTANT text := current_setting('role');
BEGIN
  IF current_setting('onceward.drops_appends', true) = 'on' THEN
    -- The handler may have taken a role that can only insert.
    IF NOT (has_table_privilege(TG_RELID, 'DELETE') AND has_table_privilege(TG_RELID, 'SELECT')) THEN
      PERFORM set_config('role', current_setting('onceward.own_role'), true);
    END IF;
    EXECUTE format('DELETE FROM %s WHERE id = %L', TG_RELID::regclass, NEW.id);
    IF current_setting('role') <> handlers_role THEN PERFORM set_config('role', handlers_role, true); END IF;
    RETURN NULL;
  END IF;
  IF unit IS NOT NULL THEN
    RAISE check_violation USING MESSAGE = 'available_at must be in epoch milliseconds, and this one is in ' || unit;
  END IF;
  IF NEW.lane NOT IN ('', '*') OR NEW.suspect OR NEW.processed_at < 1 OR NEW.lease_ms > 31536000000
     OR NEW.origin_id IS NOT NULL OR NEW.position IS NOT NULL OR (NEW.seq < 1 AND NEW.ordering_key IS NOT NULL) THEN
    RAISE check_violation USING MESSAGE = 'leave processed_at, origin_id, lane, position, seq, suspect and lease_ms '
      || 'out of the INSERT, as Onceward sets them';
  END IF;
  RETURN NULL;
END $$;
