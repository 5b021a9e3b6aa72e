INSERT INTO outbox_migrations (version, name) VALUES (4, 'settle');

-- Marks rows processed, or unless `process` only locks them. Returns the ids whose fence is stale.
-- A ctid is the quickest way to a row, but any outside UPDATE moves the row; then the id finds it.
CREATE FUNCTION outbox_finish(manual_ms bigint, process boolean, tids tid[], ids uuid[], fences bigint[])
RETURNS uuid[] LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
DECLARE
  processed_ms CONSTANT bigint := CASE WHEN process THEN outbox_time(manual_ms) END;
  done uuid[];
BEGIN
  -- Reading a row through an index frees the dead versions on its page, and going by ctid does not.
  -- Without that room the settled rows would move to new pages. A page has about eight small rows.
  PERFORM FROM outbox_events
  WHERE id = ANY (ARRAY(SELECT ids[n] FROM generate_series(8, cardinality(ids), 8) AS n));

  WITH by_ctid AS (
    UPDATE outbox_events
    SET processed_at = processed_ms, claimed_until = CASE WHEN NOT process THEN claimed_until END
    -- The CASE keeps the planner from joining, or going by the id.
    WHERE ctid = ANY (tids) AND CASE WHEN (id, fence) IN (SELECT unnest(ids), unnest(fences))
                                     THEN claimed_until IS NOT NULL END
    RETURNING id)
  SELECT array_agg(id) INTO done FROM by_ctid;
  IF cardinality(done) = cardinality(ids) THEN
    RETURN '{}';
  END IF;

  WITH by_id AS (
    UPDATE outbox_events e
    SET processed_at = processed_ms, claimed_until = CASE WHEN NOT process THEN e.claimed_until END
    FROM unnest(ids, fences) AS r (id, fence)
    WHERE e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL
    RETURNING e.id)
  SELECT done || array_agg(id) INTO done FROM by_id;
  RETURN ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(done));
END $$;

-- The last statement of a handler's transaction, which is sent together with COMMIT. It fails with
-- OW001 if the fence is stale. The setting is gone if the handler has ended the transaction.
CREATE PROCEDURE outbox_finish_one(manual_ms bigint, row_id uuid, row_fence bigint) LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
  IF current_setting('onceward.effect', true) IS DISTINCT FROM 'on' THEN
    RAISE no_active_sql_transaction;
  END IF;
  UPDATE outbox_events SET processed_at = outbox_time(manual_ms), claimed_until = NULL
  WHERE id = row_id AND fence = row_fence AND claimed_until IS NOT NULL;
  IF NOT FOUND THEN
    RAISE 'another claim has taken the row % over', row_id USING ERRCODE = 'OW001';
  END IF;
END $$;

-- Ends the leases of rows that were not processed. A row that had its attempt keeps its fence, by
-- which a drain knows not to give it another.
CREATE FUNCTION outbox_end_leases(
  now_ms bigint, ids uuid[], fences bigint[], actions text[], delays_ms bigint[], errors text[],
  suspects boolean[], refunds integer[], put_off_counts smallint[]) RETURNS void
LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
BEGIN
  UPDATE outbox_events e SET
    claimed_until = NULL,
    fence = CASE WHEN r.action NOT IN ('release', 'recover') THEN e.fence END,
    attempts = greatest(e.attempts - r.refund, 0),
    available_at = CASE WHEN r.action IN ('retry', 'snooze') THEN now_ms + r.delay_ms ELSE e.available_at END,
    failed_at = CASE WHEN r.action = 'dead' THEN now_ms END,
    lane = coalesce(e.subscriber, CASE WHEN r.action = 'dead' THEN '' ELSE e.lane END),
    suspect = r.suspect,
    expiries = CASE r.action WHEN 'recover' THEN e.expiries + 1 WHEN 'release' THEN e.expiries ELSE 0 END,
    put_offs = r.put_offs,
    last_error = coalesce(r.error, e.last_error),
    failures = CASE WHEN r.action IN ('snooze', 'release') THEN e.failures ELSE
      CASE WHEN jsonb_typeof(e.failures) IS DISTINCT FROM 'array' THEN '[]'
           WHEN jsonb_array_length(e.failures) >= 20 THEN e.failures - 0
           ELSE e.failures END
      || jsonb_build_object('at', now_ms, 'attempt', e.attempts, 'error', r.error) END
  FROM unnest(ids, fences, actions, delays_ms, errors, suspects, refunds, put_off_counts)
    AS r (id, fence, action, delay_ms, error, suspect, refund, put_offs)
  WHERE e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL;
END $$;
