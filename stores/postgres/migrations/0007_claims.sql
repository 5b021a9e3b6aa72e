INSERT INTO outbox_migrations (version, name, breaking) VALUES (7, 'claims', true);

ALTER TYPE outbox_terms DROP ATTRIBUTE take_suspect;
ALTER TYPE outbox_want ADD ATTRIBUTE take_suspect boolean;

DROP FUNCTION outbox_pick_routed;

-- The functions are explained in ../functions/.

CREATE OR REPLACE FUNCTION outbox_pick_routed(
  terms outbox_terms, horizon bigint, INOUT want outbox_want, INOUT after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  source text;
  rows record;
  runs record;
  tids tid[];
BEGIN
  corrected := false;
  -- Most sources are empty most of the time, and one query finds those that are not. Keys go before
  -- rows under an even fence, and behind them under an odd one.
  FOR source IN
    SELECT name FROM (VALUES ('suspect row', 0, true, false), ('suspect key', 1, true, true),
                             ('rows', 3, false, false), ('keys', 2 + 2 * (terms.fence & 1), false, true))
      AS sources (name, turn, suspects, keyed)
    WHERE (want.take_suspect OR NOT suspects) AND CASE
      WHEN keyed THEN (
        SELECT true FROM outbox_keys k
        WHERE k.lane = want.subscriber AND k.suspect = suspects AND k.ready_at <= terms.now_ms
        ORDER BY k.ready_at DESC LIMIT 1)
      ELSE (
        SELECT true FROM outbox_events e
        WHERE e.lane = want.subscriber AND e.suspect = suspects AND e.available_at <= terms.now_ms
          AND (e.available_at, e.seq) > (CASE WHEN suspects THEN -9223372036854775808 ELSE after[1] END, after[2])
          AND e.processed_at IS NULL AND e.failed_at IS NULL AND (e.ordering_key IS NULL OR e.lane = '*')
        ORDER BY e.available_at DESC LIMIT 1) END
    ORDER BY turn
  LOOP
    CONTINUE WHEN want.room = 0 OR (source ^@ 'suspect' AND NOT want.take_suspect);
    IF source = 'suspect row' THEN
      tids := (outbox_pick_rows(terms, want, true, terms.now_ms, 1, NULL)).tids;
    ELSIF source = 'rows' THEN
      rows := outbox_pick_rows(terms, want, false, horizon, want.room, after);
      after := rows.after;
      tids := rows.tids;
    ELSE
      runs := CASE source WHEN 'keys' THEN outbox_pick_keyed(terms, want, false, horizon, want.room)
                          ELSE outbox_pick_keyed(terms, want, true, terms.now_ms, 1) END;
      corrected := corrected OR runs.corrected;
      tids := runs.tids;
    END IF;
    want.take_suspect := want.take_suspect AND NOT (source ^@ 'suspect' AND cardinality(tids) > 0);
    want.picked := want.picked || tids;
    want.room := want.room - cardinality(tids);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_waiting(
  terms outbox_terms, INOUT wants outbox_want[], INOUT cursors bigint[], OUT most integer, OUT moved boolean)
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  paused_names text[];
  has_new_keyed boolean;
  has_unmatched boolean;
  horizon bigint;
  own record;
BEGIN
  SELECT ARRAY(SELECT name FROM outbox_subscribers WHERE paused),
         (SELECT true FROM outbox_events
          WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
          ORDER BY seq DESC LIMIT 1),
         (SELECT true FROM outbox_events
          WHERE lane = '*' AND NOT suspect AND available_at <= terms.now_ms
            AND processed_at IS NULL AND failed_at IS NULL
          ORDER BY available_at DESC LIMIT 1),
         -- The oldest new row. Routed rows go first only if they are no newer, so that neither kind
         -- starves.
         (SELECT available_at FROM outbox_events
          WHERE lane = '' AND NOT suspect AND available_at <= terms.now_ms
            AND (available_at, seq) > (cursors[2 * unmatched - 1], cursors[2 * unmatched])
            AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
            AND outbox_is_free(claimed_until, lease_ms, fence, terms)
          ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED)
  INTO paused_names, has_new_keyed, has_unmatched, horizon;
  moved := CASE WHEN has_new_keyed THEN outbox_route_keyed(terms.payload_bytes) ELSE false END;
  most := terms.route_ahead;

  FOR mine IN 1 .. unmatched - 1 LOOP
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    own := outbox_pick_routed(terms, coalesce(horizon, terms.now_ms), wants[mine], cursors[2 * mine - 1 : 2 * mine]);
    wants[mine] := own.want;
    -- Copies that were leased as they were made lie in the lane too. If the lane gave nothing, its
    -- cursor catches up with that of the new rows, so that later claims skip those copies.
    cursors[2 * mine - 1 : 2 * mine] := greatest(own.after,
      CASE WHEN cardinality(wants[mine].picked) = 0 THEN cursors[2 * unmatched - 1:] END);
    moved := moved OR own.corrected;
    most := greatest(most, wants[mine].room);
  END LOOP;
  IF has_unmatched THEN
    wants[unmatched].picked :=
      (outbox_pick_rows(terms, wants[unmatched], false, terms.now_ms, wants[unmatched].room, NULL)).tids;
  END IF;
  IF horizon IS NULL THEN
    most := 0;
  END IF;
END $$;
