INSERT INTO outbox_migrations (version, name) VALUES (14, 'attach');

-- For each of the rows, in order: 'leased' or 'processed' if it is that under its fence, and else NULL.
CREATE OR REPLACE FUNCTION outbox_fates(ids uuid[], fences bigint[]) RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT (SELECT CASE WHEN e.claimed_until IS NOT NULL THEN 'leased' WHEN e.processed_at IS NOT NULL THEN 'processed' END
          FROM outbox_events e WHERE e.id = r.id AND e.fence = r.fence)
  FROM unnest(ids, fences) WITH ORDINALITY AS r (id, fence, n) ORDER BY n;
END $$;
