-- The other open transactions that may have appended a row. An INSERT locks the table before it draws
-- a `seq`. A transaction loses its name when it is prepared, so all of those go by one.
CREATE OR REPLACE FUNCTION outbox_appenders() RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    SELECT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END FROM pg_locks
    WHERE relation = 'outbox_events'::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()));
END $$;
