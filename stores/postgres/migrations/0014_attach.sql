INSERT INTO outbox_migrations (version, name) VALUES (14, 'attach');

-- The last statement of a transaction in another program, which may send it together with COMMIT. So it
-- must fail to stop that: if a fence is stale, or if the row `follows` is not processed.
--
-- The handler's settings have just been reset. The limit is set again for a client that freezes before it commits.
CREATE OR REPLACE FUNCTION outbox_end_effect(
  manual_ms bigint, process boolean, tids tid[], ids uuid[], fences bigint[], follows uuid, limit_ms integer)
RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
  holds boolean;
  -- An assignment costs far less than PERFORM.
  unused CONSTANT text := pg_advisory_unlock_all()::text || set_config('statement_timeout', limit_ms::text, true)
    || set_config('idle_in_transaction_session_timeout', limit_ms::text, true);
BEGIN
  IF process AND cardinality(ids) = 1 THEN
    UPDATE outbox_events SET processed_at = outbox_time(manual_ms), claimed_until = NULL
    WHERE id = ids[1] AND fence = fences[1] AND claimed_until IS NOT NULL;
    holds := FOUND;
  ELSE
    holds := outbox_finish(manual_ms, process, tids, ids, fences) = '{}';
  END IF;
  IF holds AND follows IS NOT NULL THEN
    holds := NOT EXISTS (SELECT FROM outbox_events WHERE id = follows AND processed_at IS NULL);
  END IF;
  IF NOT holds THEN
    RAISE 'the event is not leased to this handler, or it is not its turn' USING ERRCODE = 'OW001';
  END IF;
END $$;

-- For each of the rows, in order: 'leased' or 'processed' if it is that under its fence, and else NULL.
CREATE OR REPLACE FUNCTION outbox_fates(ids uuid[], fences bigint[]) RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT (SELECT CASE WHEN e.claimed_until IS NOT NULL THEN 'leased' WHEN e.processed_at IS NOT NULL THEN 'processed' END
          FROM outbox_events e WHERE e.id = r.id AND e.fence = r.fence)
  FROM unnest(ids, fences) WITH ORDINALITY AS r (id, fence, n) ORDER BY n;
END $$;
