-- Looks at the free, due rows of a lane behind the cursor `after`. `place` is the cursor just before the
-- oldest, or NULL if there is none. `has_groups` says whether one of them has a group, and `has_others`
-- whether a subscriber's lane has a due suspect or a ready key.
CREATE OR REPLACE FUNCTION outbox_oldest(
  terms outbox_terms, name text, after bigint[], OUT place bigint[], OUT has_groups boolean, OUT has_others boolean)
LANGUAGE plpgsql AS $$
DECLARE
  of_groups bigint[];
BEGIN
  SELECT (SELECT ARRAY[available_at, greatest(seq, -9223372036854775807) - 1] FROM outbox_events
          WHERE lane = name AND NOT suspect AND outbox_turn(lane, suspect, group_key) = ''
            AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
            AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
            AND outbox_is_free(claimed_until, lease_ms, fence, terms)
          ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED),
         (SELECT ARRAY[available_at, greatest(seq, -9223372036854775807) - 1] FROM outbox_events
          WHERE lane = name AND NOT suspect AND group_key IS NOT NULL
            AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
            AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
            AND outbox_is_free(claimed_until, lease_ms, fence, terms)
          ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED)
  INTO place, of_groups;
  place := least(place, of_groups);
  has_groups := of_groups IS NOT NULL;
  IF name <> '' THEN
    has_others := coalesce(
      (SELECT true FROM outbox_events
       WHERE lane = name AND suspect AND outbox_turn(lane, suspect, group_key) = '' AND available_at <= terms.now_ms
         AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
       ORDER BY available_at DESC LIMIT 1),
      (SELECT true FROM outbox_keys WHERE lane = name AND suspect AND group_key = '' AND ready_at <= terms.now_ms
       ORDER BY ready_at DESC LIMIT 1),
      (SELECT true FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at <= terms.now_ms
       ORDER BY ready_at DESC LIMIT 1),
      (SELECT true FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at <= terms.now_ms
       ORDER BY ready_at DESC LIMIT 1));
  END IF;
END $$;
