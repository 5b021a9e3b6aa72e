INSERT INTO outbox_migrations (version, name) VALUES (7, 'indexes');

-- The scans come first. Appends wait from the first CREATE INDEX on, even if the index exists.
ALTER TABLE outbox_events VALIDATE CONSTRAINT group_key_is_1_to_255_bytes;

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

-- A lane's rows lie group by group. The second index finds groups' rows by their time.
CREATE INDEX IF NOT EXISTS outbox_events_due
  ON outbox_events (lane, suspect, outbox_turn(lane, suspect, group_key), available_at, seq)
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*');
CREATE INDEX IF NOT EXISTS outbox_events_grouped ON outbox_events (lane, available_at, seq)
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND NOT suspect AND processed_at IS NULL AND failed_at IS NULL;

-- The same for keys.
CREATE INDEX IF NOT EXISTS outbox_keys_ready ON outbox_keys (lane, suspect, group_key, ready_at)
  WHERE ready_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS outbox_keys_grouped ON outbox_keys (lane, ready_at)
  WHERE group_key <> '' AND ready_at IS NOT NULL;

CREATE INDEX IF NOT EXISTS outbox_keys_parked ON outbox_keys (parked_in) WHERE parked_in IS NOT NULL;
