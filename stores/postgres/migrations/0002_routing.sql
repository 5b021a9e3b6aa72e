INSERT INTO outbox_migrations (version, name) VALUES (2, 'routing');

-- The relay's statements are functions for three reasons. Each runs in one round trip, so a frozen
-- worker holds no lock. Their plans are kept without named statements, which PgBouncer would lose.
-- And their planner settings end with the call, so they never reach a user's statement.

-- The server's time in epoch milliseconds, unless a test has set one.
CREATE FUNCTION outbox_time(manual_ms bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT coalesce(manual_ms, floor(date_part('epoch', statement_timestamp()) * 1000)::bigint)
$$;

CREATE FUNCTION outbox_matches(pattern text, tag text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1)))
$$;

-- For a row that is being routed: attempts that failed for want of a subscription are nobody's.
CREATE FUNCTION outbox_own_attempts(attempts integer, subscriber text, last_error text) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN subscriber IS NULL AND last_error IS NOT NULL THEN 0 ELSE attempts END
$$;

-- The subscribers of a tag. The first gets the appended row, and the others get copies.
CREATE FUNCTION outbox_targets(event_tag text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT DISTINCT subscriber FROM outbox_subscriptions
               WHERE outbox_matches(tag, event_tag COLLATE "C") ORDER BY subscriber);
END $$;

-- Records the subscriptions `names[i]` to `tags[i]`.
CREATE FUNCTION outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
  added text[];
BEGIN
  PERFORM FROM outbox_router FOR UPDATE;
  INSERT INTO outbox_subscribers (name) SELECT unnest(names) ON CONFLICT DO NOTHING;
  WITH fresh AS (
    INSERT INTO outbox_subscriptions (subscriber, tag) SELECT * FROM unnest(names, tags)
    ON CONFLICT DO NOTHING RETURNING tag)
  SELECT array_agg(tag) INTO added FROM fresh;

  -- Keyed rows that waited for a subscription go back to be routed, ahead of their keys' later rows.
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END
  WHERE lane = '*' AND processed_at IS NULL AND failed_at IS NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));
END $$;

-- Gives new keyed rows their subscribers and positions, in append order, whether they are due or
-- not. A row that commits late goes behind those routed already, so a key's line only ever grows at
-- its end. Says whether it routed any, or NULL if another claim is doing it.
CREATE FUNCTION outbox_route_keyed(payload_bytes bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
  last_position bigint;
  fresh tid[];
  alike record;
  targets text[];
BEGIN
  SELECT position INTO last_position FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  -- No cursor and no SKIP LOCKED here: to pass a row would put later ones before it.
  fresh := ARRAY(
    SELECT tid FROM (
      SELECT tid, sum(bytes) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
      FROM (
        SELECT ctid AS tid, seq, octet_length(payload) AS bytes FROM outbox_events
        WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        ORDER BY seq LIMIT 5000 FOR UPDATE) AS oldest) AS sized
    WHERE bytes_before < payload_bytes);
  UPDATE outbox_router SET position = position + cardinality(fresh);

  FOR alike IN
    SELECT e.event_tag, e.subscriber, array_agg(f.tid) AS tids, array_agg(last_position + f.n) AS positions
    FROM unnest(fresh) WITH ORDINALITY AS f (tid, n) JOIN outbox_events e ON e.ctid = f.tid
    GROUP BY e.event_tag, e.subscriber
  LOOP
    targets := CASE WHEN alike.subscriber IS NULL THEN outbox_targets(alike.event_tag)
                    ELSE ARRAY[alike.subscriber] END;
    IF cardinality(targets) = 0 THEN
      UPDATE outbox_events SET lane = '*' WHERE ctid = ANY (alike.tids);
      CONTINUE;
    END IF;
    WITH routed AS (
      UPDATE outbox_events e SET subscriber = targets[1], lane = targets[1], position = r.position,
        attempts = outbox_own_attempts(e.attempts, e.subscriber, e.last_error)
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid
      RETURNING e.id, e.seq, e.event_tag, e.payload, e.headers, e.created_at, e.available_at,
                e.ordering_key, e.position),
    copied AS (
      INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                                 ordering_key, position, subscriber, lane)
      SELECT routed.*, further, further FROM unnest(targets[2:]) AS further, routed)
    -- This locks a key that exists, so that no claim deletes it for having no rows.
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head)
    SELECT target, ordering_key, min(available_at), last_position
    FROM unnest(targets) AS target, routed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = excluded.ready_at
    WHERE excluded.ready_at < k.ready_at;
  END LOOP;
  RETURN cardinality(fresh) > 0;
EXCEPTION WHEN lock_not_available THEN
  -- Someone's open transaction holds one of these rows or keys. All other events can go on.
  RETURN false;
END $$;
