-- Whether rows have come here without their sequence, as they do by logical replication. Then some
-- have a `seq` that it has not reached, or that it has given out again. This reads only the rows
-- whose order is still open, and a few at each end of the table.
--
-- A `seq` from 2^62 on is a client's mistake. To follow it would use the sequence up.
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
