-- Appends the events that tell of dead letters, if a subscription wants them. It goes just before
-- `outbox_end_leases`. The arrays have one element for each event: first of the row that dies, and
-- then of the event itself.
--
-- Each event gets the row's group, and one with no payload the row's too. One with a taker goes to that
-- subscriber alone, and only at the row's first such death.
CREATE OR REPLACE FUNCTION outbox_append_notices(
  now_ms bigint, row_ids uuid[], fences bigint[], ids uuid[], tags text[], payloads text[], all_headers text[],
  takers text[]) RETURNS void
LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
BEGIN
  -- The lock keeps the row from being taken over before its lease is ended.
  WITH wanted AS MATERIALIZED (
    SELECT n.row_id, n.id, n.tag, n.payload, n.headers, e.group_key, present.taker
    FROM unnest(row_ids, fences, ids, tags, payloads, all_headers, takers) AS n (row_id, fence, id, tag, payload, headers, taker)
    JOIN outbox_events e ON e.id = n.row_id AND e.fence = n.fence AND e.claimed_until IS NOT NULL,
      LATERAL (SELECT coalesce((SELECT name FROM outbox_renames WHERE former = n.taker), n.taker) AS taker) AS present
    WHERE (n.taker IS NULL OR e.compensated IS NOT TRUE)
      AND EXISTS (SELECT FROM outbox_subscriptions s
                  WHERE s.subscriber = coalesce(present.taker, s.subscriber) AND outbox_matches(s.tag, n.tag))
    FOR UPDATE OF e),
  marked AS (
    UPDATE outbox_events SET compensated = true WHERE id = ANY (ARRAY(SELECT row_id FROM wanted WHERE taker IS NOT NULL)))
  INSERT INTO outbox_events (id, event_tag, payload, headers, group_key, created_at, available_at, subscriber, lane)
  SELECT id, tag, coalesce(payload, (SELECT dead.payload FROM outbox_events dead WHERE dead.id = row_id)), headers,
         group_key, now_ms, now_ms, taker, coalesce(taker, '')
  FROM wanted ON CONFLICT DO NOTHING;
END $$;
