-- Routes new keyed rows, and fills the demands with rows that were routed before. It leaves out those
-- that take turns, and gives their numbers in `in_turns`: a demand does if it has a gate, or if rows
-- wait in its lane while groups do there or among the new rows.
--
-- `most` is how many new rows should be routed afterwards, and `has_new_groups` whether any of those
-- has a group. `moved` says whether rows or keys were moved. It is NULL if none were, but another claim
-- is routing. `has_unmatched` says whether a row that no subscription matches is due. `locked_keys`
-- and `has_more_keyed` are as in `outbox_route_keyed`.
CREATE OR REPLACE FUNCTION outbox_pick_waiting(
  terms outbox_terms, INOUT wants outbox_want[], takers outbox_taker[], INOUT cursors bigint[], OUT most integer,
  OUT moved boolean, OUT has_unmatched boolean, OUT locked_keys text[], OUT has_more_keyed boolean,
  OUT has_new_groups boolean, OUT in_turns integer[], OUT gated text[], OUT closed text[])
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  paused_names text[];
  with_groups text[];
  has_new_keyed boolean;
  has_parked boolean;
  has_backlog boolean;
  oldest record := outbox_oldest(terms, '', cursors[2 * unmatched - 1:]);
  -- Routed rows go first only if they are no newer than this, so that neither kind starves.
  horizon CONSTANT bigint[] := oldest.place;
  own record;
BEGIN
  moved := false;
  most := terms.route_ahead;
  in_turns := '{}';
  has_new_groups := oldest.has_groups;
  IF has_new_groups THEN
    cursors[2 * unmatched - 1:] := horizon;
  END IF;
  SELECT ARRAY(SELECT name FROM outbox_subscribers WHERE paused OR rebuild > 0),
         ARRAY(SELECT DISTINCT name FROM unnest(terms.names) AS name, LATERAL (
           SELECT FROM outbox_limits l WHERE subscriber = name AND outbox_binds(l, terms.now_ms) LIMIT 1) AS gate)
  INTO paused_names, gated;
  closed := paused_names;
  IF terms.only_new THEN
    closed := closed || gated;
    RETURN;
  END IF;

  SELECT (SELECT true FROM outbox_events
          WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
            AND seq >= coalesce((SELECT start_seq FROM outbox_router WHERE NOT terms.from_oldest), -9223372036854775808)
          ORDER BY seq DESC LIMIT 1),
         (SELECT true FROM outbox_events
          WHERE lane = '*' AND NOT suspect AND outbox_turn(lane, suspect, group_key) = '' AND available_at <= terms.now_ms
            AND processed_at IS NULL AND failed_at IS NULL
          ORDER BY available_at DESC LIMIT 1),
         (SELECT true FROM outbox_events
          WHERE lane > '*' AND lane < '+'
            AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
          ORDER BY lane DESC LIMIT 1)
         OR (SELECT true FROM outbox_keys WHERE parked_in IS NOT NULL ORDER BY parked_in DESC LIMIT 1)
  INTO has_new_keyed, has_unmatched, has_parked;
  IF has_new_keyed THEN
    SELECT * INTO locked_keys, moved, has_more_keyed FROM outbox_route_keyed(terms.payload_bytes, terms.from_oldest, '{}');
  END IF;
  FOR mine IN 1 .. CASE WHEN has_parked THEN unmatched - 1 ELSE 0 END LOOP
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    IF outbox_unpark(wants[mine]) THEN
      cursors[2 * mine - 1] := -9223372036854775808;
      -- If a gate keeps these rows back, those of other groups may still be parked.
      moved := moved OR wants[mine].subscriber = ANY (gated);
    END IF;
  END LOOP;
  with_groups := ARRAY(
    SELECT name FROM unnest(terms.names) WITH ORDINALITY AS demand (name, n)
    WHERE has_new_groups OR name = ANY (gated)
       OR (SELECT true FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at <= terms.now_ms
           ORDER BY ready_at DESC LIMIT 1)
       OR (SELECT true FROM outbox_events
           WHERE lane = name AND NOT suspect AND group_key IS NOT NULL AND available_at <= terms.now_ms
             AND (available_at, seq) > (cursors[2 * n - 1], cursors[2 * n])
             AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
           ORDER BY available_at DESC LIMIT 1));

  FOR mine IN 1 .. unmatched - 1 LOOP
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    IF wants[mine].subscriber = ANY (with_groups) THEN
      oldest := outbox_oldest(terms, wants[mine].subscriber, cursors[2 * mine - 1 : 2 * mine]);
      has_backlog := oldest.place IS NOT NULL OR oldest.has_others IS TRUE;
      IF has_backlog OR wants[mine].subscriber = ANY (gated) THEN
        in_turns := in_turns || mine;
        -- New rows will be put in the lane, so its cursor stays before them too.
        cursors[2 * mine - 1 : 2 * mine] := coalesce(least(oldest.place, horizon), cursors[2 * mine - 1 : 2 * mine]);
        IF takers[mine].takes_batch
           OR (has_backlog AND NOT (takers[mine].skips_lane AND wants[mine].subscriber = ANY (gated))) THEN
          closed := closed || wants[mine].subscriber;
          -- The lane gains fewer rows than it gives, so that in the end rows are leased where they lie again.
          most := greatest(most, 100, wants[mine].room / CASE WHEN oldest.place IS NULL THEN 1 ELSE 4 END);
        ELSE
          most := greatest(most, least(wants[mine].room, takers[mine].prompt_rows));
        END IF;
        CONTINUE;
      END IF;
    END IF;
    own := outbox_pick_routed(terms, coalesce(horizon[1], terms.now_ms), wants[mine], cursors[2 * mine - 1 : 2 * mine]);
    wants[mine] := own.want;
    -- Copies that were leased as they were made lie in the lane too. If the lane had nothing, its
    -- cursor catches up with that of the new rows, so that later claims skip those copies.
    cursors[2 * mine - 1 : 2 * mine] := greatest(own.after,
      CASE WHEN cardinality(wants[mine].picked) = 0 AND wants[mine].needed_bytes = 0 AND NOT own.corrected
           THEN cursors[2 * unmatched - 1:] END);
    moved := moved OR own.corrected;
    most := greatest(most, wants[mine].room);
  END LOOP;
  IF horizon IS NULL THEN
    most := 0;
  END IF;
END $$;
