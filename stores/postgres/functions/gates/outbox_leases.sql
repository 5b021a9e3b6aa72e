-- What each group of a subscriber has in use, by the permits whose leases are live.
CREATE OR REPLACE FUNCTION outbox_leases(name text, now_ms bigint)
RETURNS TABLE (group_key text, handlers bigint, leased bigint, first_lease_ends bigint) LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT p.group_key, count(DISTINCT p.fence) FILTER (WHERE p.in_batch) + count(*) FILTER (WHERE NOT p.in_batch),
         count(*), min(e.claimed_until)
  FROM outbox_permits p,
    LATERAL (SELECT claimed_until, lease_ms FROM outbox_events WHERE id = p.row_id AND fence = p.fence LIMIT 1) AS e
  WHERE p.subscriber = name AND e.claimed_until > now_ms AND e.claimed_until <= now_ms + 2 * e.lease_ms
  GROUP BY p.group_key;
END $$;
