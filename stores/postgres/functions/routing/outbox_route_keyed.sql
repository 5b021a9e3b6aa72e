-- Gives new keyed rows their subscribers and positions, in append order, whether they are due or
-- not. A row that commits late goes behind those that were routed already, so a key's line grows
-- only at its end.
--
-- `routed` says whether it routed any rows, and is NULL if another claim is routing. `has_more` says that it
-- stopped at its limit of rows. It leaves out all the rows of the `locked_keys`, and adds those for which an open
-- transaction holds a lock. `outbox_move_router` explains where it starts, unless `from_oldest` is set.
CREATE OR REPLACE FUNCTION outbox_route_keyed(
  payload_bytes bigint, from_oldest boolean, INOUT locked_keys text[], OUT routed boolean, OUT has_more boolean)
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
  most CONSTANT integer := 5000;
  router record;
  oldest record;
  locked text[];
  fresh tid[];
  alike record;
  targets text[];
BEGIN
  -- Whoever locks this one row is the only router of keyed rows.
  SELECT * INTO router FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  LOOP
    WITH waiting AS (
      SELECT ctid AS tid, seq, ordering_key, event_tag, octet_length(payload) + coalesce(octet_length(headers), 0) AS bytes
      FROM outbox_events
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND seq >= coalesce(CASE WHEN NOT from_oldest THEN router.start_seq END, -9223372036854775808)
        AND ordering_key NOT IN (SELECT unnest(locked_keys))
      ORDER BY seq LIMIT most),
    large AS MATERIALIZED (SELECT outbox_fan_out(array_agg(event_tag)) AS fan_out FROM waiting WHERE bytes > 1024)
    SELECT coalesce(array_agg(tid), '{}') AS tids, array_agg(ordering_key) AS keys, min(seq) AS first, max(seq) AS last
    INTO oldest
    FROM (
      SELECT *, sum(written) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - written AS bytes_before
      FROM (SELECT *, outbox_written(bytes, (SELECT fan_out FROM large), event_tag) AS written FROM waiting) AS copied) AS sized
    WHERE bytes_before < payload_bytes;
    locked := outbox_lock_for_routing(oldest.tids, oldest.keys);
    fresh := oldest.tids;
    EXIT WHEN cardinality(locked) = 0;
    locked_keys := locked_keys || locked;
    fresh := ARRAY(SELECT tid FROM unnest(oldest.tids, oldest.keys) AS r (tid, key)
                   WHERE key NOT IN (SELECT unnest(locked)));
    -- If most of these rows must wait, it reads again without them.
    EXIT WHEN 2 * cardinality(fresh) >= cardinality(oldest.tids);
  END LOOP;

  FOR alike IN
    SELECT e.event_tag, e.subscriber, array_agg(f.tid) AS tids, array_agg(router.position + f.n) AS positions
    FROM unnest(fresh) WITH ORDINALITY AS f (tid, n) JOIN outbox_events e ON e.ctid = f.tid
    GROUP BY e.event_tag, e.subscriber
  LOOP
    targets := CASE WHEN alike.subscriber IS NULL THEN outbox_targets(alike.event_tag)
                    ELSE ARRAY[alike.subscriber] END;
    IF cardinality(targets) = 0 THEN
      -- No subscription matches. The rows wait in the lane '*', and `first_position` keeps the
      -- place that each had when it was first routed, for the day that it gets a subscriber.
      UPDATE outbox_events e
      SET lane = '*', first_position = CASE WHEN e.last_error IS NULL THEN r.position ELSE e.first_position END
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid;
      CONTINUE;
    END IF;
    WITH placed AS (
      UPDATE outbox_events e SET subscriber = targets[1], lane = targets[1], position = r.position,
        attempts = outbox_own_attempts(e.attempts, e.subscriber, e.last_error, e.fence)
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid
      RETURNING e.id, e.seq, e.event_tag, e.created_at, e.available_at, e.ordering_key, e.group_key, e.position,
                CASE WHEN cardinality(targets) > 1 THEN e.payload END AS payload,
                CASE WHEN cardinality(targets) > 1 THEN e.headers END AS headers),
    copied AS (
      INSERT INTO outbox_events (id, origin_id, seq, event_tag, created_at, available_at, ordering_key, group_key,
                                 position, payload, headers, subscriber, lane)
      SELECT outbox_copy_id(shared_id, position - router.position), placed.*, further, further
      FROM (SELECT further, outbox_uuid_v7()::text AS shared_id FROM unnest(targets[2:]) AS further OFFSET 0) AS others, placed)
    -- ON CONFLICT locks a key that exists, so that no claim deletes it for having no rows.
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head, group_key)
    SELECT target, ordering_key, min(available_at), router.position,
           coalesce((array_agg(group_key ORDER BY position))[1], '')
    FROM unnest(targets) AS target, placed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE
    SET ready_at = CASE WHEN excluded.ready_at < k.ready_at THEN excluded.ready_at ELSE k.ready_at END,
        group_key = CASE WHEN k.suspect OR k.group_key = excluded.group_key THEN k.group_key
                         ELSE coalesce(outbox_first_group(k.lane, k.ordering_key, k.head), excluded.group_key) END
    WHERE excluded.ready_at < k.ready_at OR excluded.group_key <> k.group_key;
  END LOOP;
  PERFORM outbox_move_router(cardinality(fresh), oldest.first, oldest.last);
  routed := cardinality(fresh) > 0;
  has_more := cardinality(oldest.tids) = most;
EXCEPTION WHEN lock_not_available THEN
  -- Either an open transaction has added or locked one of these keys meanwhile, or another claim is slow.
  locked := outbox_keys_being_added(fresh);
  routed := false;
  IF cardinality(locked) > 0 THEN
    SELECT * INTO locked_keys, routed, has_more FROM outbox_route_keyed(payload_bytes, from_oldest, locked_keys || locked);
  END IF;
END $$;
