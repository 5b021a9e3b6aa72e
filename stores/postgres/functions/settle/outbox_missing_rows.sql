-- Those of the rows that have been deleted. The others cannot be until the transaction ends.
-- One that has written nothing is left so, and gets no answer.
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
