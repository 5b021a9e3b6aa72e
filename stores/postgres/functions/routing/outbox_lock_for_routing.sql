-- Locks the new rows `tids`, whose ordering keys are `keys`, and their keys in the lanes that they
-- will go to. Returns the keys for which another transaction has one of those locked.
--
-- A key that another claim holds is not among them. It is soon free, and the router waits for it.
CREATE OR REPLACE FUNCTION outbox_lock_for_routing(tids tid[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  of_locked_rows CONSTANT text[] := ARRAY(
    SELECT key FROM unnest(tids, keys) AS fresh (tid, key)
    WHERE tid NOT IN (SELECT ctid FROM outbox_events WHERE ctid = ANY (tids) FOR UPDATE SKIP LOCKED));
  lanes text[];
  claims xid[] := '{}';
BEGIN
  SELECT array_agg(target), array_agg(key) INTO lanes, keys
  FROM (
    SELECT DISTINCT target, key
    FROM (SELECT event_tag, subscriber, array_agg(ordering_key) AS own_keys FROM outbox_events
          WHERE ctid = ANY (tids) GROUP BY event_tag, subscriber) AS alike,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target,
      unnest(own_keys) AS key) AS lines;

  -- The second pass tries what the first could not lock, knowing which transactions are claims.
  FOR pass IN 1 .. 2 LOOP
    SELECT array_agg(target), array_agg(key) INTO lanes, keys FROM unnest(lanes, keys) AS line (target, key)
    WHERE CASE WHEN NOT EXISTS (SELECT FROM outbox_keys WHERE lane = target AND ordering_key = key
                                FOR UPDATE SKIP LOCKED)
               THEN (SELECT NOT xmax = ANY (claims) FROM outbox_keys WHERE lane = target AND ordering_key = key) END;
    EXIT WHEN keys IS NULL OR pass = 2;
    claims := outbox_running_claims();
  END LOOP;
  RETURN ARRAY(SELECT DISTINCT unnest(of_locked_rows || keys));
END $$;
