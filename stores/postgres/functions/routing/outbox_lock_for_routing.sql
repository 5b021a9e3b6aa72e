-- Locks the new rows `tids`, whose ordering keys are `keys`. Returns the keys for which another
-- transaction has locked one of those rows, or the key itself in a lane that its rows will go to.
CREATE OR REPLACE FUNCTION outbox_lock_for_routing(tids tid[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  locked tid[];
  lanes text[];
  lanes_keys text[];
BEGIN
  WITH own AS MATERIALIZED (
    SELECT ctid AS tid, event_tag, subscriber, ordering_key FROM outbox_events WHERE ctid = ANY (tids) FOR UPDATE SKIP LOCKED)
  SELECT ARRAY(SELECT tid FROM own), array_agg(target), array_agg(key) INTO locked, lanes, lanes_keys
  FROM (
    SELECT DISTINCT target, key
    FROM (SELECT event_tag, subscriber, array_agg(ordering_key) AS own_keys FROM own GROUP BY event_tag, subscriber) AS alike,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target,
      unnest(own_keys) AS key) AS lines;
  RETURN ARRAY(
    SELECT key FROM unnest(tids, keys) AS fresh (tid, key)
    WHERE cardinality(locked) < cardinality(tids) AND tid NOT IN (SELECT unnest(locked))
    UNION SELECT unnest(outbox_locked_keys(lanes, lanes_keys)));
END $$;
