INSERT INTO outbox_migrations (version, name) VALUES (3, 'claim');

-- What a claim asks for one subscriber: `room` rows whose tags are among `exact` or start with one
-- of `prefixes`, spread over `keys` ordering keys with at most `run` rows of each.
-- The claim notes in `picked` the rows that it has locked for it.
CREATE TYPE outbox_want AS (
  subscriber text, exact text[], prefixes text[], lease_ms bigint,
  room integer, keys integer, run integer, picked tid[]);

-- What holds for a whole claim. It leaves the rows whose fence is from `skip_first` to `skip_last`.
-- With no `now_ms` it takes the server's time. `names` are the subscribers of its wants.
CREATE TYPE outbox_terms AS (
  now_ms bigint, fence bigint, skip_first bigint, skip_last bigint,
  payload_bytes bigint, payload_limit_bytes bigint, headers_limit_bytes bigint,
  route_ahead integer, take_suspect boolean, only_new boolean, names text[]);

-- An ordinary row has no `notes`. Any other has {lapsed, suspect, expiries, put_offs, the bytes of
-- its payload, the bytes of its headers}. The last row of a claim has only notes: {whether rows
-- were moved, the milliseconds until one is due or 0}, and then the cursors.
CREATE TYPE outbox_claimed AS (
  tid tid, id uuid, origin_id uuid, event_tag text, ordering_key text, created_at bigint,
  attempts integer, payload text, headers text, notes bigint[], place bigint, want integer);

CREATE FUNCTION outbox_is_free(claimed_until bigint, lease_ms bigint, fence bigint, terms outbox_terms)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT (claimed_until IS NULL OR claimed_until <= terms.now_ms
          OR claimed_until > terms.now_ms + 2 * coalesce(lease_ms, 120000))
     AND (fence IS NULL OR fence < terms.skip_first OR fence > terms.skip_last)
$$;

-- Locks the free rows of a lane behind the cursor `after`, {available_at, seq}, and moves that on.
CREATE FUNCTION outbox_pick_rows(
  terms outbox_terms, want outbox_want, suspects boolean, until_ms bigint, room integer,
  INOUT after bigint[], OUT tids tid[])
