INSERT INTO outbox_migrations (version, name, breaking) VALUES (7, 'claims', true);

ALTER TYPE outbox_terms DROP ATTRIBUTE take_suspect, ADD ATTRIBUTE most_new_rows integer;
ALTER TYPE outbox_want ADD ATTRIBUTE take_suspect boolean;

DROP FUNCTION outbox_pick_routed, outbox_pick_waiting, outbox_route;

-- The functions are explained in ../functions/.

CREATE OR REPLACE FUNCTION outbox_route(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT after bigint[], OUT moved boolean,
  OUT read integer, OUT read_bytes bigint, OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  alike record;
  tids tid[];
  taken integer;
  w integer;
BEGIN
  moved := false;
  read := 0;
  read_bytes := 0;
  unmatched := 0;
  -- Rows with the same tag and subscriber have the same targets, so they are routed together.
  FOR alike IN
    SELECT event_tag, subscriber, array_agg(tid) AS tids, max(ARRAY[available_at, seq]) AS last,
           sum(bytes) AS bytes,
           -- A row that has a subscriber was routed by an earlier claim, whose lease has run out.
           CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END AS targets,
           ARRAY(SELECT name FROM outbox_subscribers WHERE paused) AS paused
    FROM (
      SELECT *, sum(bytes) OVER (ORDER BY available_at, seq ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
      FROM (
        SELECT ctid AS tid, available_at, seq, event_tag, subscriber, octet_length(payload) AS bytes
        FROM outbox_events
        WHERE lane = '' AND NOT suspect AND (available_at, seq) > (after[1], after[2])
          AND available_at <= terms.now_ms
          AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
          AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        ORDER BY available_at, seq LIMIT most FOR UPDATE SKIP LOCKED) AS due) AS sized
    WHERE bytes_before < terms.payload_bytes
    GROUP BY event_tag, subscriber ORDER BY min(seq)
  LOOP
    after := greatest(after, alike.last);
    read := read + cardinality(alike.tids);
    read_bytes := read_bytes + alike.bytes;
    IF cardinality(alike.targets) = 0 THEN
      UPDATE outbox_events SET lane = '*', claimed_until = NULL WHERE ctid = ANY (alike.tids);
      unmatched := unmatched + cardinality(alike.tids);
      moved := true;
    END IF;
    -- The first target comes last. Updating a row changes its ctid, which the copies are made by.
    FOR t IN REVERSE cardinality(alike.targets) .. 1 LOOP
      tids := alike.tids;
      IF t > 1 THEN
        WITH copied AS (
          INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at,
                                     available_at, subscriber, lane)
          SELECT id, seq, event_tag, payload, headers, created_at, available_at,
                 alike.targets[t], alike.targets[t]
          FROM outbox_events WHERE ctid = ANY (alike.tids) RETURNING ctid, seq)
        SELECT array_agg(ctid ORDER BY seq) INTO tids FROM copied;
      END IF;
      -- `w` is NULL if this claim has no demand for the subscriber, and then nothing is taken.
      w := array_position(terms.names, alike.targets[t]);
      taken := 0;
      IF alike.subscriber IS NULL AND alike.targets[t] <> ALL (alike.paused)
         AND (alike.event_tag = ANY (wants[w].exact) OR alike.event_tag ^@ ANY (wants[w].prefixes)) THEN
        taken := least(wants[w].room, cardinality(tids));
        wants[w].picked := wants[w].picked || tids[:taken];
        wants[w].room := wants[w].room - taken;
      END IF;
      IF taken < cardinality(tids) THEN
        moved := true;
        -- Only the appended rows must move. The copies were made in their lanes.
        UPDATE outbox_events SET subscriber = alike.targets[1], lane = alike.targets[1],
          attempts = outbox_own_attempts(attempts, subscriber, last_error)
        WHERE t = 1 AND ctid = ANY (tids[taken + 1:]);
      END IF;
    END LOOP;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION outbox_claim(terms outbox_terms, wants outbox_want[], cursors bigint[])
RETURNS SETOF outbox_claimed LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_sort = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
  last CONSTANT integer := cardinality(wants);
  most integer := terms.route_ahead;
  moved boolean := false;
  leased boolean := false;
  next_due_ms bigint;
  want outbox_want;
  has_unmatched boolean;
  waiting record;
  unmatched record;
  routed record;
  last_row outbox_claimed;
BEGIN
  terms.now_ms := outbox_time(terms.now_ms);
  IF NOT terms.only_new THEN
    waiting := outbox_pick_waiting(terms, wants, cursors);
    wants := waiting.wants;
    cursors := waiting.cursors;
    most := waiting.most;
    moved := waiting.moved;
    has_unmatched := waiting.has_unmatched;
  END IF;
  IF most > 0 THEN
    routed := outbox_pick_new(terms, most, wants, cursors[2 * last - 1:]);
    wants := routed.wants;
    cursors[2 * last - 1:] := routed.after;
    moved := moved OR routed.moved;
    -- Wanted rows may lie behind a pile of unmatched ones, so the whole pile is set aside first.
    has_unmatched := has_unmatched AND routed.unmatched < wants[last].room;
  END IF;
  IF has_unmatched THEN
    unmatched := outbox_pick_unmatched(terms, wants[last]);
    wants[last] := unmatched.want;
    moved := moved OR unmatched.moved;
  END IF;

  FOR w IN 1 .. last LOOP
    want := wants[w];
    CONTINUE WHEN cardinality(want.picked) = 0;
    leased := true;
    RETURN QUERY
    UPDATE outbox_events
    SET subscriber = nullif(want.subscriber, '*'), fence = terms.fence,
        claimed_until = terms.now_ms + want.lease_ms, lease_ms = want.lease_ms,
        -- A row whose lease ran out is claimed to be settled as a crash, which is no new attempt.
        lapsed = claimed_until IS NOT NULL AND subscriber IS NOT NULL,
        attempts = CASE WHEN claimed_until IS NOT NULL AND subscriber IS NOT NULL THEN attempts
                        WHEN want.subscriber = '*' THEN least(attempts, 2147483646) + 1
                        ELSE least(outbox_own_attempts(attempts, subscriber, last_error), 2147483646) + 1 END
    WHERE ctid = ANY (want.picked)
    RETURNING ctid, id, origin_id, event_tag, ordering_key, created_at, attempts,
      CASE WHEN octet_length(payload) <= terms.payload_limit_bytes THEN payload END,
      CASE WHEN octet_length(headers) <= terms.headers_limit_bytes THEN headers END,
      CASE WHEN lapsed OR suspect OR expiries <> 0 OR put_offs <> 0
                OR octet_length(payload) > terms.payload_limit_bytes
                OR octet_length(headers) > terms.headers_limit_bytes
           THEN ARRAY[lapsed::integer, suspect::integer, expiries, put_offs, octet_length(payload),
                      coalesce(octet_length(headers), 0)]::bigint[] END,
      coalesce(position, seq), w;
  END LOOP;

  IF NOT leased THEN
    IF moved IS NULL THEN
      -- Another claim is routing keyed rows, and some may be ours. The caller is to ask again.
      PERFORM pg_sleep(0.005);
      moved := true;
    ELSIF NOT (moved OR terms.only_new) THEN
      next_due_ms := outbox_next_due(terms.now_ms, terms.names || ''::text) - terms.now_ms;
    END IF;
  END IF;
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0)] || cursors;
  RETURN NEXT last_row;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_new(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT after bigint[], OUT moved boolean,
  OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  wants_before CONSTANT outbox_want[] := wants;
  read integer := 0;
  routed record;
BEGIN
  moved := false;
  unmatched := 0;
  LOOP
    routed := outbox_route(terms, most, wants, after);
    wants := routed.wants;
    after := routed.after;
    moved := moved OR routed.moved;
    unmatched := unmatched + routed.unmatched;
    read := read + routed.read;
    terms.payload_bytes := terms.payload_bytes - routed.read_bytes;
    EXIT WHEN routed.read < most OR terms.payload_bytes <= 0;

    SELECT least(min(room::bigint * read / taken), terms.most_new_rows - read) INTO most
    FROM (SELECT wants[w].room, wants_before[w].room - wants[w].room AS taken
          FROM generate_subscripts(wants, 1) AS w) AS demands
    WHERE taken > 0 HAVING 2 * sum(taken) >= read;
    -- A short round is not worth its statements.
    EXIT WHEN most IS NULL OR 2 * most < read;
  END LOOP;
END $$;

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

CREATE OR REPLACE FUNCTION outbox_pick_unmatched(terms outbox_terms, INOUT want outbox_want, OUT moved boolean)
LANGUAGE plpgsql AS $$
BEGIN
  want.picked := (outbox_pick_rows(terms, want, false, terms.now_ms, want.room, NULL)).tids;
  UPDATE outbox_events SET lane = ''
  WHERE ctid = ANY (want.picked) AND ordering_key IS NULL
    AND EXISTS (SELECT FROM outbox_subscriptions WHERE outbox_matches(tag, event_tag));
  moved := FOUND;
  IF moved THEN
    want.picked := '{}';
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_waiting(
  terms outbox_terms, INOUT wants outbox_want[], INOUT cursors bigint[], OUT most integer, OUT moved boolean,
  OUT has_unmatched boolean)
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  paused_names text[];
  has_new_keyed boolean;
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
  IF horizon IS NULL THEN
    most := 0;
  END IF;
END $$;
