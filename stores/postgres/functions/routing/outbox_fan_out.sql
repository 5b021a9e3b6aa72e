-- How many rows an event has once it is routed, as a JSON object with a member for each of the
-- `tags`. Each takes a search of the subscriptions, so callers ask only about large events.
CREATE OR REPLACE FUNCTION outbox_fan_out(tags text[]) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT jsonb_object_agg(tag, greatest(cardinality(outbox_targets(tag)), 1))
          FROM (SELECT DISTINCT unnest(tags) AS tag) AS each_tag);
END $$;
