INSERT INTO outbox_migrations (version, name) VALUES (4, 'indexes');

-- A lane's rows lie group by group. Suspects, and rows that are set aside or parked, take no
-- turns, and lie with those that have no group. The second index finds groups' rows by their time.
CREATE INDEX IF NOT EXISTS outbox_events_lanes
  ON outbox_events (lane, suspect, iif(group_key IS NULL OR suspect OR lane GLOB '[*]*', '', group_key), available_at)
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*');
CREATE INDEX IF NOT EXISTS outbox_events_grouped ON outbox_events (lane, available_at)
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL;

-- The same for keys.
CREATE INDEX IF NOT EXISTS outbox_keys_ready ON outbox_keys (lane, suspect, group_key, ready_at)
  WHERE ready_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS outbox_keys_grouped ON outbox_keys (lane, ready_at)
  WHERE group_key <> '' AND ready_at IS NOT NULL;

CREATE INDEX IF NOT EXISTS outbox_keys_parked ON outbox_keys (parked_in) WHERE parked_in IS NOT NULL;

-- A row that waits for a subscription has its place in first_position. Those that 0.1.0 left
-- waiting get theirs just behind the event of their key that was routed before them. The positions
-- of those keys are spread out to make room.
CREATE TABLE outbox_lines AS
WITH waiting AS MATERIALIZED (
  SELECT ordering_key FROM outbox_events INDEXED BY outbox_events_lanes
  WHERE lane = '*' AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
  UNION
  SELECT ordering_key FROM outbox_events INDEXED BY outbox_events_dead
  WHERE failed_at IS NOT NULL AND processed_at IS NULL AND subscriber IS NULL AND ordering_key IS NOT NULL)
SELECT rowid AS row_id FROM outbox_events WHERE EXISTS (SELECT 1 FROM waiting) AND ordering_key IN waiting;

CREATE TABLE outbox_places AS
WITH events AS (
  SELECT ordering_key, min(rowid) AS first_row, min(coalesce(first_position, position)) AS position,
    max(subscriber IS NULL AND (lane = '*' OR failed_at IS NOT NULL)) AS waits
  FROM outbox_events WHERE rowid IN outbox_lines
  GROUP BY coalesce(origin_id, id)),
anchored AS (
  SELECT *, coalesce(max(position) OVER (PARTITION BY ordering_key ORDER BY first_row), 0) AS anchor FROM events)
SELECT first_row, ordering_key, anchor,
  row_number() OVER (PARTITION BY ordering_key, anchor ORDER BY first_row) AS step
FROM anchored WHERE waits;

UPDATE outbox_events
SET position = position * (SELECT max(step) + 1 FROM outbox_places),
    first_position = first_position * (SELECT max(step) + 1 FROM outbox_places)
WHERE rowid IN outbox_lines;
UPDATE outbox_events SET first_position = anchor * (SELECT max(step) + 1 FROM outbox_places) + step
FROM outbox_places WHERE outbox_events.rowid = first_row;
UPDATE outbox_router SET position = (position + 1) * (SELECT max(step) + 1 FROM outbox_places)
WHERE EXISTS (SELECT 1 FROM outbox_places);
DROP TABLE outbox_places;
DROP TABLE outbox_lines;
