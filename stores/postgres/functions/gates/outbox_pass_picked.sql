-- Keeps as many of the new rows that a demand has picked as its `room` and their groups' gates allow.
-- The others wait in its lane, and `moved` is set.
CREATE OR REPLACE FUNCTION outbox_pass_picked(
  terms outbox_terms, INOUT want outbox_want, taker outbox_taker, OUT moved boolean)
LANGUAGE plpgsql AS $$
DECLARE
  picked CONSTANT tid[] := want.picked;
BEGIN
  WITH groups AS (
    SELECT ':' || coalesce(group_key, '') AS scope, array_agg(tid) AS tids, min(n) AS first
    FROM unnest(picked) WITH ORDINALITY AS r (tid, n) JOIN outbox_events e ON e.ctid = r.tid GROUP BY group_key),
  allowed AS MATERIALIZED (
    SELECT jsonb_object_agg(scope, events) AS events
    FROM outbox_admissions(terms, want.subscriber, taker, ARRAY(SELECT scope FROM groups)))
  SELECT ARRAY(SELECT tid FROM groups, allowed, unnest(tids[:(events ->> scope)::integer]) WITH ORDINALITY AS r (tid, turn)
               ORDER BY turn, first LIMIT want.room)
  INTO want.picked;
  moved := cardinality(want.picked) < cardinality(picked);
  IF moved THEN
    -- Only the appended rows must move. The copies were made in their lanes.
    UPDATE outbox_events SET subscriber = want.subscriber, lane = want.subscriber, claimed_until = NULL,
      attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
    WHERE ctid = ANY (ARRAY(SELECT unnest(picked) EXCEPT SELECT unnest(want.picked))) AND subscriber IS NULL;
  END IF;
END $$;
