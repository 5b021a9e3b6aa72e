INSERT INTO outbox_migrations (version, name, breaking) VALUES (11, 'turns', true);

ALTER TYPE outbox_terms ADD ATTRIBUTE wait_timeout_ms bigint, ADD ATTRIBUTE closed text[], ADD ATTRIBUTE shut text[];
ALTER TYPE outbox_claimed ADD ATTRIBUTE group_key text;
CREATE TYPE outbox_taker AS (
  turn text, places bigint, prompt_rows integer, takes_batch boolean, more_slack_ms bigint, is_new boolean,
  skips_lane boolean, leases jsonb, kept_back boolean, held boolean, shut_groups integer, opens_at bigint,
  rate_opens_at bigint, start_by bigint, on_ramp boolean);

DROP FUNCTION outbox_claim, outbox_pick_rows, outbox_pick_runs, outbox_pick_waiting, outbox_park_keys,
  outbox_park_rows, outbox_route;

-- The functions are explained in ../functions/.

CREATE OR REPLACE FUNCTION outbox_busy_head(
  terms outbox_terms, want outbox_want, suspects boolean, key text, head bigint)
RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
  SELECT true FROM (
    SELECT failed_at, available_at, suspect, claimed_until, lease_ms, fence, event_tag, group_key FROM outbox_events
    WHERE lane = want.subscriber AND ordering_key = key AND position >= head AND processed_at IS NULL
    ORDER BY position LIMIT 1) AS first
  WHERE failed_at IS NULL AND available_at <= terms.now_ms AND suspect = suspects
    AND NOT (outbox_is_free(claimed_until, lease_ms, fence, terms)
             AND (NOT suspects OR coalesce(group_key, '') <> ALL (terms.shut))
             AND (outbox_handles(want, event_tag) OR (NOT suspects AND claimed_until IS NULL)))
$$;

CREATE OR REPLACE FUNCTION outbox_claim(terms outbox_terms, wants outbox_want[], takers outbox_taker[], cursors bigint[])
RETURNS SETOF outbox_claimed LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_sort = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
  last CONSTANT integer := cardinality(wants);
  is_manual CONSTANT boolean := terms.now_ms IS NOT NULL;
  moved boolean;
  leased boolean := false;
  opens_at bigint;
  next_due_ms bigint;
  needs bigint[];
  want outbox_want;
  has_unmatched boolean;
  waiting record;
  unmatched record;
  routed record;
  turns record;
  mine integer;
  last_row outbox_claimed;
BEGIN
  terms.now_ms := outbox_time(terms.now_ms);
  waiting := outbox_pick_waiting(terms, wants, takers, cursors);
  terms.closed := waiting.closed;
  wants := waiting.wants;
  cursors := waiting.cursors;
  moved := waiting.moved;
  has_unmatched := waiting.has_unmatched;
  last_row.payload := to_json(nullif(waiting.locked_keys[:10], '{}'));
  IF waiting.most > 0 THEN
    IF waiting.has_new_groups THEN
      routed := outbox_route_in_turns(terms, waiting.most, wants, takers[last], cursors[2 * last - 1:]);
      takers[last] := routed.taker;
    ELSE
      routed := outbox_pick_new(terms, waiting.most, wants, cursors[2 * last - 1:]);
      cursors[2 * last - 1:] := routed.after;
    END IF;
    wants := routed.wants;
    moved := moved OR routed.moved;
    has_unmatched := has_unmatched AND routed.unmatched < wants[last].room;
  END IF;
  FOREACH mine IN ARRAY waiting.in_turns LOOP
    turns := outbox_pick_lane(terms, wants[mine], takers[mine], cursors[2 * mine - 1 : 2 * mine],
                              wants[mine].subscriber = ANY (waiting.gated));
    wants[mine] := turns.want;
    takers[mine] := turns.taker;
    moved := moved OR turns.corrected;
    opens_at := least(opens_at, takers[mine].opens_at);
  END LOOP;
  IF has_unmatched THEN
    unmatched := outbox_pick_unmatched(terms, wants[last]);
    wants[last] := unmatched.want;
    moved := moved OR unmatched.moved;
  END IF;

  FOR w IN 1 .. last LOOP
    want := wants[w];
    needs[w] := want.needed_bytes;
    CONTINUE WHEN cardinality(want.picked) = 0;
    leased := true;
    IF takers[w].leases IS NOT NULL THEN
      takers[w] := outbox_charge(terms, want, takers[w], CASE WHEN is_manual THEN terms.now_ms
        ELSE floor(date_part('epoch', clock_timestamp()) * 1000)::bigint END);
    END IF;
    RETURN QUERY
    UPDATE outbox_events
    SET subscriber = nullif(want.subscriber, '*'), fence = terms.fence,
        claimed_until = terms.now_ms + want.lease_ms, lease_ms = want.lease_ms,
        lapsed = claimed_until IS NOT NULL AND subscriber IS NOT NULL,
        attempts = CASE WHEN claimed_until IS NOT NULL AND subscriber IS NOT NULL THEN attempts
                        WHEN want.subscriber = '*' THEN least(attempts, 2147483646) + 1
                        ELSE least(outbox_own_attempts(attempts, subscriber, last_error, fence), 2147483646) + 1 END
    WHERE ctid = ANY (want.picked)
    RETURNING ctid, id, origin_id, event_tag, ordering_key, created_at, attempts,
      CASE WHEN octet_length(payload) <= terms.payload_limit_bytes THEN payload END,
      CASE WHEN octet_length(headers) <= terms.headers_limit_bytes THEN headers END,
      CASE WHEN lapsed OR suspect OR expiries <> 0 OR put_offs <> 0 OR had_before
                OR octet_length(payload) > terms.payload_limit_bytes
                OR octet_length(headers) > terms.headers_limit_bytes
           THEN ARRAY[lapsed::integer, suspect::integer, expiries, put_offs, octet_length(payload),
                      coalesce(octet_length(headers), 0), (had_before IS TRUE)::integer]::bigint[] END,
      coalesce(position, seq), w, group_key;
  END LOOP;

  IF NOT leased THEN
    IF moved IS NULL THEN
      PERFORM pg_sleep(0.005);
      moved := true;
    ELSIF NOT (moved OR terms.only_new) THEN
      next_due_ms := least(opens_at, outbox_next_due(terms.now_ms, terms.names || ''::text)) - terms.now_ms;
    END IF;
  END IF;
  IF waiting.has_new_groups OR cardinality(waiting.in_turns) > 0 THEN
    SELECT json_agg(json_build_object('turn', t.turn, 'gated', t.leases IS NOT NULL, 'kept_back', t.kept_back IS TRUE,
      'held', t.held IS TRUE, 'shut_groups', coalesce(t.shut_groups, 0), 'rate_wait', t.rate_opens_at - terms.now_ms,
      'on_ramp', t.on_ramp IS TRUE, 'start_by', t.start_by - terms.now_ms))
    INTO last_row.headers FROM unnest(takers) AS t;
  END IF;
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0)] || needs || cursors;
  RETURN NEXT last_row;
