-- How long a settle of the rows `tids` may wait for a lock.
--
-- Someone's open transaction may hold one of them, and other settles are waiting, so that is short.
-- But a claim that meets a row just as another leases it keeps it locked until it ends. That is
-- ordinary, and is waited for. The claim that leased a row leaves its own id in `xmax`.
CREATE OR REPLACE FUNCTION outbox_settle_timeout(tids tid[]) RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off AS $$
DECLARE
  lockers CONSTANT xid[] := ARRAY(
    SELECT xmax FROM outbox_events WHERE ctid = ANY (tids) AND NOT (xmax = xmin OR xmax = '0'));
BEGIN
  RETURN CASE WHEN cardinality(lockers) > 0 AND lockers && outbox_running_claims() THEN '2s' ELSE '50ms' END;
END $$;
