-- Brings back, for each of a demand's tags, as many parked rows and keys as it has room for. So the
-- oldest of them all are among those. Says whether there were rows.
CREATE OR REPLACE FUNCTION outbox_unpark(want outbox_want) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  starts CONSTANT text[] := ARRAY(
    SELECT outbox_parked_lane(want.subscriber, tag) FROM unnest(want.exact) AS tag
    UNION ALL
    SELECT rtrim(outbox_parked_lane(want.subscriber, prefix), '.') FROM unnest(want.prefixes) AS prefix);
BEGIN
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL WHERE ctid = ANY (ARRAY(
    SELECT tid FROM unnest(starts) AS start, LATERAL (
      SELECT ctid AS tid FROM outbox_keys WHERE parked_in >= start AND parked_in < start || 'g'
      ORDER BY parked_in LIMIT want.room FOR UPDATE SKIP LOCKED) AS parked));
  UPDATE outbox_events SET lane = want.subscriber WHERE ctid = ANY (ARRAY(
    SELECT tid FROM unnest(starts) AS start, LATERAL (
      SELECT ctid AS tid FROM outbox_events
      WHERE lane >= start AND lane < start || 'g'
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      ORDER BY lane, suspect, available_at, seq LIMIT want.room FOR UPDATE SKIP LOCKED) AS parked));
  RETURN FOUND;
END $$;