END $$;

CREATE OR REPLACE FUNCTION outbox_next_due(now_ms bigint, lanes text[])
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT min(least(
      (SELECT available_at FROM outbox_events
       WHERE lane = name AND NOT suspect AND outbox_turn(lane, suspect, group_key) = '' AND available_at > now_ms
         AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
       ORDER BY available_at LIMIT 1),
      (SELECT available_at FROM outbox_events
       WHERE lane = name AND NOT suspect AND group_key IS NOT NULL AND available_at > now_ms
         AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
       ORDER BY available_at LIMIT 1),
      (SELECT ready_at FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at > now_ms
       ORDER BY ready_at LIMIT 1),
      (SELECT ready_at FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at > now_ms
       ORDER BY ready_at LIMIT 1)))
    FROM unnest(lanes) AS name);
END $$;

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

CREATE OR REPLACE FUNCTION outbox_pick_keyed(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  room CONSTANT integer := CASE WHEN suspects THEN 1 ELSE want.room END;
  wanted CONSTANT integer := least(greatest(want.keys, 1), room);
  runs record := outbox_pick_runs(terms, want, suspects, until_ms, '{""}', ARRAY[room], wanted, '{}', false);
  taken CONSTANT integer := want.room - (runs.want).room;
BEGIN
  corrected := runs.corrected;
  IF taken < room AND cardinality(runs.seen) = wanted THEN
    runs := outbox_pick_runs(terms, runs.want, suspects, until_ms, '{""}', ARRAY[room - taken],
      greatest((room - taken) / greatest(taken / wanted, 1), 1), runs.seen, false);
    corrected := corrected OR runs.corrected;
  END IF;
  want := runs.want;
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
    routed := outbox_route(terms, most, '{}', wants, after);
    wants := routed.wants;
    after := routed.after;
    moved := moved OR routed.moved;
    unmatched := unmatched + routed.unmatched;
    read := read + routed.read;
    terms.payload_bytes := terms.payload_bytes - routed.read_bytes;
    EXIT WHEN routed.read < most OR terms.payload_bytes <= 0;

    SELECT least(min(fills_in), terms.most_new_rows - read) INTO most
    FROM (
      SELECT fills_in, sum(taken) OVER (ORDER BY fills_in) AS taken_by_full, sum(taken) OVER () AS taken_by_all
      FROM (
        SELECT taken, least(room::bigint * read / taken, floor(bytes::numeric * read / nullif(taken_bytes, 0))) AS fills_in
        FROM (SELECT wants[w].room, wants_before[w].room - wants[w].room AS taken,
                     wants[w].bytes, wants_before[w].bytes - wants[w].bytes AS taken_bytes
              FROM generate_subscripts(wants, 1) AS w) AS demands
        WHERE taken > 0) AS takers) AS ranked
    WHERE 2 * taken_by_full >= taken_by_all HAVING 2 * max(taken_by_all) >= read;
    EXIT WHEN most IS NULL OR 2 * most < read;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_routed(
  terms outbox_terms, horizon bigint, INOUT want outbox_want, INOUT after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  source record;
  runs record;
  lane_rows record;
BEGIN
  corrected := CASE WHEN want.take_suspect THEN false ELSE outbox_acquit_keys(want.subscriber) END;
  FOR source IN
    SELECT suspects, keyed
    FROM (VALUES (0, true, false), (1, true, true), (3, false, false), (2 + 2 * (terms.fence & 1), false, true))
      AS sources (turn, suspects, keyed)
    WHERE CASE WHEN suspects THEN want.take_suspect ELSE horizon IS NOT NULL END AND CASE
      WHEN keyed THEN (
        SELECT true FROM outbox_keys k
        WHERE k.lane = want.subscriber AND k.suspect = suspects AND k.group_key = '' AND k.ready_at <= terms.now_ms
        ORDER BY k.ready_at DESC LIMIT 1)
      ELSE (
        SELECT true FROM outbox_events e
        WHERE e.lane = want.subscriber AND e.suspect = suspects AND outbox_turn(e.lane, e.suspect, e.group_key) = ''
          AND e.available_at <= terms.now_ms
          AND (e.available_at, e.seq) > (CASE WHEN suspects THEN -9223372036854775808 ELSE after[1] END, after[2])
          AND e.processed_at IS NULL AND e.failed_at IS NULL AND (e.ordering_key IS NULL OR e.lane = '*')
        ORDER BY e.available_at DESC LIMIT 1) END
    ORDER BY turn
  LOOP
    CONTINUE WHEN want.room = 0 OR (source.suspects AND cardinality(want.picked) > 0);
    IF source.keyed THEN
      runs := outbox_pick_keyed(terms, want, source.suspects,
                                CASE WHEN source.suspects THEN terms.now_ms ELSE horizon END);
      want := runs.want;
      corrected := corrected OR runs.corrected;
    ELSIF source.suspects THEN
      want := (outbox_pick_rows(terms, want, true, terms.now_ms, NULL, '{""}', '{1}')).want;
    ELSE
      lane_rows := outbox_pick_rows(terms, want, false, horizon, after, '{""}', ARRAY[want.room]);
      want := lane_rows.want;
      after := lane_rows.after;
      corrected := corrected OR lane_rows.parked;
    END IF;
  END LOOP;
END $$;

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

CREATE OR REPLACE FUNCTION outbox_pick_runs(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, groups text[], quotas integer[],
  wanted integer, INOUT seen text[], strictly boolean, OUT taken integer[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  owners integer[];
  shares integer[];
  found_rows record;
BEGIN
  SELECT coalesce(array_agg(key), '{}'), array_agg(n), array_agg(least(want.run, quota / cardinality(keys)))
  INTO seen, owners, shares
  FROM unnest(groups, quotas) WITH ORDINALITY AS share (name, quota, n),
    LATERAL (SELECT ARRAY(
      SELECT k.ordering_key FROM outbox_keys k
      WHERE k.lane = want.subscriber AND k.suspect = suspects AND k.group_key = share.name AND k.ready_at <= until_ms
        AND k.ordering_key NOT IN (SELECT unnest(seen))
        AND (SELECT * FROM outbox_busy_head(terms, want, suspects, k.ordering_key, k.head)) IS NULL
      ORDER BY k.ready_at LIMIT least(wanted, share.quota) FOR UPDATE SKIP LOCKED) AS keys OFFSET 0) AS locked,
    unnest(keys) AS key;
  corrected := false;
  IF cardinality(seen) = 0 THEN
    RETURN;
  END IF;

  WITH chosen AS MATERIALIZED (
    SELECT k.ctid AS key_tid, locked.owner, run.*,
           sum(run.bytes) OVER (ORDER BY locked.n) <= want.bytes AS fits
    FROM unnest(seen, owners, shares) WITH ORDINALITY AS locked (key, owner, share, n),
    LATERAL (SELECT ctid, * FROM outbox_keys
             WHERE lane = want.subscriber AND ordering_key = locked.key LIMIT 1) AS k,
    LATERAL (
      SELECT array_agg(tid) FILTER (WHERE takes) AS tids,
             coalesce(sum(bytes) FILTER (WHERE takes), 0) AS bytes,
             max(bytes) FILTER (WHERE first) AS first_bytes,
             max(bytes) FILTER (WHERE unbroken AND NOT takes AND bytes_so_far - bytes <= want.bytes) AS needed_bytes,
             bool_or(first AND NOT handled) AS unhandled,
             min(position) AS head,
             bool_or(suspect) FILTER (WHERE first) AS suspect,
             coalesce(min(group_key) FILTER (WHERE first AND NOT suspect), '') AS group_key,
             CASE WHEN NOT bool_or(dead AND first)
                  THEN max(available_at) FILTER (WHERE takes OR first) END AS ready_at
      FROM (
        SELECT *, row_number() OVER so_far = 1 AS first,
               bool_and(runnable) OVER so_far AND bool_and(leased) OVER so_far = bool_or(leased) OVER so_far
               AS unbroken,
               sum(bytes) OVER so_far AS bytes_so_far
        FROM (
          SELECT e.ctid AS tid, e.position, e.available_at, e.suspect, e.group_key,
                 outbox_bytes(e.payload, e.headers, terms) AS bytes,
                 e.failed_at IS NOT NULL AS dead, e.claimed_until IS NOT NULL AS leased,
                 e.failed_at IS NULL AND e.available_at <= terms.now_ms AND e.suspect = suspects
                 AND outbox_is_free(e.claimed_until, e.lease_ms, e.fence, terms)
                 AND (NOT strictly OR coalesce(e.group_key, '') = k.group_key)
                 AND outbox_handles(want, e.event_tag) AS runnable,
                 outbox_handles(want, e.event_tag) AS handled
          FROM outbox_events e
          WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position >= k.head
            AND e.processed_at IS NULL
          ORDER BY e.position LIMIT locked.share) AS first_rows
        WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)) AS marked,
      LATERAL (SELECT unbroken AND bytes_so_far <= want.bytes AS takes) AS judged) AS run),
  runs AS MATERIALIZED (
    SELECT *, CASE WHEN fits AND tids IS NOT NULL THEN NOT tids <@ ARRAY(
                SELECT ctid FROM outbox_events WHERE ctid = ANY (tids) FOR UPDATE SKIP LOCKED) ELSE false END AS held
    FROM chosen),
  emptied AS (
    DELETE FROM outbox_keys k USING runs WHERE k.ctid = runs.key_tid AND runs.head IS NULL),
  advanced AS (
    UPDATE outbox_keys k
    SET ready_at = CASE WHEN runs.held THEN terms.now_ms + 1000 ELSE runs.ready_at END,
        head = runs.head, suspect = runs.suspect, group_key = runs.group_key
    FROM runs WHERE k.ctid = runs.key_tid AND runs.head IS NOT NULL AND (runs.fits OR runs.tids IS NULL))
  SELECT ARRAY(SELECT unnest(tids) FROM runs WHERE fits AND NOT held) AS tids,
         ARRAY(SELECT owner FROM runs, unnest(tids) WHERE fits AND NOT held) AS taken,
         (SELECT sum(bytes) FROM runs WHERE fits AND NOT held) AS bytes,
         (SELECT max(CASE WHEN fits OR tids IS NULL THEN needed_bytes ELSE first_bytes END) FROM runs) AS needed_bytes,
         EXISTS (SELECT FROM runs WHERE held OR (runs.tids IS NULL AND runs.needed_bytes IS NULL)) AS corrected,
         EXISTS (SELECT FROM runs WHERE unhandled) AS has_unhandled
  INTO found_rows;
  IF found_rows.has_unhandled THEN
    PERFORM outbox_park_keys(terms, want, seen, groups);
  END IF;
  want := outbox_take(want, found_rows.tids, found_rows.bytes::bigint, found_rows.needed_bytes);
  taken := found_rows.taken;
  corrected := found_rows.corrected;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_unmatched(terms outbox_terms, INOUT want outbox_want, OUT moved boolean)
LANGUAGE plpgsql AS $$
BEGIN
  want := (outbox_pick_rows(terms, want, false, terms.now_ms, NULL, '{""}', ARRAY[want.room])).want;
  UPDATE outbox_events SET lane = ''
  WHERE ctid = ANY (want.picked) AND ordering_key IS NULL
    AND EXISTS (SELECT FROM outbox_subscriptions WHERE outbox_matches(tag, event_tag));
  moved := FOUND;
  IF moved THEN
    want.picked := '{}';
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_waiting(
  terms outbox_terms, INOUT wants outbox_want[], takers outbox_taker[], INOUT cursors bigint[], OUT most integer,
  OUT moved boolean, OUT has_unmatched boolean, OUT locked_keys text[], OUT has_new_groups boolean,
  OUT in_turns integer[], OUT gated text[], OUT closed text[])
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  paused_names text[];
  with_groups text[];
  has_new_keyed boolean;
  has_parked boolean;
  has_backlog boolean;
  oldest record := outbox_oldest(terms, '', cursors[2 * unmatched - 1:]);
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
    SELECT * INTO moved, locked_keys FROM outbox_route_keyed(terms.payload_bytes, '{}');
  END IF;
  FOR mine IN 1 .. CASE WHEN has_parked THEN unmatched - 1 ELSE 0 END LOOP
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    IF outbox_unpark(wants[mine]) THEN
      cursors[2 * mine - 1] := -9223372036854775808;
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
        cursors[2 * mine - 1 : 2 * mine] := coalesce(least(oldest.place, horizon), cursors[2 * mine - 1 : 2 * mine]);
        IF takers[mine].takes_batch
           OR (has_backlog AND NOT (takers[mine].skips_lane AND wants[mine].subscriber = ANY (gated))) THEN
          closed := closed || wants[mine].subscriber;
          most := greatest(most, 100, wants[mine].room / CASE WHEN oldest.place IS NULL THEN 1 ELSE 4 END);
        ELSE
          most := greatest(most, least(wants[mine].room, takers[mine].prompt_rows));
        END IF;
        CONTINUE;
      END IF;
    END IF;
    own := outbox_pick_routed(terms, coalesce(horizon[1], terms.now_ms), wants[mine], cursors[2 * mine - 1 : 2 * mine]);
    wants[mine] := own.want;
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

CREATE OR REPLACE FUNCTION outbox_admissions(terms outbox_terms, name text, taker outbox_taker, scopes text[])
RETURNS TABLE (scope text, events bigint, obstacle text, until bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY
  SELECT gate.scope,
    CASE WHEN cause IS NULL THEN least(2147483647, by_ramp, by_rate, CASE WHEN NOT taker.takes_batch THEN by_handlers END)
         ELSE 0 END, cause,
    CASE WHEN held_until > terms.now_ms THEN held_until
         WHEN cause = 'rate' THEN first_started_by + rate_window_ms
         WHEN cause IS NOT NULL THEN (taker.leases -> gate.scope ->> 2)::bigint END
  FROM outbox_barriers(name, scopes) AS gate,
    LATERAL (SELECT coalesce(sum(s.events), 0) AS started, min(started_by) AS first_started_by FROM outbox_starts s
             WHERE s.subscriber = name AND s.scope = gate.scope AND step_ends > terms.now_ms - rate_window_ms
               AND started_by > terms.now_ms - rate_window_ms AND started_by <= terms.now_ms + 60000) AS starts,
    LATERAL (SELECT coalesce((taker.leases -> gate.scope ->> 0)::bigint, 0) AS handlers,
                    coalesce((taker.leases -> gate.scope ->> 1)::bigint, 0) AS leased OFFSET 0) AS in_use,
    LATERAL (SELECT CASE WHEN ramp IS NOT NULL THEN least(ramp - leased, taker.places) END AS by_ramp,
                    (rate_events - started)::bigint AS by_rate,
                    CASE WHEN max_running IS NOT NULL
                         THEN least(max_running - handlers, greatest(taker.places, greatest(max_running / 2, 1) - handlers))
                    END AS by_handlers OFFSET 0) AS left_by,
    LATERAL (SELECT CASE WHEN held_until > terms.now_ms OR by_ramp <= 0 THEN 'held' WHEN by_rate <= 0 THEN 'rate'
                         WHEN by_handlers <= 0 THEN 'max_running' END AS cause OFFSET 0) AS judged;
END $$;

CREATE OR REPLACE FUNCTION outbox_barriers(name text, scopes text[])
RETURNS SETOF outbox_limits LANGUAGE plpgsql STABLE AS $$
DECLARE
  each_group CONSTANT outbox_limits := (SELECT l FROM outbox_limits l WHERE subscriber = name AND scope = '*');
BEGIN
  RETURN QUERY
  SELECT name, asked, coalesce(own.max_running, (shared).max_running), own.held_until, own.ramp,
    coalesce(own.rate_events, (shared).rate_events), coalesce(own.rate_window_ms, (shared).rate_window_ms),
    coalesce(own.rate_slack_ms, (shared).rate_slack_ms), coalesce(own.rate_step_ms, (shared).rate_step_ms), ''::text
  FROM unnest(scopes) AS asked
    LEFT JOIN LATERAL (SELECT * FROM outbox_limits WHERE subscriber = name AND scope = asked LIMIT 1) AS own ON true,
    LATERAL (SELECT CASE WHEN asked <> '' THEN each_group END AS shared) AS defaults;
END $$;

CREATE OR REPLACE FUNCTION outbox_charge(terms outbox_terms, want outbox_want, INOUT taker outbox_taker, charged_ms bigint)
LANGUAGE plpgsql AS $$
DECLARE
  soonest bigint;
BEGIN
  WITH picked AS MATERIALIZED (
    SELECT id, coalesce(group_key, '') AS group_key, claimed_until IS NOT NULL AND subscriber IS NOT NULL AS expired
    FROM outbox_events WHERE ctid = ANY (want.picked)),
  permitted AS (
    INSERT INTO outbox_permits (subscriber, fence, in_batch, row_ids)
    SELECT want.subscriber, terms.fence, taker.takes_batch, ARRAY(SELECT id FROM picked) WHERE taker.leases <> '{}'),
  counts AS (
    SELECT array_agg(scope) AS scopes, array_agg(events) AS events FROM (
      SELECT scope, count(*) AS events FROM picked, unnest(ARRAY['', ':' || group_key]) AS scope
      WHERE NOT expired GROUP BY scope) AS by_scope),
  noted AS (
    INSERT INTO outbox_starts AS s (subscriber, scope, step_ends, started_by, events, expires_at)
    SELECT want.subscriber, scope, step_ends, started_by, events[ordinality], step_ends + rate_window_ms
    FROM counts, outbox_barriers(want.subscriber, scopes) WITH ORDINALITY,
      LATERAL (SELECT charged_ms + rate_slack_ms + taker.more_slack_ms AS started_by) AS latest,
      LATERAL (SELECT (started_by / rate_step_ms + 1) * rate_step_ms AS step_ends) AS rounded
    WHERE rate_events IS NOT NULL
    ON CONFLICT (subscriber, scope, step_ends) DO UPDATE
    SET events = s.events + excluded.events, started_by = greatest(s.started_by, excluded.started_by),
        expires_at = greatest(s.expires_at, excluded.expires_at)
    RETURNING started_by)
  SELECT min(started_by) INTO soonest FROM noted;
  taker.start_by := soonest;
  INSERT INTO outbox_turns AS t VALUES (want.subscriber, taker.turn)
  ON CONFLICT (subscriber) DO UPDATE SET group_key = excluded.group_key WHERE t.group_key <> excluded.group_key;
END $$;

CREATE OR REPLACE FUNCTION outbox_enter_gate(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[])
LANGUAGE plpgsql AS $$
DECLARE
  counts boolean;
  paces boolean;
  admission record;
  oldest record;
BEGIN
  taker.leases := '{}';
  IF NOT outbox_lock_gate(terms, want.subscriber) THEN
    want.room := 0;
    taker.opens_at := terms.now_ms + 100;
    RETURN;
  END IF;
  DELETE FROM outbox_limits WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_limits
    WHERE subscriber = want.subscriber AND scope <> '' AND held_until <= terms.now_ms
      AND num_nonnulls(max_running, rate_events, ramp) = 0 FOR UPDATE SKIP LOCKED));
  DELETE FROM outbox_starts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_starts WHERE expires_at <= terms.now_ms ORDER BY expires_at FOR UPDATE SKIP LOCKED));
  DELETE FROM outbox_permits p WHERE subscriber = want.subscriber
    AND (SELECT true FROM outbox_events WHERE id = ANY (p.row_ids) AND fence = p.fence AND claimed_until IS NOT NULL
         LIMIT 1) IS NULL;

  SELECT count(coalesce(max_running, ramp)) > 0, count(rate_events) > 0, count(ramp) > 0
  INTO counts, paces, taker.on_ramp FROM outbox_limits WHERE subscriber = want.subscriber;
  IF taker.is_new OR taker.on_ramp THEN
    taker.turn := coalesce((SELECT group_key FROM outbox_turns WHERE subscriber = want.subscriber), taker.turn);
  END IF;
  IF counts THEN
    WITH groups AS (SELECT ':' || group_key AS scope, handlers, leased, first_lease_ends
                    FROM outbox_leases(want.subscriber, terms.now_ms))
    SELECT jsonb_object_agg(scope, ARRAY[handlers, leased, first_lease_ends]) INTO taker.leases
    FROM (SELECT * FROM groups
          UNION ALL
          SELECT '', sum(handlers)::bigint, sum(leased)::bigint, min(first_lease_ends) FROM groups) AS scopes;
  END IF;

  SELECT * INTO admission FROM outbox_admissions(terms, want.subscriber, taker, '{""}');
  want.room := least(want.room, admission.events, CASE WHEN paces THEN taker.prompt_rows END,
                     CASE WHEN taker.takes_batch THEN want.run END);
  IF counts AND NOT taker.takes_batch THEN
    want.run := 1;
  END IF;
  IF want.room = 0 THEN
    oldest := outbox_oldest(terms, want.subscriber, after);
    taker.kept_back := oldest.place IS NOT NULL OR oldest.has_others;
    taker.held := (SELECT held_until > terms.now_ms FROM outbox_limits WHERE subscriber = want.subscriber AND scope = '');
    taker.opens_at := admission.until;
    taker.rate_opens_at := CASE WHEN admission.obstacle = 'rate' AND taker.kept_back THEN admission.until END;
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_leases(name text, now_ms bigint)
RETURNS TABLE (group_key text, handlers bigint, leased bigint, first_lease_ends bigint) LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
  RETURN QUERY
  SELECT e.group_key, count(DISTINCT p.fence) FILTER (WHERE p.in_batch) + count(*) FILTER (WHERE NOT p.in_batch),
         count(*), min(e.claimed_until)
  FROM outbox_permits p, LATERAL (
    SELECT coalesce(r.group_key, '') AS group_key, claimed_until FROM outbox_events r
    WHERE id = ANY (p.row_ids) AND fence = p.fence
      AND claimed_until > now_ms AND claimed_until <= now_ms + 2 * lease_ms OFFSET 0) AS e
  WHERE p.subscriber = name GROUP BY e.group_key;
