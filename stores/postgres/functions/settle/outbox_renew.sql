-- Makes leases last for `lengths_ms` from now. Returns the places in the arrays of the rows that have
-- another fence, or are gone.
--
-- It leaves out a row that is locked, as all the others would wait too, and returns its place negated.
CREATE OR REPLACE FUNCTION outbox_renew(now_ms bigint, ids uuid[], fences bigint[], lengths_ms bigint[])
RETURNS bigint[] LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
DECLARE
  renewed uuid[];
BEGIN
  WITH held AS MATERIALIZED (
    SELECT e.id, r.length_ms FROM unnest(ids, fences, lengths_ms) AS r (id, fence, length_ms)
    JOIN outbox_events e ON e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL
    FOR UPDATE OF e SKIP LOCKED),
  changed AS (
    UPDATE outbox_events e SET claimed_until = now_ms + held.length_ms, lease_ms = held.length_ms
    FROM held WHERE e.id = held.id)
  SELECT array_agg(id) INTO renewed FROM held;
  RETURN ARRAY(
    SELECT CASE WHEN e.id IS NULL THEN place ELSE -place END
    FROM unnest(ids, fences) WITH ORDINALITY AS r (id, fence, place)
    LEFT JOIN outbox_events e ON e.id = r.id AND e.fence = r.fence
    WHERE e.id IS NULL OR (e.claimed_until IS NOT NULL AND e.id NOT IN (SELECT unnest(renewed))));
END $$;
