INSERT INTO outbox_migrations (version, name, breaking) VALUES (7, 'flow', 1);

ALTER TABLE outbox_events ADD COLUMN group_key TEXT CONSTRAINT group_key_is_text_of_1_to_255_bytes CHECK (
  typeof(group_key) <> 'blob' AND length(CAST(group_key AS BLOB)) BETWEEN 1 AND 255);

-- A lane's rows now lie group by group. Suspects, and rows that are set aside or parked, take no
-- turns, and lie with those that have no group. The second index finds groups' rows by their time.
DROP INDEX outbox_events_due;
CREATE INDEX outbox_events_due
  ON outbox_events (lane, suspect, iif(group_key IS NULL OR suspect OR lane GLOB '[*]*', '', group_key), available_at)
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*');
CREATE INDEX outbox_events_grouped ON outbox_events (lane, available_at)
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL;

-- The same for keys. A key has the group of its first row, as the last claim that met it found.
ALTER TABLE outbox_keys ADD COLUMN group_key TEXT NOT NULL DEFAULT '';
DROP INDEX outbox_keys_ready;
CREATE INDEX outbox_keys_ready ON outbox_keys (lane, suspect, group_key, ready_at) WHERE ready_at IS NOT NULL;
CREATE INDEX outbox_keys_grouped ON outbox_keys (lane, ready_at) WHERE group_key <> '' AND ready_at IS NOT NULL;

-- A subscriber's gates. The scope is '' for all of its events, '*' for each group, and ':' and a name
-- for one group. The JSON in about is the whole gate. Claims read the other columns, which follow from it.
CREATE TABLE outbox_limits (
  subscriber TEXT NOT NULL,
  scope TEXT NOT NULL,
  max_running INTEGER,
  held_until INTEGER,
  ramp INTEGER,
  rate_events INTEGER,
  rate_window_ms INTEGER,
  rate_slack_ms INTEGER,
  rate_step_ms INTEGER,
  about TEXT NOT NULL,
  PRIMARY KEY (subscriber, scope)
) WITHOUT ROWID;

-- The rows that were leased under a limit on handlers. A permit counts for as long as its lease lives.
CREATE TABLE outbox_permits (
  subscriber TEXT NOT NULL,
  row_id TEXT NOT NULL,
  fence INTEGER NOT NULL,
  group_key TEXT NOT NULL,
  in_batch INTEGER NOT NULL,
  PRIMARY KEY (subscriber, row_id)
) WITHOUT ROWID;

-- How many events were leased under a rate in one step of time, and when they had started at the latest.
CREATE TABLE outbox_starts (
  subscriber TEXT NOT NULL,
  scope TEXT NOT NULL,
  step_ends INTEGER NOT NULL,
  started_by INTEGER NOT NULL,
  events INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (subscriber, scope, step_ends)
) WITHOUT ROWID;
CREATE INDEX outbox_starts_expiry ON outbox_starts (expires_at);

-- The group that last had a turn at a subscriber's gates, in any worker.
CREATE TABLE outbox_turns (subscriber TEXT PRIMARY KEY NOT NULL, group_key TEXT NOT NULL) WITHOUT ROWID;
