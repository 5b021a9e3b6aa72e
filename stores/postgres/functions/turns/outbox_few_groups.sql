-- All the groups that have a row or a key for the demand, if few rows and keys are due. Otherwise NULL.
-- It goes by time, and so never reads what is not due, however many groups have such rows.
CREATE OR REPLACE FUNCTION outbox_few_groups(terms outbox_terms, want outbox_want, after bigint[])
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  few CONSTANT integer := 100;
  groups CONSTANT text[] := ARRAY(
    (SELECT group_key FROM outbox_events
     WHERE lane = want.subscriber AND NOT suspect AND group_key IS NOT NULL
       AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
       AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
       AND outbox_is_free(claimed_until, lease_ms, fence, terms)
     ORDER BY available_at, seq LIMIT few)
    UNION ALL
    (SELECT group_key FROM outbox_keys k
     WHERE lane = want.subscriber AND group_key <> '' AND ready_at <= terms.now_ms
       AND (SELECT * FROM outbox_busy_head(terms, want, false, k.ordering_key, k.head)) IS NULL
     ORDER BY ready_at LIMIT few));
BEGIN
  IF cardinality(groups) >= few THEN
    RETURN NULL;
  END IF;
  RETURN groups || ARRAY(
    (SELECT ''::text FROM outbox_events
     WHERE lane = want.subscriber AND NOT suspect AND outbox_turn(lane, suspect, group_key) = ''
       AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
       AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
       AND outbox_is_free(claimed_until, lease_ms, fence, terms)
     ORDER BY available_at, seq LIMIT 1)
    UNION ALL
    (SELECT '' FROM outbox_keys k
     WHERE lane = want.subscriber AND NOT suspect AND group_key = '' AND ready_at <= terms.now_ms
       AND (SELECT * FROM outbox_busy_head(terms, want, false, k.ordering_key, k.head)) IS NULL
     ORDER BY ready_at LIMIT 1));
END $$;
