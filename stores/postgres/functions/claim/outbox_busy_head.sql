-- Gives a row if the first row of a key's line is due, but can be neither taken nor parked. The
-- planner puts this query in the place of its call, and finds its names by the claim's `search_path`.
CREATE OR REPLACE FUNCTION outbox_busy_head(
  terms outbox_terms, want outbox_want, suspects boolean, key text, head bigint)
RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
  SELECT true FROM (
    SELECT failed_at, available_at, suspect, claimed_until, lease_ms, fence, event_tag, group_key FROM outbox_events
    WHERE lane = want.subscriber AND ordering_key = key AND position >= head AND processed_at IS NULL
    ORDER BY position LIMIT 1) AS first
  WHERE failed_at IS NULL AND available_at <= terms.now_ms AND suspect = suspects
    AND NOT (outbox_is_free(claimed_until, lease_ms, fence, terms)
             AND (NOT suspects OR coalesce(group_key, '') <> ALL (terms.shut))
             AND (outbox_handles(want, event_tag) OR (NOT suspects AND claimed_until IS NULL)))
$$;
