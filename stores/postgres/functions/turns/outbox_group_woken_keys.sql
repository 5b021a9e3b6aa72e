-- A requeue, a replay or a rebuild makes keys that are ready at 0, and have no group. This gives the
-- first of them the group of their first row, and makes them ready at -1, so that it meets each once.
-- Says whether there were any.
CREATE OR REPLACE FUNCTION outbox_group_woken_keys(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE outbox_keys SET ready_at = -1, group_key = coalesce(outbox_first_group(lane, ordering_key, head), '')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at = 0
    LIMIT 1000 FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;
