-- Subscribes `names[i]` to `tags[i]`, and routes the keyed rows that were waiting for one of these
-- subscriptions.
CREATE OR REPLACE FUNCTION outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
  added text[];
  waiting uuid[];
BEGIN
  -- No keyed row may be routed while the subscriptions change.
  PERFORM FROM outbox_router FOR UPDATE;
  IF EXISTS (SELECT FROM outbox_renames WHERE former = ANY (names)) THEN
    RAISE 'the subscriber was renamed, so use its present name';
  END IF;
  INSERT INTO outbox_subscribers (name) SELECT unnest(names) ON CONFLICT DO NOTHING;
  WITH fresh AS (
    INSERT INTO outbox_subscriptions (subscriber, tag) SELECT * FROM unnest(names, tags)
    ON CONFLICT DO NOTHING RETURNING tag)
  SELECT array_agg(tag) INTO added FROM fresh;
  IF added IS NULL THEN
    RETURN;
  END IF;

  -- Keyed rows that waited for a subscription, or died for lack of one, become new again.
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL, failed_at = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END,
      attempts = CASE WHEN fence IS NULL THEN attempts ELSE 0 END
  WHERE ((lane = '*' AND processed_at IS NULL AND failed_at IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NOT NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));

  -- A row with a `first_position` goes back to that place in its key's line. If an earlier row of
  -- its key has none, both are left to `outbox_route_keyed`, which keeps their order.
  -- There is no join, as the planner may take a large backlog for one row.
  WITH fresh AS NOT MATERIALIZED (
    SELECT id, seq, ordering_key, first_position FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND subscriber IS NULL AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag))),
  judged AS (
    SELECT id, first_position, bool_and(first_position IS NOT NULL) OVER (PARTITION BY ordering_key ORDER BY seq) AS placed
    FROM fresh WHERE EXISTS (SELECT FROM fresh WHERE first_position IS NOT NULL)),
  unplaced AS (
    UPDATE outbox_events SET first_position = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM judged WHERE first_position IS NOT NULL AND NOT placed)))
  SELECT array_agg(id) INTO waiting FROM judged WHERE placed;

  -- The first subscriber gets each row itself, and the others get copies.
  PERFORM outbox_make_room(now_ms, array_agg(target), array_agg(ordering_key), array_agg(first_position))
  FROM outbox_events, unnest(outbox_targets(event_tag)) AS target WHERE id = ANY (waiting);
  INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                             ordering_key, group_key, position, subscriber, lane)
  SELECT id, seq, event_tag, payload, headers, created_at, available_at, ordering_key, group_key,
         first_position, further, further
  FROM outbox_events, unnest((outbox_targets(event_tag))[2:]) AS further WHERE id = ANY (waiting);
  UPDATE outbox_events
  SET subscriber = (outbox_targets(event_tag))[1], lane = (outbox_targets(event_tag))[1],
      position = first_position, attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
  WHERE id = ANY (waiting);
END $$;
