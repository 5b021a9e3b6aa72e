-- Whether a claim may take a row: it has no live lease, and its fence is outside the range that the
-- claim skips.
CREATE OR REPLACE FUNCTION outbox_is_free(claimed_until bigint, lease_ms bigint, fence bigint, terms outbox_terms)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT NOT outbox_has_lease(claimed_until, lease_ms, terms.now_ms)
     AND (fence IS NULL OR fence < terms.skip_first OR fence > terms.skip_last)
$$;
