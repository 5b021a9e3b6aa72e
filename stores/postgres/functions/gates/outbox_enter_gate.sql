-- Locks a subscriber's gates, deletes what has ended, and fills in `taker.leases`. It cuts the demand's
-- room to what the gate for all of its events allows. `after` is its lane's cursor.
CREATE OR REPLACE FUNCTION outbox_enter_gate(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[])
LANGUAGE plpgsql AS $$
DECLARE
  counts boolean;
  paces boolean;
  admission record;
  oldest record;
BEGIN
  taker.leases := '{}';
  IF NOT outbox_lock_gate(terms, want.subscriber) THEN
    want.room := 0;
    taker.opens_at := terms.now_ms + 100;
    RETURN;
  END IF;
  -- The gate for all events stays, as it has the breaker's count.
  DELETE FROM outbox_limits WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_limits
    WHERE subscriber = want.subscriber AND scope <> '' AND held_until <= terms.now_ms
      AND num_nonnulls(max_running, rate_events, ramp) = 0 FOR UPDATE SKIP LOCKED));
  DELETE FROM outbox_starts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_starts WHERE expires_at <= terms.now_ms ORDER BY expires_at FOR UPDATE SKIP LOCKED));
  DELETE FROM outbox_permits p WHERE subscriber = want.subscriber
    AND (SELECT true FROM outbox_events WHERE id = ANY (p.row_ids) AND fence = p.fence AND claimed_until IS NOT NULL
         LIMIT 1) IS NULL;

  SELECT count(coalesce(max_running, ramp)) > 0, count(rate_events) > 0, count(ramp) > 0
  INTO counts, paces, taker.on_ramp FROM outbox_limits WHERE subscriber = want.subscriber;
  IF taker.is_new OR taker.on_ramp THEN
    taker.turn := coalesce((SELECT group_key FROM outbox_turns WHERE subscriber = want.subscriber), taker.turn);
  END IF;
  IF counts THEN
    WITH groups AS (SELECT ':' || group_key AS scope, handlers, leased, first_lease_ends
                    FROM outbox_leases(want.subscriber, terms.now_ms))
    SELECT jsonb_object_agg(scope, ARRAY[handlers, leased, first_lease_ends]) INTO taker.leases
    FROM (SELECT * FROM groups
          UNION ALL
          SELECT '', sum(handlers)::bigint, sum(leased)::bigint, min(first_lease_ends) FROM groups) AS scopes;
  END IF;

  SELECT * INTO admission FROM outbox_admissions(terms, want.subscriber, taker, '{""}');
  want.room := least(want.room, admission.events, CASE WHEN paces THEN taker.prompt_rows END,
                     CASE WHEN taker.takes_batch THEN want.run END);
  -- The later rows of a run would keep permits from handlers that could start.
  IF counts AND NOT taker.takes_batch THEN
    want.run := 1;
  END IF;
  IF want.room = 0 THEN
    oldest := outbox_oldest(terms, want.subscriber, after);
    taker.kept_back := oldest.place IS NOT NULL OR oldest.has_others;
    taker.held := (SELECT held_until > terms.now_ms FROM outbox_limits WHERE subscriber = want.subscriber AND scope = '');
    taker.opens_at := admission.until;
    taker.rate_opens_at := CASE WHEN admission.obstacle = 'rate' AND taker.kept_back THEN admission.until END;
  END IF;
END $$;
