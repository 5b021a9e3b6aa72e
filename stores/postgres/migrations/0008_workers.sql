INSERT INTO outbox_migrations (version, name) VALUES (8, 'workers');

-- Each running relay says here that it is alive, and in JSON what it handles.
CREATE TABLE outbox_workers (
  id uuid PRIMARY KEY,
  alive_until bigint NOT NULL,
  about text NOT NULL
);

-- The error with which a handler has paused it.
ALTER TABLE outbox_subscribers ADD COLUMN pause_reason text;

-- Whether the worker that last started the subscriber does not handle the tag.
ALTER TABLE outbox_subscriptions ADD COLUMN dropped boolean NOT NULL DEFAULT false;

CREATE OR REPLACE FUNCTION outbox_check_new_row() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  unit CONSTANT text := CASE
    WHEN NEW.available_at BETWEEN 1000000000 AND 9000000000 THEN 'seconds: multiply it by 1000'
    WHEN NEW.available_at BETWEEN 1000000000000000 AND 8999999999999999
      OR NEW.available_at BETWEEN 1000000000000000000 AND 8999000000000000000
    THEN 'microseconds or nanoseconds: divide it' END;
BEGIN
  IF unit IS NOT NULL THEN
    RAISE check_violation USING MESSAGE = 'available_at must be in epoch milliseconds, and this one is in ' || unit;
  END IF;
  IF NEW.lane NOT IN ('', '*') OR NEW.suspect OR NEW.processed_at < 1 OR NEW.lease_ms > 31536000000
     OR NEW.origin_id IS NOT NULL OR NEW.position IS NOT NULL OR (NEW.seq < 1 AND NEW.ordering_key IS NOT NULL) THEN
    RAISE check_violation USING MESSAGE = 'leave processed_at, origin_id, lane, position, seq, suspect and lease_ms '
      || 'out of the INSERT, as Onceward sets them';
  END IF;
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION outbox_note_new_key() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.ordering_key IS NULL OR NEW.position IS NULL THEN
    UPDATE outbox_events SET lane = '', position = NULL, first_position = NULL, suspect = false WHERE id = NEW.id;
  ELSE
    INSERT INTO outbox_keys (lane, ordering_key, ready_at, head) VALUES (NEW.lane, NEW.ordering_key, 0, NEW.position)
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, NEW.position);
  END IF;
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION outbox_last_seq(OUT seq bigint) LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  EXECUTE 'SELECT last_value - (NOT is_called)::integer FROM ' || pg_get_serial_sequence('outbox_events', 'seq') INTO seq;
END $$;

CREATE OR REPLACE FUNCTION outbox_sequence_is_behind() RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  highest bigint;
  has_twins boolean;
BEGIN
  WITH unrouted AS MATERIALIZED (
    SELECT seq FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND origin_id IS NULL
    ORDER BY seq DESC LIMIT 20000)
  SELECT max(seq), (SELECT count(*) > count(DISTINCT seq) FROM unrouted) INTO highest, has_twins
  FROM (SELECT seq FROM unrouted
        UNION ALL (SELECT seq FROM outbox_events ORDER BY id LIMIT 100)
        UNION ALL (SELECT seq FROM outbox_events ORDER BY id DESC LIMIT 100)) AS sample
  WHERE seq < 4611686018427387904;
  RETURN has_twins OR coalesce(highest > outbox_last_seq(), false);
END $$;

CREATE OR REPLACE FUNCTION outbox_advance_sequence() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '2s' AS $$
DECLARE
  given bigint;
  beyond record;
  renumbered bigint;
BEGIN
  IF NOT outbox_sequence_is_behind() THEN
    RETURN;
  END IF;
  -- No row may get a number meanwhile.
  LOCK TABLE outbox_events IN SHARE ROW EXCLUSIVE MODE;
  given := outbox_last_seq();
  SELECT greatest(max(seq), given) AS highest, max(age(xmin)) AS age INTO beyond FROM outbox_events
  WHERE seq > given AND seq < 4611686018427387904;
  WITH unrouted AS MATERIALIZED (
    SELECT id, seq, age(xmin) AS age FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND origin_id IS NULL),
  twins AS (SELECT max(age) AS age FROM unrouted GROUP BY seq HAVING count(*) > 1),
  newer AS (
    SELECT id, row_number() OVER (ORDER BY seq) AS place FROM unrouted
    WHERE seq <= given AND age < least(beyond.age, (SELECT min(age) FROM twins)))
  UPDATE outbox_events e SET seq = beyond.highest + newer.place FROM newer WHERE e.id = newer.id;
  GET DIAGNOSTICS renumbered = ROW_COUNT;
  PERFORM setval(pg_get_serial_sequence('outbox_events', 'seq'), beyond.highest + renumbered);
END $$;

DROP TRIGGER outbox_events_due_in_wrong_unit ON outbox_events;
DROP FUNCTION outbox_refuse_unit;
CREATE TRIGGER outbox_events_inserted AFTER INSERT ON outbox_events FOR EACH ROW
WHEN (NEW.subscriber IS NULL AND (
  NEW.available_at NOT BETWEEN 9000000001 AND 999999999999999 OR NEW.lane <> '' OR NEW.suspect OR NEW.seq < 1
  OR num_nonnulls(NEW.processed_at, NEW.origin_id, NEW.position, NEW.lease_ms) > 0))
EXECUTE FUNCTION outbox_check_new_row();

CREATE TRIGGER outbox_events_rekeyed AFTER UPDATE OF ordering_key ON outbox_events FOR EACH ROW
WHEN (NEW.ordering_key IS DISTINCT FROM OLD.ordering_key AND NEW.processed_at IS NULL)
EXECUTE FUNCTION outbox_note_new_key();
