-- Counts the rows that a demand has picked against its gates, and fills in `taker.start_by`. It is
-- called at `charged_ms`, just before they are leased. The C++ `start_by` has the rule for that time.
CREATE OR REPLACE FUNCTION outbox_charge(terms outbox_terms, want outbox_want, INOUT taker outbox_taker, charged_ms bigint)
LANGUAGE plpgsql AS $$
DECLARE
  soonest bigint;
BEGIN
  WITH picked AS MATERIALIZED (
    SELECT id, coalesce(group_key, '') AS group_key, claimed_until IS NOT NULL AND subscriber IS NOT NULL AS expired
    FROM outbox_events WHERE ctid = ANY (want.picked)),
  permitted AS (
    INSERT INTO outbox_permits (subscriber, fence, in_batch, row_ids)
    SELECT want.subscriber, terms.fence, taker.takes_batch, ARRAY(SELECT id FROM picked) WHERE taker.leases <> '{}'),
  -- A row whose lease ran out is only settled.
  counts AS (
    SELECT array_agg(scope) AS scopes, array_agg(events) AS events FROM (
      SELECT scope, count(*) AS events FROM picked, unnest(ARRAY['', ':' || group_key]) AS scope
      WHERE NOT expired GROUP BY scope) AS by_scope),
  noted AS (
    INSERT INTO outbox_starts AS s (subscriber, scope, started_by, events, expires_at)
    SELECT want.subscriber, scope, started_by, events[ordinality], started_by + rate_window_ms
    FROM counts, outbox_barriers(want.subscriber, scopes) WITH ORDINALITY,
      LATERAL (SELECT (charged_ms + rate_slack_ms + taker.more_slack_ms + rate_step_ms - 1) / rate_step_ms * rate_step_ms
               AS started_by) AS rounded
    WHERE rate_events IS NOT NULL
    ON CONFLICT (subscriber, scope, started_by) DO UPDATE SET events = s.events + excluded.events
    RETURNING started_by)
  SELECT min(started_by) INTO soonest FROM noted;
  taker.start_by := soonest;
END $$;
