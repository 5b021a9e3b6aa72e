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

CREATE OR REPLACE FUNCTION outbox_clear_new_row() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.seq <= 0 THEN
    NEW.seq := nextval(pg_get_serial_sequence('outbox_events', 'seq'));
  END IF;
  NEW.processed_at := nullif(greatest(NEW.processed_at, 0), 0);
  NEW.failed_at := nullif(greatest(NEW.failed_at, 0), 0);
  NEW.claimed_until := nullif(greatest(NEW.claimed_until, 0), 0);
  IF NEW.failed_at IS NULL THEN
    NEW.first_position := NULL;
    NEW.failures := NULL;
  END IF;
  NEW.attempts := greatest(NEW.attempts, 0);
  SELECT '', false, 0, 0, NULL, NULL, NULL
  INTO NEW.lane, NEW.suspect, NEW.expiries, NEW.put_offs, NEW.origin_id, NEW.position, NEW.lease_ms;
  RETURN NEW;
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
  SELECT greatest(max(seq), given) AS highest, min(age(xmin)) AS age INTO beyond FROM outbox_events
  WHERE seq > given AND seq < 4611686018427387904;
  WITH unrouted AS MATERIALIZED (
    SELECT id, seq, age(xmin) AS age FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND origin_id IS NULL),
  twins AS (SELECT max(age) AS age FROM unrouted GROUP BY seq HAVING count(*) > 1),
  newer AS (
    SELECT id, row_number() OVER (ORDER BY seq) AS place FROM unrouted
    WHERE age < least(beyond.age, (SELECT min(age) FROM twins)))
  UPDATE outbox_events e SET seq = beyond.highest + newer.place FROM newer WHERE e.id = newer.id;
  GET DIAGNOSTICS renumbered = ROW_COUNT;
  PERFORM setval(pg_get_serial_sequence('outbox_events', 'seq'), beyond.highest + renumbered);
END $$;

CREATE TRIGGER outbox_events_filled_in BEFORE INSERT ON outbox_events FOR EACH ROW
WHEN (NEW.subscriber IS NULL AND NEW.lane <> '*' AND (
  NEW.lane <> '' OR NEW.suspect OR NEW.seq <= 0 OR NEW.attempts < 0 OR NEW.expiries <> 0 OR NEW.put_offs <> 0
  OR num_nonnulls(NEW.processed_at, NEW.failed_at, NEW.origin_id, NEW.position, NEW.first_position,
                  NEW.claimed_until, NEW.failures) > 0))
EXECUTE FUNCTION outbox_clear_new_row();

CREATE TRIGGER outbox_events_rekeyed AFTER UPDATE OF ordering_key ON outbox_events FOR EACH ROW
WHEN (NEW.ordering_key IS DISTINCT FROM OLD.ordering_key AND NEW.processed_at IS NULL)
EXECUTE FUNCTION outbox_note_new_key();
