-- Whether a running claim has locked one of the rows `tids`. One that meets a row just as another leases
-- it keeps it locked until it ends. That is ordinary, so a settle waits for it.
--
-- The claim that leased a row leaves its own id in `xmax`.
CREATE OR REPLACE FUNCTION outbox_is_locked_by_claim(tids tid[]) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off AS $$
DECLARE
  lockers CONSTANT xid[] := ARRAY(
    SELECT xmax FROM outbox_events WHERE ctid = ANY (tids) AND NOT (xmax = xmin OR xmax = '0'));
BEGIN
  RETURN cardinality(lockers) > 0 AND lockers && outbox_running_claims();
END $$;
