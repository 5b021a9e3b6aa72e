-- The gate of each of a subscriber's `scopes`, in their order. A group takes the limits that it lacks
-- from the gate for each group.
CREATE OR REPLACE FUNCTION outbox_barriers(name text, scopes text[])
RETURNS SETOF outbox_limits LANGUAGE plpgsql STABLE AS $$
DECLARE
  each_group CONSTANT outbox_limits := (SELECT l FROM outbox_limits l WHERE subscriber = name AND scope = '*');
BEGIN
  RETURN QUERY
  SELECT name, asked, coalesce(own.max_running, (shared).max_running), own.held_until, own.ramp,
    coalesce(own.rate_events, (shared).rate_events), coalesce(own.rate_window_ms, (shared).rate_window_ms),
    coalesce(own.rate_slack_ms, (shared).rate_slack_ms), coalesce(own.rate_step_ms, (shared).rate_step_ms), ''::text
  FROM unnest(scopes) AS asked
    LEFT JOIN LATERAL (SELECT * FROM outbox_limits WHERE subscriber = name AND scope = asked LIMIT 1) AS own ON true,
    LATERAL (SELECT CASE WHEN asked <> '' THEN each_group END AS shared) AS defaults;
END $$;
