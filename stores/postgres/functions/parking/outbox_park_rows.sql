-- Parks the rows that a demand does not handle, among the next 5,000 of those groups in its lane
-- behind the cursor `after`. Suspects stay: a worker that handles one but cannot take it yet would bring
-- it back.
CREATE OR REPLACE FUNCTION outbox_park_rows(terms outbox_terms, want outbox_want, after bigint[], groups text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  unhandled CONSTANT tid[] := ARRAY(
    SELECT tid FROM unnest(groups) AS name, LATERAL (
      SELECT ctid AS tid, event_tag FROM outbox_events
      WHERE lane = want.subscriber AND NOT suspect AND outbox_turn(lane, suspect, group_key) = name
        AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
      ORDER BY available_at, seq LIMIT greatest(want.room, 5000) / cardinality(groups)) AS due
    WHERE NOT outbox_handles(want, event_tag));
BEGIN
  UPDATE outbox_events SET lane = outbox_parked_lane(want.subscriber, event_tag)
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_events WHERE ctid = ANY (unhandled) FOR UPDATE SKIP LOCKED));
END $$;
