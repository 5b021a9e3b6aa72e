-- The first `most` groups from `first` on that have a row or a key for the demand, by name.
-- Each takes one step in an index, however many rows it has.
CREATE OR REPLACE FUNCTION outbox_next_groups(
  terms outbox_terms, want outbox_want, after bigint[], first text, most integer)
RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    WITH RECURSIVE
    of_rows (name, next) AS (
      SELECT NULL::text COLLATE "C", first COLLATE "C"
      UNION ALL
      SELECT met.name, met.name || chr(1) FROM of_rows, LATERAL (
        SELECT outbox_turn(lane, suspect, group_key) AS name FROM outbox_events
        WHERE lane = want.subscriber AND NOT suspect AND outbox_turn(lane, suspect, group_key) >= next
          AND available_at BETWEEN after[1] AND terms.now_ms AND (available_at > after[1] OR seq > after[2])
          AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
          AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        ORDER BY outbox_turn(lane, suspect, group_key), available_at, seq LIMIT 1) AS met),
    of_keys (name, next) AS (
      SELECT NULL::text COLLATE "C", first COLLATE "C"
      UNION ALL
      SELECT met.name, met.name || chr(1) FROM of_keys, LATERAL (
        SELECT group_key AS name FROM outbox_keys k
        WHERE lane = want.subscriber AND NOT suspect AND group_key >= next AND ready_at <= terms.now_ms
          AND (SELECT * FROM outbox_busy_head(terms, want, false, k.ordering_key, k.head)) IS NULL
        ORDER BY group_key, ready_at LIMIT 1) AS met)
    (SELECT name FROM of_rows OFFSET 1 LIMIT most) UNION (SELECT name FROM of_keys OFFSET 1 LIMIT most)
    ORDER BY name LIMIT most);
END $$;
