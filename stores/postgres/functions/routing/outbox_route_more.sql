-- Routes new keyed rows beside the claims, and says whether more are waiting. The settings are those of
-- `outbox_claim`.
CREATE OR REPLACE FUNCTION outbox_route_more(payload_bytes bigint) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_sort = off SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
  RETURN (outbox_route_keyed(payload_bytes, false, '{}')).has_more IS TRUE;
END $$;
