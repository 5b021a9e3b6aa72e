-- How many events each of a subscriber's `scopes` may start now, in their order. If none, then the
-- first thing in the way, and when that ends by itself at the latest. The C++ `admit` has the same rule,
-- and `counted_starts` the range of the starts.
CREATE OR REPLACE FUNCTION outbox_admissions(terms outbox_terms, name text, taker outbox_taker, scopes text[])
RETURNS TABLE (scope text, events bigint, obstacle text, until bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY
  SELECT gate.scope,
    CASE WHEN cause IS NULL THEN least(2147483647, by_ramp, by_rate, CASE WHEN NOT taker.takes_batch THEN by_handlers END)
         ELSE 0 END, cause,
    CASE WHEN held_until > terms.now_ms THEN held_until
         WHEN cause = 'rate' THEN first_started_by + rate_window_ms
         WHEN cause IS NOT NULL THEN (taker.leases -> gate.scope ->> 2)::bigint END
  FROM outbox_barriers(name, scopes) AS gate,
    LATERAL (SELECT coalesce(sum(s.events), 0) AS started, min(started_by) AS first_started_by FROM outbox_starts s
             WHERE s.subscriber = name AND s.scope = gate.scope AND step_ends > terms.now_ms - rate_window_ms
               AND started_by > terms.now_ms - rate_window_ms AND started_by <= terms.now_ms + 60000) AS starts,
    LATERAL (SELECT coalesce((taker.leases -> gate.scope ->> 0)::bigint, 0) AS handlers,
                    coalesce((taker.leases -> gate.scope ->> 1)::bigint, 0) AS leased OFFSET 0) AS in_use,
    LATERAL (SELECT CASE WHEN ramp IS NOT NULL THEN least(ramp - leased, taker.places) END AS by_ramp,
                    (rate_events - started)::bigint AS by_rate,
                    CASE WHEN max_running IS NOT NULL
                         THEN least(max_running - handlers, greatest(taker.places, greatest(max_running / 2, 1) - handlers))
                    END AS by_handlers OFFSET 0) AS left_by,
    LATERAL (SELECT CASE WHEN held_until > terms.now_ms OR by_ramp <= 0 THEN 'held' WHEN by_rate <= 0 THEN 'rate'
                         WHEN by_handlers <= 0 THEN 'max_running' END AS cause OFFSET 0) AS judged;
END $$;
