-- Among a lane's first ready keys, deletes those that have no rows left, and gives the others the group
-- of their first row. A shut gate keeps `outbox_pick_runs` from doing so. Says whether it changed any.
CREATE OR REPLACE FUNCTION outbox_tidy_keys(terms outbox_terms, name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  first_ready CONSTANT tid[] := ARRAY(
    (SELECT ctid FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at <= terms.now_ms
     ORDER BY ready_at LIMIT 100)
    UNION ALL
    (SELECT ctid FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at <= terms.now_ms
     ORDER BY ready_at LIMIT 100));
  locked tid[];
BEGIN
  IF cardinality(first_ready) = 0 THEN
    RETURN false;
  END IF;
  locked := ARRAY(
    SELECT ctid FROM outbox_keys k
    WHERE ctid = ANY (first_ready) AND outbox_first_group(k.lane, k.ordering_key, k.head) IS DISTINCT FROM group_key
    FOR UPDATE SKIP LOCKED);
  -- A statement of its own, so that it sees all that the keys' last holders committed.
  WITH found_keys AS MATERIALIZED (
    SELECT ctid AS tid, outbox_first_group(lane, ordering_key, head) AS first_group FROM outbox_keys WHERE ctid = ANY (locked)),
  emptied AS (DELETE FROM outbox_keys USING found_keys WHERE ctid = tid AND first_group IS NULL)
  UPDATE outbox_keys SET group_key = first_group FROM found_keys WHERE ctid = tid AND first_group IS NOT NULL;
  RETURN cardinality(locked) > 0;
END $$;