END $$;

CREATE OR REPLACE FUNCTION outbox_lock_gate(terms outbox_terms, name text) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
  key CONSTANT bigint := hashtextextended(name, 'outbox_limits'::regclass::oid::bigint);
  frozen integer;
BEGIN
  PERFORM pg_advisory_xact_lock(key);
  RETURN true;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  SELECT pid INTO frozen FROM pg_locks JOIN pg_stat_activity USING (pid)
  WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = key
    AND datname = current_database() AND usename = current_user AND wait_event = 'ClientWrite'
    AND xact_start < clock_timestamp() - terms.wait_timeout_ms * interval '1ms';
  IF FOUND THEN
    PERFORM pg_terminate_backend(frozen);
  END IF;
  RETURN false;
END $$;

CREATE OR REPLACE FUNCTION outbox_pass_groups(
  terms outbox_terms, name text, INOUT taker outbox_taker, INOUT groups text[], OUT allowed bigint[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
  judged record;
BEGIN
  SELECT array_agg(substr(scope, 2)) FILTER (WHERE events > 0) AS groups,
         array_agg(events) FILTER (WHERE events > 0) AS allowed, count(*) FILTER (WHERE events = 0) AS shut,
         min(until) AS opens_at, min(until) FILTER (WHERE obstacle = 'rate') AS rate_opens_at
  INTO judged FROM outbox_admissions(terms, name, taker, ARRAY(SELECT ':' || unnest(groups)));
  groups := judged.groups;
  allowed := judged.allowed;
  taker.kept_back := taker.kept_back IS TRUE OR judged.shut > 0;
  taker.shut_groups := coalesce(taker.shut_groups, 0) + judged.shut;
  taker.opens_at := least(taker.opens_at, judged.opens_at);
  taker.rate_opens_at := least(taker.rate_opens_at, judged.rate_opens_at);
END $$;

CREATE OR REPLACE FUNCTION outbox_pass_picked(
  terms outbox_terms, INOUT want outbox_want, taker outbox_taker, OUT moved boolean)
LANGUAGE plpgsql AS $$
DECLARE
  picked CONSTANT tid[] := want.picked;
BEGIN
  WITH groups AS (
    SELECT ':' || coalesce(group_key, '') AS scope, array_agg(tid) AS tids, min(n) AS first
    FROM unnest(picked) WITH ORDINALITY AS r (tid, n) JOIN outbox_events e ON e.ctid = r.tid GROUP BY group_key),
  allowed AS MATERIALIZED (
    SELECT jsonb_object_agg(scope, events) AS events
    FROM outbox_admissions(terms, want.subscriber, taker, ARRAY(SELECT scope FROM groups)))
  SELECT ARRAY(SELECT tid FROM groups, allowed, unnest(tids[:(events ->> scope)::integer]) WITH ORDINALITY AS r (tid, turn)
               ORDER BY turn, first LIMIT want.room)
  INTO want.picked;
  moved := cardinality(want.picked) < cardinality(picked);
  IF moved THEN
    UPDATE outbox_events SET subscriber = want.subscriber, lane = want.subscriber, claimed_until = NULL,
      attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
    WHERE ctid = ANY (ARRAY(SELECT unnest(picked) EXCEPT SELECT unnest(want.picked))) AND subscriber IS NULL;
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_tidy_keys(terms outbox_terms, name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  first_ready CONSTANT tid[] := ARRAY(
    (SELECT ctid FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at <= terms.now_ms
     ORDER BY ready_at LIMIT 100)
    UNION ALL
    (SELECT ctid FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at <= terms.now_ms
     ORDER BY ready_at LIMIT 100));
  locked tid[];
BEGIN
  IF cardinality(first_ready) = 0 THEN
    RETURN false;
  END IF;
  locked := ARRAY(
    SELECT ctid FROM outbox_keys k
    WHERE ctid = ANY (first_ready) AND outbox_first_group(k.lane, k.ordering_key, k.head) IS DISTINCT FROM group_key
    FOR UPDATE SKIP LOCKED);
  WITH found_keys AS MATERIALIZED (
    SELECT ctid AS tid, outbox_first_group(lane, ordering_key, head) AS first_group FROM outbox_keys WHERE ctid = ANY (locked)),
  emptied AS (DELETE FROM outbox_keys USING found_keys WHERE ctid = tid AND first_group IS NULL)
  UPDATE outbox_keys SET group_key = first_group FROM found_keys WHERE ctid = tid AND first_group IS NOT NULL;
  RETURN cardinality(locked) > 0;
END $$;

CREATE OR REPLACE FUNCTION outbox_park_keys(terms outbox_terms, want outbox_want, seen text[], groups text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  candidates CONSTANT tid[] := ARRAY(
    SELECT tid FROM unnest(groups) AS name, LATERAL (
      SELECT ctid AS tid FROM outbox_keys
      WHERE lane = want.subscriber AND NOT suspect AND group_key = name AND ready_at <= terms.now_ms
      ORDER BY ready_at LIMIT 5000 / cardinality(groups)) AS ready
    UNION ALL
    SELECT (SELECT ctid FROM outbox_keys WHERE lane = want.subscriber AND ordering_key = key) FROM unnest(seen) AS key);
  locked CONSTANT tid[] := ARRAY(
    SELECT ctid FROM outbox_keys k WHERE ctid = ANY (candidates) AND outbox_awaited_tag(want, k) IS NOT NULL
    FOR UPDATE SKIP LOCKED);
BEGIN
  WITH waiting AS MATERIALIZED (
    SELECT ctid AS tid, outbox_awaited_tag(want, k) AS tag FROM outbox_keys k WHERE ctid = ANY (locked))
  UPDATE outbox_keys SET ready_at = NULL, parked_in = outbox_parked_lane(lane, tag)
  FROM waiting WHERE ctid = tid AND tag IS NOT NULL;
END $$;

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

CREATE OR REPLACE FUNCTION outbox_route(
  terms outbox_terms, most integer, given tid[], INOUT wants outbox_want[], INOUT after bigint[],
  OUT moved boolean, OUT read integer, OUT read_bytes bigint, OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  alike record;
  tids tid[];
  taken integer;
  taken_bytes bigint;
  w integer;
BEGIN
  moved := false;
  read := 0;
  read_bytes := 0;
  unmatched := 0;
  FOR alike IN
    WITH due AS (
      SELECT * FROM (
        SELECT ctid AS tid, available_at, seq, event_tag, subscriber, outbox_bytes(payload, headers, terms) AS bytes
        FROM outbox_events
        WHERE lane = '' AND NOT suspect AND outbox_turn(lane, suspect, group_key) = ''
          AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
          AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
          AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        ORDER BY available_at, seq LIMIT most FOR UPDATE SKIP LOCKED) AS oldest
      UNION ALL
      SELECT tid, available_at, seq, event_tag, subscriber, outbox_bytes(payload, headers, terms)
      FROM unnest(given) AS tid JOIN outbox_events e ON e.ctid = tid),
    large AS MATERIALIZED (SELECT outbox_fan_out(array_agg(event_tag)) AS fan_out FROM due WHERE bytes > 1024)
    SELECT event_tag, subscriber, array_agg(tid) AS tids, max(ARRAY[available_at, seq]) AS last,
           array_agg(bytes) AS sizes, sum(bytes) AS bytes, sum(written) AS written,
           CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END AS targets
    FROM (
      SELECT *, sum(written) OVER (ROWS UNBOUNDED PRECEDING) - written AS bytes_before
      FROM (SELECT *, bytes * coalesce((fan_out ->> event_tag)::bigint, 1) AS written FROM due, large) AS copied) AS sized
    WHERE bytes_before < terms.payload_bytes
    GROUP BY event_tag, subscriber ORDER BY min(seq)
  LOOP
    after := greatest(after, alike.last);
    read := read + cardinality(alike.tids);
    read_bytes := read_bytes + alike.written;
    IF cardinality(alike.targets) = 0 THEN
      UPDATE outbox_events SET lane = '*', claimed_until = NULL WHERE ctid = ANY (alike.tids);
      unmatched := unmatched + cardinality(alike.tids);
      moved := true;
    END IF;
    FOR t IN REVERSE cardinality(alike.targets) .. 1 LOOP
      tids := alike.tids;
      IF t > 1 THEN
        WITH copied AS (
          INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at,
                                     available_at, group_key, subscriber, lane)
          SELECT id, seq, event_tag, payload, headers, created_at, available_at, group_key,
                 alike.targets[t], alike.targets[t]
          FROM unnest(alike.tids) AS tid JOIN outbox_events e ON e.ctid = tid RETURNING ctid)
        SELECT array_agg(ctid) INTO tids FROM copied;
      END IF;
      w := array_position(terms.names, alike.targets[t]);
      taken := 0;
      IF alike.subscriber IS NULL AND alike.targets[t] <> ALL (terms.closed)
         AND outbox_handles(wants[w], alike.event_tag) THEN
        taken := cardinality(tids);
        taken_bytes := alike.bytes;
        IF taken > wants[w].room OR taken_bytes > wants[w].bytes THEN
          SELECT count(*), max(so_far) INTO taken, taken_bytes
          FROM (SELECT sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS so_far
                FROM unnest(alike.sizes[:wants[w].room]) AS size) AS sums
          WHERE so_far <= wants[w].bytes;
        END IF;
        wants[w] := outbox_take(wants[w], tids[:taken], taken_bytes, NULL);
      END IF;
      IF taken < cardinality(tids) THEN
        moved := true;
        UPDATE outbox_events SET subscriber = alike.targets[1], lane = alike.targets[1],
          claimed_until = CASE WHEN subscriber IS NOT NULL THEN claimed_until END,
          attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
        WHERE t = 1 AND ctid = ANY (tids[taken + 1:]);
      END IF;
    END LOOP;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION outbox_route_keyed(payload_bytes bigint, OUT routed boolean, INOUT locked_keys text[])
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
  last_position bigint;
  oldest record;
  locked text[];
  fresh tid[];
  alike record;
  targets text[];
BEGIN
  SELECT position INTO last_position FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  LOOP
    WITH waiting AS (
      SELECT ctid AS tid, seq, ordering_key, event_tag, octet_length(payload) + coalesce(octet_length(headers), 0) AS bytes
      FROM outbox_events
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND ordering_key NOT IN (SELECT unnest(locked_keys))
      ORDER BY seq LIMIT 5000),
    large AS MATERIALIZED (SELECT outbox_fan_out(array_agg(event_tag)) AS fan_out FROM waiting WHERE bytes > 1024)
    SELECT coalesce(array_agg(tid), '{}') AS tids, array_agg(ordering_key) AS keys INTO oldest
    FROM (
      SELECT *, sum(written) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - written AS bytes_before
      FROM (SELECT *, bytes * coalesce((fan_out ->> event_tag)::bigint, 1) AS written FROM waiting, large) AS copied) AS sized
    WHERE bytes_before < payload_bytes;
    locked := outbox_lock_for_routing(oldest.tids, oldest.keys);
    locked_keys := locked_keys || locked;
    fresh := ARRAY(SELECT tid FROM unnest(oldest.tids, oldest.keys) AS r (tid, key)
                   WHERE key NOT IN (SELECT unnest(locked)));
    EXIT WHEN 2 * cardinality(fresh) >= cardinality(oldest.tids);
  END LOOP;
  UPDATE outbox_router SET position = position + cardinality(fresh);

  FOR alike IN
    SELECT e.event_tag, e.subscriber, array_agg(f.tid) AS tids, array_agg(last_position + f.n) AS positions
    FROM unnest(fresh) WITH ORDINALITY AS f (tid, n) JOIN outbox_events e ON e.ctid = f.tid
    GROUP BY e.event_tag, e.subscriber
  LOOP
    targets := CASE WHEN alike.subscriber IS NULL THEN outbox_targets(alike.event_tag)
                    ELSE ARRAY[alike.subscriber] END;
    IF cardinality(targets) = 0 THEN
      UPDATE outbox_events e
      SET lane = '*', first_position = CASE WHEN e.last_error IS NULL THEN r.position ELSE e.first_position END
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid;
      CONTINUE;
    END IF;
    WITH placed AS (
      UPDATE outbox_events e SET subscriber = targets[1], lane = targets[1], position = r.position,
        attempts = outbox_own_attempts(e.attempts, e.subscriber, e.last_error, e.fence)
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid
      RETURNING e.id, e.seq, e.event_tag, e.payload, e.headers, e.created_at, e.available_at,
                e.ordering_key, e.group_key, e.position),
    copied AS (
      INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                                 ordering_key, group_key, position, subscriber, lane)
      SELECT placed.*, further, further FROM unnest(targets[2:]) AS further, placed)
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head, group_key)
    SELECT target, ordering_key, min(available_at), last_position,
           coalesce((array_agg(group_key ORDER BY position))[1], '')
    FROM unnest(targets) AS target, placed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE
    SET ready_at = CASE WHEN excluded.ready_at < k.ready_at THEN excluded.ready_at ELSE k.ready_at END,
        group_key = CASE WHEN k.suspect OR k.group_key = excluded.group_key THEN k.group_key
                         ELSE coalesce(outbox_first_group(k.lane, k.ordering_key, k.head), excluded.group_key) END
    WHERE excluded.ready_at < k.ready_at OR excluded.group_key <> k.group_key;
  END LOOP;
  routed := cardinality(fresh) > 0;
EXCEPTION WHEN lock_not_available THEN
  locked := outbox_keys_being_added(fresh);
  routed := false;
  IF cardinality(locked) > 0 THEN
    SELECT * INTO routed, locked_keys FROM outbox_route_keyed(payload_bytes, locked_keys || locked);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
  added text[];
  waiting uuid[];
BEGIN
  PERFORM FROM outbox_router FOR UPDATE;
  IF EXISTS (SELECT FROM outbox_renames WHERE former = ANY (names)) THEN
    RAISE 'the subscriber was renamed, so use its present name';
  END IF;
  INSERT INTO outbox_subscribers (name) SELECT unnest(names) ON CONFLICT DO NOTHING;
  WITH fresh AS (
    INSERT INTO outbox_subscriptions (subscriber, tag) SELECT * FROM unnest(names, tags)
    ON CONFLICT DO NOTHING RETURNING tag)
  SELECT array_agg(tag) INTO added FROM fresh;
  IF added IS NULL THEN
    RETURN;
  END IF;

  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL, failed_at = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END,
      attempts = CASE WHEN fence IS NULL THEN attempts ELSE 0 END
  WHERE ((lane = '*' AND processed_at IS NULL AND failed_at IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NOT NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));

  WITH fresh AS NOT MATERIALIZED (
    SELECT id, seq, ordering_key, first_position FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND subscriber IS NULL AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag))),
  judged AS (
    SELECT id, first_position, bool_and(first_position IS NOT NULL) OVER (PARTITION BY ordering_key ORDER BY seq) AS placed
    FROM fresh WHERE EXISTS (SELECT FROM fresh WHERE first_position IS NOT NULL)),
  unplaced AS (
    UPDATE outbox_events SET first_position = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM judged WHERE first_position IS NOT NULL AND NOT placed)))
  SELECT array_agg(id) INTO waiting FROM judged WHERE placed;

  PERFORM outbox_make_room(now_ms, array_agg(target), array_agg(ordering_key), array_agg(first_position))
  FROM outbox_events, unnest(outbox_targets(event_tag)) AS target WHERE id = ANY (waiting);
  INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                             ordering_key, group_key, position, subscriber, lane)
  SELECT id, seq, event_tag, payload, headers, created_at, available_at, ordering_key, group_key,
         first_position, further, further
  FROM outbox_events, unnest((outbox_targets(event_tag))[2:]) AS further WHERE id = ANY (waiting);
  UPDATE outbox_events
  SET subscriber = (outbox_targets(event_tag))[1], lane = (outbox_targets(event_tag))[1],
      position = first_position, attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
  WHERE id = ANY (waiting);
