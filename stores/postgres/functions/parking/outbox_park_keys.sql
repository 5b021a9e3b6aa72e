-- Parks the keys that wait for a tag which a demand does not handle, among `seen` and the first
-- 5,000 ready ones of those groups.
CREATE OR REPLACE FUNCTION outbox_park_keys(terms outbox_terms, want outbox_want, seen text[], groups text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  candidates CONSTANT tid[] := ARRAY(
    SELECT tid FROM unnest(groups) AS name, LATERAL (
      SELECT ctid AS tid FROM outbox_keys
      WHERE lane = want.subscriber AND NOT suspect AND group_key = name AND ready_at <= terms.now_ms
      ORDER BY ready_at LIMIT 5000 / cardinality(groups)) AS ready
    UNION ALL
    SELECT (SELECT ctid FROM outbox_keys WHERE lane = want.subscriber AND ordering_key = key) FROM unnest(seen) AS key);
  locked CONSTANT tid[] := ARRAY(
    SELECT ctid FROM outbox_keys k WHERE ctid = ANY (candidates) AND outbox_awaited_tag(want, k) IS NOT NULL
    FOR UPDATE SKIP LOCKED);
BEGIN
  -- A statement of its own, so that it sees all that the keys' last holders committed.
  WITH waiting AS MATERIALIZED (
    SELECT ctid AS tid, outbox_awaited_tag(want, k) AS tag FROM outbox_keys k WHERE ctid = ANY (locked))
  UPDATE outbox_keys SET ready_at = NULL, parked_in = outbox_parked_lane(lane, tag)
  FROM waiting WHERE ctid = tid AND tag IS NOT NULL;
END $$;
