-- Counts the rows that a demand has picked against its gates, and fills in `taker.start_by`. It is
-- called at `charged_ms`, just before they are leased.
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
    INSERT INTO outbox_starts AS s (subscriber, scope, step_ends, started_by, events, expires_at)
    SELECT want.subscriber, scope, step_ends, started_by, events[ordinality], step_ends + rate_window_ms
    FROM counts, outbox_barriers(want.subscriber, scopes) WITH ORDINALITY,
      LATERAL (SELECT charged_ms + rate_slack_ms + taker.more_slack_ms AS started_by) AS latest,
      LATERAL (SELECT (started_by / rate_step_ms + 1) * rate_step_ms AS step_ends) AS rounded
    WHERE rate_events IS NOT NULL
    ON CONFLICT (subscriber, scope, step_ends) DO UPDATE
    SET events = s.events + excluded.events, started_by = greatest(s.started_by, excluded.started_by),
        expires_at = greatest(s.expires_at, excluded.expires_at)
    RETURNING started_by)
  SELECT min(started_by) INTO soonest FROM noted;
  taker.start_by := soonest;
  INSERT INTO outbox_turns AS t VALUES (want.subscriber, taker.turn)
  ON CONFLICT (subscriber) DO UPDATE SET group_key = excluded.group_key WHERE t.group_key <> excluded.group_key;
END $$;