END $$;

CREATE OR REPLACE FUNCTION outbox_binds(gate outbox_limits, now_ms bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT num_nonnulls(gate.max_running, gate.rate_events, gate.ramp) > 0 OR gate.scope <> '' OR gate.held_until > now_ms
$$;

CREATE OR REPLACE FUNCTION outbox_append_notices(
  now_ms bigint, row_ids uuid[], fences bigint[], ids uuid[], tags text[], payloads text[], all_headers text[],
  takers text[]) RETURNS void
LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
BEGIN
  WITH wanted AS MATERIALIZED (
    SELECT n.row_id, n.id, n.tag, n.payload, n.headers, e.group_key, present.taker
    FROM unnest(row_ids, fences, ids, tags, payloads, all_headers, takers) AS n (row_id, fence, id, tag, payload, headers, taker)
    JOIN outbox_events e ON e.id = n.row_id AND e.fence = n.fence AND e.claimed_until IS NOT NULL,
      LATERAL (SELECT coalesce((SELECT name FROM outbox_renames WHERE former = n.taker), n.taker) AS taker) AS present
    WHERE (n.taker IS NULL OR e.compensated IS NOT TRUE)
      AND EXISTS (SELECT FROM outbox_subscriptions s
                  WHERE s.subscriber = coalesce(present.taker, s.subscriber) AND outbox_matches(s.tag, n.tag))
    FOR UPDATE OF e),
  marked AS (
    UPDATE outbox_events SET compensated = true WHERE id = ANY (ARRAY(SELECT row_id FROM wanted WHERE taker IS NOT NULL)))
  INSERT INTO outbox_events (id, event_tag, payload, headers, group_key, created_at, available_at, subscriber, lane)
  SELECT id, tag, coalesce(payload, (SELECT dead.payload FROM outbox_events dead WHERE dead.id = row_id)), headers,
         group_key, now_ms, now_ms, taker, coalesce(taker, '')
  FROM wanted ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION outbox_deal(
  terms outbox_terms, INOUT want outbox_want, after bigint[], INOUT groups text[], INOUT allowed bigint[],
  INOUT seen text[], again boolean, strictly boolean, OUT last text, OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  share CONSTANT integer := want.room / cardinality(groups);
  keys integer := CASE WHEN again THEN share ELSE greatest(want.keys / cardinality(groups), share / 10, 1) END;
  keys_first CONSTANT boolean := hashint8(terms.fence) < 0;
  tries CONSTANT boolean[] := CASE WHEN keys_first THEN '{t,t,t,t,f}'::boolean[] ELSE '{f,t,t,t,t}' END;
  has_keys boolean := want.subscriber <> '';
  quotas integer[] := ARRAY(SELECT least(share, most) FROM unnest(groups, allowed) AS each_group (name, most));
  first_quotas CONSTANT integer[] := quotas;
  with_keys integer[] := '{}';
  keyed boolean;
  found_rows record;
  runs record;
  taken integer[];
BEGIN
  corrected := false;
  FOREACH keyed IN ARRAY tries LOOP
    CONTINUE WHEN 0 = ALL (quotas) OR want.needed_bytes > 0 OR (keyed AND NOT has_keys);
    IF keyed THEN
      runs := outbox_pick_runs(terms, want, false, terms.now_ms, groups, quotas, keys, seen, strictly);
      want := runs.want;
      seen := seen || runs.seen;
      corrected := corrected OR runs.corrected;
      taken := runs.taken;
      with_keys := with_keys || taken;
      has_keys := runs.corrected;
      keys := 4 * keys;
    ELSE
      found_rows := outbox_pick_rows(terms, want, false, terms.now_ms, after, groups, quotas);
      want := found_rows.want;
      corrected := corrected OR found_rows.parked;
      taken := found_rows.taken;
    END IF;
    CONTINUE WHEN taken IS NULL;
    quotas := ARRAY(
      SELECT sum(rows) FROM (SELECT * FROM unnest(quotas) WITH ORDINALITY
                             UNION ALL SELECT -1, unnest(taken)) AS parts (rows, n) GROUP BY n ORDER BY n);
  END LOOP;

  SELECT groups[max(n)], array_agg(name) FILTER (WHERE has_more), array_agg(most - took) FILTER (WHERE has_more)
  INTO last, groups, allowed
  FROM unnest(groups, allowed, first_quotas, quotas) WITH ORDINALITY AS each_group (name, most, quota, unused, n),
    LATERAL (SELECT quota - unused AS took) AS counted,
    LATERAL (SELECT (unused = 0 OR n = ANY (with_keys)) AND most IS DISTINCT FROM took AS has_more) AS judged
  WHERE took > 0;
END $$;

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

CREATE OR REPLACE FUNCTION outbox_pick_lane(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[], gated boolean,
  OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  entered record;
  suspects record;
  own_group text[];
  passed record;
  turns record;
BEGIN
  corrected := outbox_group_woken_keys(want.subscriber);
  IF gated THEN
    corrected := outbox_tidy_keys(terms, want.subscriber) OR corrected;
    want.room := want.room + cardinality(want.picked);
    entered := outbox_enter_gate(terms, want, taker, after);
    want := entered.want;
    taker := entered.taker;
  END IF;
  IF cardinality(want.picked) > 0 THEN
    passed := outbox_pass_picked(terms, want, taker);
    want := passed.want;
    corrected := corrected OR passed.moved;
    RETURN;
  END IF;
  IF want.room = 0 OR (gated AND taker.skips_lane) THEN
    RETURN;
  END IF;

  LOOP
    suspects := outbox_pick_routed(terms, NULL, want, after);
    corrected := corrected OR suspects.corrected;
    EXIT WHEN NOT gated OR cardinality((suspects.want).picked) = 0;
    own_group := ARRAY(SELECT coalesce(group_key, '') FROM outbox_events WHERE ctid = ANY ((suspects.want).picked));
    passed := outbox_pass_groups(terms, want.subscriber, taker, own_group);
    taker := passed.taker;
    IF cardinality(passed.groups) > 0 THEN
      want := suspects.want;
      RETURN;
    END IF;
    terms.shut := terms.shut || own_group;
  END LOOP;
  want := suspects.want;
  turns := outbox_take_turns(terms, want, taker, after);
  want := turns.want;
  taker := turns.taker;
  corrected := corrected OR turns.corrected;
END $$;

CREATE OR REPLACE FUNCTION outbox_route_in_turns(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT taker outbox_taker, after bigint[],
  OUT moved boolean, OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  any_row outbox_want := wants[cardinality(wants)];
  turns record;
  routed record;
BEGIN
  any_row.subscriber := '';
  any_row.room := most;
  any_row.bytes := terms.payload_bytes;
  turns := outbox_take_turns(terms, any_row, taker, after);
  IF cardinality((turns.want).picked) = 0 AND (turns.want).needed_bytes > 0 THEN
    any_row.bytes := (turns.want).needed_bytes;
    turns := outbox_take_turns(terms, any_row, taker, after);
  END IF;
  taker := turns.taker;
  routed := outbox_route(terms, 0, (turns.want).picked, wants, after);
  wants := routed.wants;
  moved := routed.moved;
  unmatched := routed.unmatched;
END $$;

CREATE OR REPLACE FUNCTION outbox_take_turns(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  start CONSTANT text COLLATE "C" := taker.turn;
  is_one_batch CONSTANT boolean := taker.takes_batch AND taker.leases IS NOT NULL;
  met text[] := outbox_few_groups(terms, want, after);
  laps_left integer := CASE WHEN met IS NULL THEN 2 ELSE 0 END;
  next text := start || chr(1);
  steps integer := least(want.room, 100);
  size integer;
  line text[] := '{}';
  allowed bigint[] := '{}';
  again text[] := '{}';
  allowed_again bigint[] := '{}';
  is_again boolean := false;
  seen text[] := '{}';
  passed record;
  dealt record;
BEGIN
  corrected := false;
  met := ARRAY(SELECT name FROM unnest(met) AS name GROUP BY name ORDER BY name <= start, name COLLATE "C");
  WHILE want.room > 0 AND want.needed_bytes = 0 LOOP
    size := CASE WHEN is_one_batch THEN 1 ELSE least(want.room, 100) END;
    LOOP
      IF taker.leases IS NULL THEN
        line := line || met;
      ELSIF cardinality(met) > 0 THEN
        passed := outbox_pass_groups(terms, want.subscriber, taker, met);
        taker := passed.taker;
        line := line || passed.groups;
        allowed := allowed || passed.allowed;
      END IF;
      met := '{}';
      EXIT WHEN laps_left = 0 OR cardinality(line) >= size;
      met := outbox_next_groups(terms, want, after, next, steps);
      IF laps_left = 1 THEN
        met := ARRAY(SELECT name FROM unnest(met) AS name WHERE name <= start);
      END IF;
      next := CASE WHEN cardinality(met) = steps THEN met[steps] || chr(1) ELSE '' END;
      laps_left := laps_left - (next = '')::integer;
      IF taker.leases IS NOT NULL THEN
        steps := least(4 * steps, 100);
      END IF;
    END LOOP;
    IF cardinality(line) = 0 THEN
      EXIT WHEN cardinality(again) = 0;
      line := again;
      allowed := allowed_again;
      again := '{}';
      allowed_again := '{}';
      is_again := true;
    END IF;

    dealt := outbox_deal(terms, want, after, line[:size], allowed[:size], seen, is_again, taker.leases IS NOT NULL);
    want := dealt.want;
    seen := dealt.seen;
    corrected := corrected OR dealt.corrected;
    taker.turn := coalesce(dealt.last, taker.turn);
    EXIT WHEN is_one_batch AND dealt.last IS NOT NULL;
    again := again || dealt.groups;
    allowed_again := allowed_again || dealt.allowed;
    line := line[size + 1:];
    allowed := allowed[size + 1:];
  END LOOP;
END $$;
