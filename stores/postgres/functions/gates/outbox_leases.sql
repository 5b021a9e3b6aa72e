-- What each group of a subscriber has in use, by the permits whose leases are live.
CREATE OR REPLACE FUNCTION outbox_leases(name text, now_ms bigint)
RETURNS TABLE (group_key text, handlers bigint, leased bigint, first_lease_ends bigint) LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT e.group_key, count(DISTINCT p.fence) FILTER (WHERE p.in_batch) + count(*) FILTER (WHERE NOT p.in_batch),
         count(*), min(e.claimed_until)
  FROM outbox_permits p, LATERAL (
    SELECT coalesce(r.group_key, '') AS group_key, claimed_until FROM outbox_events r
    WHERE id = ANY (p.row_ids) AND fence = p.fence
      AND claimed_until > now_ms AND claimed_until <= now_ms + 2 * lease_ms OFFSET 0) AS e
  WHERE p.subscriber = name GROUP BY e.group_key;
END $$;
