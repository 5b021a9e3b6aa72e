-- Makes this the only claim that counts and leases for the subscriber, until it ends. False if another
-- claim takes too long, as its other demands must not wait for that.
--
-- A claim ends only once its rows are sent. If it is still sending after `terms.wait_timeout_ms`, its
-- worker is frozen, as it would otherwise have given up. This ends that session.
CREATE OR REPLACE FUNCTION outbox_lock_gate(terms outbox_terms, name text) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
  key CONSTANT bigint := hashtextextended(name, 'outbox_limits'::regclass::oid::bigint);
  frozen integer;
BEGIN
  PERFORM pg_advisory_xact_lock(key);
  RETURN true;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  SELECT pid INTO frozen FROM pg_locks JOIN pg_stat_activity USING (pid)
  WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = key
    AND datname = current_database() AND usename = current_user AND wait_event = 'ClientWrite'
    AND xact_start < clock_timestamp() - terms.wait_timeout_ms * interval '1ms';
  IF FOUND THEN
    PERFORM pg_terminate_backend(frozen);
  END IF;
  RETURN false;
END $$;
