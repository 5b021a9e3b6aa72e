-- Gives a demand rows of its lane that are free and were due by `until_ms`: either suspects, or the
-- others. It takes up to `quotas[i]` of the group `groups[i]`, and gives each row's i in `taken`.
--
-- It starts behind the cursor `after`, an {available_at, seq}, and moves that on. If it meets rows
-- that the demand does not handle, it parks them and sets `parked`.
CREATE OR REPLACE FUNCTION outbox_pick_rows(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, INOUT after bigint[],
  groups text[], quotas integer[], OUT taken integer[], OUT parked boolean)
LANGUAGE plpgsql AS $$
DECLARE
  found_rows record;
BEGIN
  SELECT max(ARRAY[available_at, seq]) FILTER (WHERE handled AND bytes_so_far <= want.bytes) AS last,
         array_agg(tid) FILTER (WHERE handled AND bytes_so_far <= want.bytes) AS tids,
         array_agg(n::integer) FILTER (WHERE handled AND bytes_so_far <= want.bytes) AS taken,
         max(bytes_so_far) FILTER (WHERE bytes_so_far <= want.bytes) AS bytes,
         max(bytes) FILTER (WHERE bytes_so_far > want.bytes) AS needed_bytes,
         array_agg(DISTINCT name) FILTER (WHERE NOT handled) AS clogged
  INTO found_rows
  FROM (
    SELECT *, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) AS bytes_so_far
    FROM unnest(groups, quotas) WITH ORDINALITY AS share (name, quota, n), LATERAL (
      SELECT ctid AS tid, available_at, seq, outbox_handles(want, event_tag) AS handled,
             CASE WHEN outbox_handles(want, event_tag) THEN outbox_bytes(payload, headers, terms) ELSE 0 END AS bytes
      FROM outbox_events
      WHERE lane = want.subscriber AND suspect = suspects AND outbox_turn(lane, suspect, group_key) = share.name
        AND (available_at, seq) > (coalesce(after[1], -9223372036854775808), coalesce(after[2], 0))
        AND available_at <= until_ms
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        AND (NOT suspects OR (outbox_handles(want, event_tag) AND coalesce(group_key, '') <> ALL (terms.shut)))
        AND ctid NOT IN (SELECT unnest(want.picked))
      ORDER BY available_at, seq LIMIT share.quota
      FOR UPDATE SKIP LOCKED) AS due) AS sized
  WHERE bytes_so_far - bytes <= want.bytes;
  parked := found_rows.clogged IS NOT NULL;
  IF parked THEN
    PERFORM outbox_park_rows(terms, want, after, found_rows.clogged);
  END IF;
  want := outbox_take(want, found_rows.tids, found_rows.bytes, found_rows.needed_bytes);
  after := coalesce(found_rows.last, after);
  taken := found_rows.taken;
END $$;
