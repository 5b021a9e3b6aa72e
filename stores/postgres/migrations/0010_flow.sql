INSERT INTO outbox_migrations (version, name, breaking) VALUES (10, 'flow', true);

ALTER TABLE outbox_events ADD COLUMN group_key text COLLATE "C"
  CONSTRAINT group_key_is_1_to_255_bytes CHECK (octet_length(group_key) BETWEEN 1 AND 255);

CREATE OR REPLACE FUNCTION outbox_turn(lane text, suspect boolean, group_key text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN group_key IS NULL OR suspect OR lane ^@ '*' THEN '' ELSE group_key END
$$;

-- A lane's rows now lie group by group. The second index finds groups' rows by their time.
DROP INDEX outbox_events_due;
CREATE INDEX outbox_events_due ON outbox_events (lane, suspect, outbox_turn(lane, suspect, group_key), available_at, seq)
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*');
CREATE INDEX outbox_events_grouped ON outbox_events (lane, available_at, seq)
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND NOT suspect AND processed_at IS NULL AND failed_at IS NULL;

-- The same for keys. A key has the group of its first row, as the last claim that met it found.
ALTER TABLE outbox_keys ADD COLUMN group_key text COLLATE "C" NOT NULL DEFAULT '';
DROP INDEX outbox_keys_ready;
CREATE INDEX outbox_keys_ready ON outbox_keys (lane, suspect, group_key, ready_at) WHERE ready_at IS NOT NULL;
CREATE INDEX outbox_keys_grouped ON outbox_keys (lane, ready_at) WHERE group_key <> '' AND ready_at IS NOT NULL;

CREATE OR REPLACE FUNCTION outbox_first_group(name text, key text, head bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT coalesce(group_key, '') FROM outbox_events
          WHERE lane = name AND ordering_key = key AND position >= head AND processed_at IS NULL
          ORDER BY position LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION outbox_group_woken_keys(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE outbox_keys SET ready_at = -1, group_key = coalesce(outbox_first_group(lane, ordering_key, head), '')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at = 0
    LIMIT 1000 FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION outbox_acquit_keys(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE outbox_keys SET suspect = false, group_key = coalesce(outbox_first_group(lane, ordering_key, head), '')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_keys k
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM outbox_keys WHERE lane = name AND suspect AND group_key = ''
                              AND ready_at IS NOT NULL ORDER BY ready_at LIMIT 100))
      AND (SELECT suspect FROM outbox_events
           WHERE lane = name AND ordering_key = k.ordering_key AND position >= k.head AND processed_at IS NULL
           ORDER BY position LIMIT 1) IS NOT TRUE
    FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;

-- A subscriber's gates. The scope is '' for all of its events, '*' for each group, and ':' and a name
-- for one group. The JSON in about is the whole gate. Claims read the other columns, which follow from it.
CREATE TABLE outbox_limits (
  subscriber text COLLATE "C" NOT NULL,
  scope text COLLATE "C" NOT NULL,
  max_running bigint,
  held_until bigint,
  ramp bigint,
  rate_events bigint,
  rate_window_ms bigint,
  rate_slack_ms bigint,
  rate_step_ms bigint,
  about text NOT NULL,
  PRIMARY KEY (subscriber, scope)
);

-- The rows that each claim leased under a limit on handlers. A row counts for as long as its lease lives.
CREATE TABLE outbox_permits (
  subscriber text COLLATE "C" NOT NULL,
  fence bigint NOT NULL,
  in_batch boolean NOT NULL,
  row_ids uuid[] NOT NULL,
  PRIMARY KEY (subscriber, fence)
) WITH (autovacuum_vacuum_cost_delay = 0);

-- How many events were leased under a rate in one step of time, and when they had started at the latest.
CREATE TABLE outbox_starts (
  subscriber text COLLATE "C" NOT NULL,
  scope text COLLATE "C" NOT NULL,
  step_ends bigint NOT NULL,
  started_by bigint NOT NULL,
  events bigint NOT NULL,
  expires_at bigint NOT NULL,
  PRIMARY KEY (subscriber, scope, step_ends)
) WITH (autovacuum_vacuum_cost_delay = 0);
CREATE INDEX outbox_starts_expiry ON outbox_starts (expires_at);

-- The group that last had a turn at a subscriber's gates, in any worker.
CREATE TABLE outbox_turns (subscriber text COLLATE "C" PRIMARY KEY, group_key text COLLATE "C" NOT NULL);
