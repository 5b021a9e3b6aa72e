-- Moves a sequence that is behind past all rows. The keyed rows that it has numbered meanwhile, and
-- that are not routed yet, move behind the others.
--
-- Those are the rows that were written after the first one whose number the sequence has not
-- reached, and after each whose number it has given out again. An update makes a row look newer.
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
