-- Whether a row's lease is live.
--
-- It is so until `claimed_until`. But if that lies more than twice the lease's length ahead, the
-- clock has been set back, and the lease counts as ended. A lease that was written without
-- `lease_ms` is taken to be two minutes long.
CREATE OR REPLACE FUNCTION outbox_has_lease(claimed_until bigint, lease_ms bigint, now_ms bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT claimed_until IS NOT NULL AND claimed_until > now_ms
     AND claimed_until <= now_ms + 2 * coalesce(lease_ms, 120000)
$$;
