INSERT INTO outbox_migrations (version, name) VALUES (6, 'subscribers');

-- The event's place among those of its key, where `position` does not tell it: on a row that waits
-- for a subscription, and on one that was running when history was put before it.
ALTER TABLE outbox_events ADD COLUMN first_position bigint;

-- Counts the changes to the subscribers, so that one which was planned on an older state fails.
ALTER TABLE outbox_settings ADD COLUMN registry_version bigint NOT NULL DEFAULT 0;

-- Whether the worker that last started it gave it a start.
ALTER TABLE outbox_subscribers ADD COLUMN has_start boolean NOT NULL DEFAULT false;

-- A subscriber keeps its receipts and idempotency keys under `first_name`. While `moving` is set,
-- some of its rows still have the former name.
CREATE TABLE outbox_renames (
  former text COLLATE "C" PRIMARY KEY,
  name text COLLATE "C" NOT NULL,
  first_name text COLLATE "C" NOT NULL,
  moving boolean NOT NULL
);

-- The subscriptions that are still to get their history. The copies are due at `due_at`, and none
-- is made of an event from up to `forgotten_until`.
CREATE TABLE outbox_catch_ups (
  subscriber text COLLATE "C" NOT NULL,
  tag text COLLATE "C" NOT NULL,
  due_at bigint NOT NULL,
  forgotten_until bigint,
  PRIMARY KEY (subscriber, tag)
);

-- The deliveries that were given up, which a replay leaves out.
CREATE TABLE outbox_discards (
  event_id uuid NOT NULL,
  subscriber text COLLATE "C" NOT NULL,
  created_at bigint NOT NULL,
  PRIMARY KEY (event_id, subscriber)
);

CREATE FUNCTION outbox_note_discard() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO outbox_discards (event_id, subscriber, created_at)
  VALUES (coalesce(OLD.origin_id, OLD.id), OLD.subscriber, greatest(outbox_time(NULL), OLD.failed_at))
  ON CONFLICT (event_id, subscriber) DO UPDATE SET created_at = excluded.created_at;
  RETURN NULL;
END $$;

CREATE TRIGGER outbox_events_given_up AFTER DELETE ON outbox_events FOR EACH ROW
WHEN (OLD.processed_at IS NULL AND OLD.subscriber IS NOT NULL)
EXECUTE FUNCTION outbox_note_discard();

CREATE FUNCTION outbox_refuse_unit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE check_violation USING MESSAGE = 'available_at must be in epoch milliseconds, and this one is in '
    || CASE WHEN NEW.available_at < 100000000000 THEN 'seconds: multiply it by 1000'
            ELSE 'microseconds or nanoseconds: divide it' END;
END $$;

-- A time from 2001 to 2255 in seconds, microseconds or nanoseconds. A check would also refuse
-- the rows that are stored already, and their copies.
CREATE TRIGGER outbox_events_due_in_wrong_unit AFTER INSERT ON outbox_events FOR EACH ROW
WHEN ((NEW.available_at BETWEEN 1000000000 AND 9000000000
       OR NEW.available_at BETWEEN 1000000000000000 AND 8999999999999999
       OR NEW.available_at BETWEEN 1000000000000000000 AND 8999000000000000000)
      AND NEW.subscriber IS NULL)
EXECUTE FUNCTION outbox_refuse_unit();

-- A position may be below zero now, so a new key starts at its row's.
CREATE OR REPLACE FUNCTION outbox_wake_key() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  INSERT INTO outbox_keys (lane, ordering_key, ready_at, head)
  VALUES (OLD.lane, OLD.ordering_key, 0, least(OLD.position, 0))
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, OLD.position);
  RETURN NULL;
END $$;