LANGUAGE plpgsql AS $$
BEGIN
  SELECT coalesce(max(ARRAY[available_at, seq]), after), coalesce(array_agg(tid), '{}') INTO after, tids
  FROM (
    SELECT *, sum(bytes) OVER (ORDER BY available_at, seq ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
    FROM (
      SELECT ctid AS tid, available_at, seq, octet_length(payload) AS bytes FROM outbox_events
      WHERE lane = want.subscriber AND suspect = suspects
        AND (available_at, seq) > (coalesce(after[1], -9223372036854775808), coalesce(after[2], 0))
        AND available_at <= until_ms
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        AND (event_tag = ANY (want.exact) OR event_tag ^@ ANY (want.prefixes))
      ORDER BY available_at, seq LIMIT room FOR UPDATE SKIP LOCKED) AS due) AS sized
  WHERE bytes_before < terms.payload_bytes;
END $$;

-- Locks `wanted` keys other than those in `seen`, and then a run of the first rows of each. The
-- first row's lease is the key's lease: no row is claimed while one before it is held.
CREATE FUNCTION outbox_pick_runs(
  terms outbox_terms, want outbox_want, suspects boolean, until_ms bigint, room integer,
  wanted integer, INOUT seen text[], OUT tids tid[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  share integer;
BEGIN
  seen := ARRAY(
    SELECT k.ordering_key FROM outbox_keys k
    WHERE k.lane = want.subscriber AND k.suspect = suspects AND k.ready_at <= until_ms
      AND k.ordering_key <> ALL (seen)
      AND (SELECT e.failed_at IS NULL AND e.available_at <= terms.now_ms AND e.suspect = suspects
                  AND NOT (outbox_is_free(e.claimed_until, e.lease_ms, e.fence, terms)
                           AND (e.event_tag = ANY (want.exact) OR e.event_tag ^@ ANY (want.prefixes)))
           FROM outbox_events e
           WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position >= k.head
             AND e.processed_at IS NULL
           ORDER BY e.position LIMIT 1) IS NOT TRUE
    ORDER BY k.ready_at LIMIT wanted FOR UPDATE SKIP LOCKED);
  tids := '{}';
  corrected := false;
  IF cardinality(seen) = 0 THEN
    RETURN;
  END IF;
  share := least(want.run, room / cardinality(seen));

  -- A new statement, which sees all that the keys' last holders committed.
  WITH runs AS MATERIALIZED (
    SELECT k.ctid AS key_tid, run.*,
           sum(run.bytes) OVER (ORDER BY locked.n) - run.bytes < terms.payload_bytes AS fits
    FROM unnest(seen) WITH ORDINALITY AS locked (key, n),
    LATERAL (SELECT ctid, * FROM outbox_keys
             WHERE lane = want.subscriber AND ordering_key = locked.key LIMIT 1) AS k,
    LATERAL (
      SELECT array_agg(tid) FILTER (WHERE takes) AS taken,
             coalesce(sum(bytes) FILTER (WHERE takes), 0) AS bytes,
             min(position) AS head,
             bool_or(suspect) FILTER (WHERE first) AS suspect,
             CASE WHEN NOT bool_or(dead AND first)
                  THEN max(available_at) FILTER (WHERE takes OR first) END AS ready_at
      FROM (
        SELECT *, row_number() OVER so_far = 1 AS first,
               bool_and(runnable) OVER so_far AND bool_and(leased) OVER so_far = bool_or(leased) OVER so_far
               AND sum(bytes) OVER so_far - bytes < terms.payload_bytes AS takes
        FROM (
          SELECT e.ctid AS tid, e.position, e.available_at, e.suspect, octet_length(e.payload) AS bytes,
                 e.failed_at IS NOT NULL AS dead, e.claimed_until IS NOT NULL AS leased,
                 e.failed_at IS NULL AND e.available_at <= terms.now_ms AND e.suspect = suspects
                 AND outbox_is_free(e.claimed_until, e.lease_ms, e.fence, terms)
                 AND (e.event_tag = ANY (want.exact) OR e.event_tag ^@ ANY (want.prefixes)) AS runnable
          FROM outbox_events e
          WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position >= k.head
            AND e.processed_at IS NULL
          ORDER BY e.position LIMIT share) AS first_rows
        WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)) AS marked) AS run),
  emptied AS (
    DELETE FROM outbox_keys k USING runs WHERE k.ctid = runs.key_tid AND runs.head IS NULL),
  advanced AS (
    UPDATE outbox_keys k SET ready_at = runs.ready_at, head = runs.head, suspect = runs.suspect
    FROM runs WHERE k.ctid = runs.key_tid AND runs.head IS NOT NULL AND (runs.fits OR runs.taken IS NULL))
  -- A run with a row that someone else is changing would have a gap, so it is left whole.
  SELECT ARRAY(SELECT unnest(taken) FROM runs WHERE fits AND taken <@ ARRAY(
                 SELECT ctid FROM outbox_events WHERE ctid = ANY (taken) FOR UPDATE SKIP LOCKED)),
         EXISTS (SELECT FROM runs WHERE taken IS NULL)
  INTO tids, corrected;
END $$;

-- Long runs from a few keys are cheapest. If their runs are short, more keys fill the room.
CREATE FUNCTION outbox_pick_keyed(
  terms outbox_terms, want outbox_want, suspects boolean, until_ms bigint, room integer,
  OUT tids tid[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  wanted integer := least(greatest(want.keys, 1), room);
  first_round record := outbox_pick_runs(terms, want, suspects, until_ms, room, wanted, '{}');
  second_round record;
BEGIN
  tids := first_round.tids;
  corrected := first_round.corrected;
  room := room - cardinality(tids);
  IF room > 0 AND cardinality(first_round.seen) = wanted THEN
    second_round := outbox_pick_runs(terms, want, suspects, until_ms, room,
      greatest(room / greatest(cardinality(tids) / wanted, 1), 1), first_round.seen);
    tids := tids || second_round.tids;
    corrected := corrected OR second_round.corrected;
  END IF;
END $$;

-- Fills a want from its subscriber's lane and keys, with rows that were due by `horizon`.
CREATE FUNCTION outbox_pick_routed(
  terms outbox_terms, horizon bigint, INOUT want outbox_want, INOUT after bigint[],
  INOUT may_take_suspect boolean, OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  source text;
  rows record;
  runs record;
  tids tid[];
BEGIN
  corrected := false;
  -- Most sources are empty most of the time, and this is the cheapest way to see that.
  -- Keys and the lane take turns going first.
  FOR source IN
    SELECT name FROM (VALUES ('suspect row', 0, true, false), ('suspect key', 1, true, true),
                             ('rows', 3, false, false), ('keys', 2 + 2 * (terms.fence & 1), false, true))
      AS sources (name, turn, suspects, keyed)
    WHERE (may_take_suspect OR NOT suspects) AND CASE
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
    CONTINUE WHEN want.room = 0 OR (source ^@ 'suspect' AND NOT may_take_suspect);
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
    may_take_suspect := may_take_suspect AND NOT (source ^@ 'suspect' AND cardinality(tids) > 0);
    want.picked := want.picked || tids;
    want.room := want.room - cardinality(tids);
  END LOOP;
END $$;

-- Locks up to `most` new rows behind the cursor `after`, and routes them. A want with room gets its
-- rows or copies, and the last want gets those that no subscription matches. All others move to
-- their subscribers' lanes, to wait there.
CREATE FUNCTION outbox_route(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT after bigint[], OUT moved boolean)
LANGUAGE plpgsql AS $$
DECLARE
  alike record;
  tids tid[];
  taken integer;
  w integer;
BEGIN
  moved := false;
  FOR alike IN
    SELECT event_tag, subscriber, array_agg(tid) AS tids, max(ARRAY[available_at, seq]) AS last,
           -- A row with a subscriber was routed by an earlier claim, whose lease has run out.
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
    IF cardinality(alike.targets) = 0 THEN
      w := cardinality(wants);
      wants[w].picked := wants[w].picked || alike.tids;
    END IF;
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
        UPDATE outbox_events SET subscriber = alike.targets[1], lane = alike.targets[1],
          attempts = outbox_own_attempts(attempts, subscriber, last_error)
        WHERE t = 1 AND ctid = ANY (tids[taken + 1:]);
      END IF;
    END LOOP;
  END LOOP;
END $$;

-- When the first of the rows that are not due yet will be.
CREATE FUNCTION outbox_next_due(now_ms bigint, lanes text[]) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT min(least(
      (SELECT e.available_at FROM outbox_events e
       WHERE e.lane = name AND NOT e.suspect AND e.available_at > now_ms
         AND e.processed_at IS NULL AND e.failed_at IS NULL AND (e.ordering_key IS NULL OR e.lane = '*')
       ORDER BY e.available_at LIMIT 1),
      (SELECT k.ready_at FROM outbox_keys k WHERE k.lane = name AND NOT k.suspect AND k.ready_at > now_ms
       ORDER BY k.ready_at LIMIT 1)))
    FROM unnest(lanes) AS name);
END $$;

-- Routes keyed rows, and fills the wants from all that is not new. `most` is how many new rows are
-- worth reading after that. `moved` is NULL if nothing moved, but another claim is routing.
CREATE FUNCTION outbox_pick_waiting(
  terms outbox_terms, INOUT wants outbox_want[], INOUT cursors bigint[], OUT most integer, OUT moved boolean)
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  may_take_suspect boolean := terms.take_suspect;
  paused_names text[];
  has_new_keyed boolean;
  has_unmatched boolean;
  horizon bigint;
  mine integer;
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
         -- Routed rows go first only if they are older than every new one, so neither kind starves.
         (SELECT available_at FROM outbox_events
          WHERE lane = '' AND NOT suspect AND available_at <= terms.now_ms
            AND (available_at, seq) > (cursors[2 * unmatched - 1], cursors[2 * unmatched])
            AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
            AND outbox_is_free(claimed_until, lease_ms, fence, terms)
          ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED)
  INTO paused_names, has_new_keyed, has_unmatched, horizon;
  moved := CASE WHEN has_new_keyed THEN outbox_route_keyed(terms.payload_bytes) ELSE false END;
  most := terms.route_ahead;

  -- The wants take turns going first, and so at the one place for a suspect.
  FOR turn IN 1 .. unmatched - 1 LOOP
    mine := 1 + (terms.fence / 2 + turn) % (unmatched - 1);
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    own := outbox_pick_routed(terms, coalesce(horizon, terms.now_ms), wants[mine],
                              cursors[2 * mine - 1 : 2 * mine], may_take_suspect);
    wants[mine] := own.want;
    -- Copies that were leased as they were made lie in the lane too. If it has nothing else, its
    -- cursor follows that of the new rows past them.
    cursors[2 * mine - 1 : 2 * mine] := greatest(own.after,
      CASE WHEN cardinality(wants[mine].picked) = 0 THEN cursors[2 * unmatched - 1:] END);
    may_take_suspect := own.may_take_suspect;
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

-- Routes new rows and leases due ones. The last want is for rows that no subscription matches.
-- `cursors` has an {available_at, seq} for each other want's lane, and then one for new rows.
-- The planner settings hold the plans to the indexes, whatever the statistics said when they were
-- made. With no sort before a grouping, a group's rows stay in their order.
CREATE FUNCTION outbox_claim(terms outbox_terms, wants outbox_want[], cursors bigint[])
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
  waiting record;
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
  END IF;
  IF most > 0 THEN
    routed := outbox_route(terms, most, wants, cursors[2 * last - 1:]);
    wants := routed.wants;
    cursors[2 * last - 1:] := routed.after;
    moved := moved OR routed.moved;
  END IF;

  FOR w IN 1 .. last LOOP
    want := wants[w];
    CONTINUE WHEN cardinality(want.picked) = 0;
    leased := true;
    RETURN QUERY
    UPDATE outbox_events
    SET subscriber = nullif(want.subscriber, '*'), fence = terms.fence,
        claimed_until = terms.now_ms + want.lease_ms, lease_ms = want.lease_ms,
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
      -- Another claim is routing keyed rows, and some may be ours.
      PERFORM pg_sleep(0.005);
      moved := true;
    ELSIF NOT (moved OR terms.only_new) THEN
      next_due_ms := outbox_next_due(terms.now_ms, terms.names || ''::text) - terms.now_ms;
    END IF;
  END IF;
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0)] || cursors;
  RETURN NEXT last_row;
END $$;
