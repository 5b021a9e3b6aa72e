-- Among a lane's first keys that are marked as suspects', unmarks those that no longer start with one.
-- Their rows would otherwise wait until the demand may take a suspect. Says whether there were any.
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