-- Prepares the keys `keys[i]` of `lanes[i]` for rows at the earlier `positions[i]`. The first row's
-- lease is the key's lease, so the rows that are running move below zero, and stay first.
CREATE FUNCTION outbox_make_room(now_ms bigint, lanes text[], keys text[], positions bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
  shift CONSTANT bigint := 1125899906842624;
BEGIN
  -- This waits for the claims that hold the keys, so that the next statement sees their leases.
  INSERT INTO outbox_keys (lane, ordering_key, ready_at, head)
  SELECT DISTINCT lane, key, 0, -shift FROM unnest(lanes, keys) AS line (lane, key)
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = -shift, suspect = false;

  WITH running AS MATERIALIZED (
    SELECT line.*, (
      SELECT max(position) FROM (
        SELECT e.position, e.claimed_until FROM outbox_events e
        WHERE e.lane = line.lane AND e.ordering_key = line.key AND e.position IS NOT NULL
          AND e.processed_at IS NULL ORDER BY e.position LIMIT 1000) AS front
      WHERE claimed_until > now_ms) AS last
    FROM (SELECT lane, key, min(place) AS first FROM unnest(lanes, keys, positions) AS u (lane, key, place)
          GROUP BY lane, key) AS line
    WHERE (SELECT e.claimed_until > now_ms FROM outbox_events e
           WHERE e.lane = line.lane AND e.ordering_key = line.key AND e.position IS NOT NULL
             AND e.processed_at IS NULL ORDER BY e.position LIMIT 1))
  UPDATE outbox_events e SET first_position = coalesce(e.first_position, e.position), position = e.position - shift
  FROM running WHERE running.last > running.first AND e.lane = running.lane AND e.ordering_key = running.key
    AND e.position BETWEEN 1 AND running.last AND e.processed_at IS NULL;
END $$;

-- Records the subscriptions `names[i]` to `tags[i]`.
CREATE OR REPLACE FUNCTION outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
  added text[];
  waiting uuid[];
BEGIN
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

  -- Keyed rows that waited for a subscription, or died for want of one, are new again.
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL, failed_at = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END
  WHERE ((lane = '*' AND processed_at IS NULL AND failed_at IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NOT NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));

  -- They are routed to their places. One that has none is left to the router, with all behind it.
  WITH fresh AS NOT MATERIALIZED (
    SELECT id, seq, ordering_key, first_position FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND subscriber IS NULL AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag))),
  judged AS (
    SELECT id, first_position, bool_and(first_position IS NOT NULL) OVER (PARTITION BY ordering_key ORDER BY seq) AS placed
    FROM fresh WHERE ordering_key IN (SELECT ordering_key FROM fresh WHERE first_position IS NOT NULL)),
  unplaced AS (
    UPDATE outbox_events SET first_position = NULL
    WHERE id IN (SELECT id FROM judged WHERE first_position IS NOT NULL AND NOT placed))
  SELECT array_agg(id) INTO waiting FROM judged WHERE placed;

  PERFORM outbox_make_room(now_ms, array_agg(target), array_agg(ordering_key), array_agg(first_position))
  FROM outbox_events, unnest(outbox_targets(event_tag)) AS target WHERE id = ANY (waiting);
  INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                             ordering_key, position, subscriber, lane)
  SELECT id, seq, event_tag, payload, headers, created_at, available_at, ordering_key, first_position,
         further, further
  FROM outbox_events, unnest((outbox_targets(event_tag))[2:]) AS further WHERE id = ANY (waiting);
  UPDATE outbox_events
  SET subscriber = (outbox_targets(event_tag))[1], lane = (outbox_targets(event_tag))[1],
      position = first_position, attempts = outbox_own_attempts(attempts, subscriber, last_error)
  WHERE id = ANY (waiting);
END $$;

-- Gives new keyed rows their subscribers and positions, in append order, whether they are due or
-- not. A row that commits late goes behind those routed already, so this only adds to a key's line at
-- its end. Says whether it routed any, or NULL if another claim is doing it.
CREATE OR REPLACE FUNCTION outbox_route_keyed(payload_bytes bigint) RETURNS boolean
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
      -- A row keeps the place that it had when it was first met, for when it gets a subscriber.
      UPDATE outbox_events e
      SET lane = '*', first_position = CASE WHEN e.last_error IS NULL THEN r.position ELSE e.first_position END
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid;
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

-- The rows that wait for a subscription already get the places that the router kept free for them:
-- just behind the event of their key that was routed before them.
WITH waiting AS (
  SELECT ordering_key FROM outbox_events
  WHERE ((lane = '*' AND processed_at IS NULL AND failed_at IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NOT NULL),
events AS (
  SELECT ordering_key, seq, coalesce(origin_id, id) AS event, min(position) AS position,
         bool_or(subscriber IS NULL AND (lane = '*' OR failed_at IS NOT NULL)) AS waits
  FROM outbox_events WHERE EXISTS (SELECT FROM waiting) AND ordering_key IN (SELECT ordering_key FROM waiting)
  GROUP BY ordering_key, seq, event),
anchored AS (
  SELECT *, coalesce(max(position) OVER (PARTITION BY ordering_key ORDER BY seq), 0) AS anchor FROM events),
places AS (
  SELECT event, anchor + row_number() OVER (PARTITION BY ordering_key, anchor ORDER BY seq) AS place
  FROM anchored WHERE waits)
UPDATE outbox_events SET first_position = place FROM places WHERE id = event;
