-- Makes this the only claim that counts and leases for the subscriber, until it ends. False if another
-- claim takes too long, as its other demands must not wait for that.
CREATE OR REPLACE FUNCTION outbox_lock_gate(name text) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended(name, 'outbox_limits'::regclass::oid::bigint));
  RETURN true;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  RETURN false;
END $$;
