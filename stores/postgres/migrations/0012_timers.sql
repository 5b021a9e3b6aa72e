INSERT INTO outbox_migrations (version, name, breaking) VALUES (12, 'timers', true);

-- The checks refuse all that would keep a timer from firing, or outbox_events from taking its row.
CREATE TABLE outbox_timers (
  name text COLLATE "C" PRIMARY KEY,
  due_at bigint NOT NULL,
  -- When it was first set.
  created_at bigint NOT NULL DEFAULT floor(date_part('epoch', statement_timestamp()) * 1000),
  -- Of its event, if the library has set it.
  id uuid,
  event_tag text COLLATE "C" NOT NULL,
  ordering_key text COLLATE "C",
  group_key text COLLATE "C",
  headers text,
  payload text NOT NULL,
  CONSTRAINT name_is_1_to_255_bytes CHECK (octet_length(name) BETWEEN 1 AND 255),
  CONSTRAINT due_at_is_epoch_milliseconds CHECK (due_at >= -9000000000000000000),
  CONSTRAINT due_at_is_epoch_milliseconds_not_seconds CHECK (due_at NOT BETWEEN 1000000000 AND 9000000000),
  CONSTRAINT due_at_is_epoch_milliseconds_not_micro_or_nanoseconds CHECK (
    due_at NOT BETWEEN 1000000000000000 AND 8999999999999999
    AND due_at NOT BETWEEN 1000000000000000000 AND 8999000000000000000),
  CONSTRAINT ordering_key_is_1_to_255_bytes CHECK (octet_length(ordering_key) BETWEEN 1 AND 255),
  CONSTRAINT group_key_is_1_to_255_bytes CHECK (octet_length(group_key) BETWEEN 1 AND 255)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);
CREATE INDEX outbox_timers_due ON outbox_timers (due_at, name);

-- The reason for a pause or a hold is now the id of the row that has the error, which goes with its event.
UPDATE outbox_subscribers
SET pause_reason = coalesce((SELECT id::text FROM outbox_events WHERE subscriber = name AND last_error = pause_reason LIMIT 1), '')
WHERE pause_reason IS NOT NULL;
UPDATE outbox_limits SET about = regexp_replace(about, E'"hold_reason":"([^"\\\\]|\\\\.)*",', '');

-- The event that tells of a dead letter now has the ordering key of that.
UPDATE outbox_events
SET headers = '{"onceward-failure":' || to_json('{"key":' || to_json(dead_key) || '}') || coalesce(',' || substr(headers, 2), '}')
FROM (SELECT DISTINCT coalesce(origin_id, id)::text AS dead_id, ordering_key AS dead_key FROM outbox_events
      WHERE ordering_key IS NOT NULL AND last_error IS NOT NULL) AS dead
WHERE event_tag = 'onceward.dead_letter' AND substr(payload, 14, 36) = dead_id AND coalesce(headers, '{"') ^@ '{"'
  AND EXISTS (SELECT FROM outbox_subscriptions WHERE tag = 'onceward.dead_letter');

-- The functions are explained in ../functions/.
CREATE OR REPLACE FUNCTION outbox_missing_rows(ids uuid[]) RETURNS SETOF uuid LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off AS $$
BEGIN
  IF pg_current_xact_id_if_assigned() IS NULL OR current_setting('transaction_read_only')::boolean THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH present AS MATERIALIZED (SELECT id FROM outbox_events WHERE id = ANY (ids) FOR KEY SHARE)
  SELECT unnest(ids) EXCEPT SELECT id FROM present;
END $$;

CREATE OR REPLACE FUNCTION outbox_skip_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RETURN NULL;
END $$;

CREATE TRIGGER outbox_timers_changed_in_rebuild BEFORE INSERT OR UPDATE OR DELETE ON outbox_timers FOR EACH ROW
WHEN (current_setting('onceward.drops_appends', true) = 'on')
EXECUTE FUNCTION outbox_skip_change();
