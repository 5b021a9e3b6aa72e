--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: outbox_claimed; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.outbox_claimed AS (
	tid tid,
	id uuid,
	origin_id uuid,
	event_tag text,
	ordering_key text,
	created_at bigint,
	attempts integer,
	payload text,
	headers text,
	notes bigint[],
	place bigint,
	want integer
);


--
-- Name: outbox_terms; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.outbox_terms AS (
	now_ms bigint,
	fence bigint,
	skip_first bigint,
	skip_last bigint,
	payload_bytes bigint,
	payload_limit_bytes bigint,
	headers_limit_bytes bigint,
	route_ahead integer,
	take_suspect boolean,
	only_new boolean,
	names text[]
);


--
-- Name: outbox_want; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.outbox_want AS (
	subscriber text,
	exact text[],
	prefixes text[],
	lease_ms bigint,
	room integer,
	keys integer,
	run integer,
	picked tid[]
);


--
-- Name: outbox_claim(public.outbox_terms, public.outbox_want[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_claim(terms public.outbox_terms, wants public.outbox_want[], cursors bigint[]) RETURNS SETOF public.outbox_claimed
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_sort TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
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


--
-- Name: outbox_end_leases(bigint, uuid[], bigint[], text[], bigint[], text[], boolean[], integer[], smallint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_end_leases(now_ms bigint, ids uuid[], fences bigint[], actions text[], delays_ms bigint[], errors text[], suspects boolean[], refunds integer[], put_off_counts smallint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
BEGIN
  UPDATE outbox_events e SET
    claimed_until = NULL,
    fence = CASE WHEN r.action NOT IN ('release', 'recover') THEN e.fence END,
    attempts = greatest(e.attempts - r.refund, 0),
    available_at = CASE WHEN r.action IN ('retry', 'snooze') THEN now_ms + r.delay_ms ELSE e.available_at END,
    failed_at = CASE WHEN r.action = 'dead' THEN now_ms END,
    lane = coalesce(e.subscriber, CASE WHEN r.action = 'dead' THEN '' ELSE e.lane END),
    suspect = r.suspect,
    expiries = CASE r.action WHEN 'recover' THEN e.expiries + 1 WHEN 'release' THEN e.expiries ELSE 0 END,
    put_offs = r.put_offs,
    last_error = coalesce(r.error, e.last_error),
    failures = CASE WHEN r.action IN ('snooze', 'release') THEN e.failures ELSE
      CASE WHEN jsonb_typeof(e.failures) IS DISTINCT FROM 'array' THEN '[]'
           WHEN jsonb_array_length(e.failures) >= 20 THEN e.failures - 0
           ELSE e.failures END
      || jsonb_build_object('at', now_ms, 'attempt', e.attempts, 'error', r.error) END
  FROM unnest(ids, fences, actions, delays_ms, errors, suspects, refunds, put_off_counts)
    AS r (id, fence, action, delay_ms, error, suspect, refund, put_offs)
  WHERE e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL;
END $$;


--
-- Name: outbox_finish(bigint, boolean, tid[], uuid[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_finish(manual_ms bigint, process boolean, tids tid[], ids uuid[], fences bigint[]) RETURNS uuid[]
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
  processed_ms CONSTANT bigint := CASE WHEN process THEN outbox_time(manual_ms) END;
  done uuid[];
BEGIN
  -- Reading a row through an index frees the dead versions on its page, and going by ctid does not.
  -- Without that room the settled rows would move to new pages. A page has about eight small rows.
  PERFORM FROM outbox_events
  WHERE id = ANY (ARRAY(SELECT ids[n] FROM generate_series(8, cardinality(ids), 8) AS n));

  WITH by_ctid AS (
    UPDATE outbox_events
    SET processed_at = processed_ms, claimed_until = CASE WHEN NOT process THEN claimed_until END
    -- The CASE keeps the planner from joining, or going by the id.
    WHERE ctid = ANY (tids) AND CASE WHEN (id, fence) IN (SELECT unnest(ids), unnest(fences))
                                     THEN claimed_until IS NOT NULL END
    RETURNING id)
  SELECT array_agg(id) INTO done FROM by_ctid;
  IF cardinality(done) = cardinality(ids) THEN
    RETURN '{}';
  END IF;

  WITH by_id AS (
    UPDATE outbox_events e
    SET processed_at = processed_ms, claimed_until = CASE WHEN NOT process THEN e.claimed_until END
    FROM unnest(ids, fences) AS r (id, fence)
    WHERE e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL
    RETURNING e.id)
  SELECT done || array_agg(id) INTO done FROM by_id;
  RETURN ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(done));
END $$;


--
-- Name: outbox_finish_one(bigint, uuid, bigint); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.outbox_finish_one(IN manual_ms bigint, IN row_id uuid, IN row_fence bigint)
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  IF current_setting('onceward.effect', true) IS DISTINCT FROM 'on' THEN
    RAISE no_active_sql_transaction;
  END IF;
  UPDATE outbox_events SET processed_at = outbox_time(manual_ms), claimed_until = NULL
  WHERE id = row_id AND fence = row_fence AND claimed_until IS NOT NULL;
  IF NOT FOUND THEN
    RAISE 'another claim has taken the row % over', row_id USING ERRCODE = 'OW001';
  END IF;
END $$;


--
-- Name: outbox_is_free(bigint, bigint, bigint, public.outbox_terms); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_is_free(claimed_until bigint, lease_ms bigint, fence bigint, terms public.outbox_terms) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT (claimed_until IS NULL OR claimed_until <= terms.now_ms
          OR claimed_until > terms.now_ms + 2 * coalesce(lease_ms, 120000))
     AND (fence IS NULL OR fence < terms.skip_first OR fence > terms.skip_last)
$$;


--
-- Name: outbox_matches(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_matches(pattern text, tag text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1)))
$$;


--
-- Name: outbox_next_due(bigint, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_next_due(now_ms bigint, lanes text[]) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: outbox_own_attempts(integer, text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_own_attempts(attempts integer, subscriber text, last_error text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE WHEN subscriber IS NULL AND last_error IS NOT NULL THEN 0 ELSE attempts END
$$;


--
-- Name: outbox_pick_keyed(public.outbox_terms, public.outbox_want, boolean, bigint, integer); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_keyed(terms public.outbox_terms, want public.outbox_want, suspects boolean, until_ms bigint, room integer, OUT tids tid[], OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_routed(public.outbox_terms, bigint, public.outbox_want, bigint[], boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_routed(terms public.outbox_terms, horizon bigint, INOUT want public.outbox_want, INOUT after bigint[], INOUT may_take_suspect boolean, OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_rows(public.outbox_terms, public.outbox_want, boolean, bigint, integer, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_rows(terms public.outbox_terms, want public.outbox_want, suspects boolean, until_ms bigint, room integer, INOUT after bigint[], OUT tids tid[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_runs(public.outbox_terms, public.outbox_want, boolean, bigint, integer, integer, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_runs(terms public.outbox_terms, want public.outbox_want, suspects boolean, until_ms bigint, room integer, wanted integer, INOUT seen text[], OUT tids tid[], OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_waiting(public.outbox_terms, public.outbox_want[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_waiting(terms public.outbox_terms, INOUT wants public.outbox_want[], INOUT cursors bigint[], OUT most integer, OUT moved boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_route(public.outbox_terms, integer, public.outbox_want[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route(terms public.outbox_terms, most integer, INOUT wants public.outbox_want[], INOUT after bigint[], OUT moved boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_route_keyed(bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route_keyed(payload_bytes bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET lock_timeout TO '250ms'
    AS $$
DECLARE
  last_position bigint;
  fresh tid[];
  alike record;
  targets text[];
BEGIN
  SELECT position INTO last_position FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  -- No cursor and no SKIP LOCKED here: to pass a row would put later ones before it.
  fresh := ARRAY(
    SELECT tid FROM (
      SELECT tid, sum(bytes) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
      FROM (
        SELECT ctid AS tid, seq, octet_length(payload) AS bytes FROM outbox_events
        WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        ORDER BY seq LIMIT 5000 FOR UPDATE) AS oldest) AS sized
    WHERE bytes_before < payload_bytes);
  UPDATE outbox_router SET position = position + cardinality(fresh);

  FOR alike IN
    SELECT e.event_tag, e.subscriber, array_agg(f.tid) AS tids, array_agg(last_position + f.n) AS positions
    FROM unnest(fresh) WITH ORDINALITY AS f (tid, n) JOIN outbox_events e ON e.ctid = f.tid
    GROUP BY e.event_tag, e.subscriber
  LOOP
    targets := CASE WHEN alike.subscriber IS NULL THEN outbox_targets(alike.event_tag)
                    ELSE ARRAY[alike.subscriber] END;
    IF cardinality(targets) = 0 THEN
      UPDATE outbox_events SET lane = '*' WHERE ctid = ANY (alike.tids);
      CONTINUE;
    END IF;
    WITH routed AS (
      UPDATE outbox_events e SET subscriber = targets[1], lane = targets[1], position = r.position,
        attempts = outbox_own_attempts(e.attempts, e.subscriber, e.last_error)
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid
      RETURNING e.id, e.seq, e.event_tag, e.payload, e.headers, e.created_at, e.available_at,
                e.ordering_key, e.position),
    copied AS (
      INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                                 ordering_key, position, subscriber, lane)
      SELECT routed.*, further, further FROM unnest(targets[2:]) AS further, routed)
    -- This locks a key that exists, so that no claim deletes it for having no rows.
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head)
    SELECT target, ordering_key, min(available_at), last_position
    FROM unnest(targets) AS target, routed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = excluded.ready_at
    WHERE excluded.ready_at < k.ready_at;
  END LOOP;
  RETURN cardinality(fresh) > 0;
EXCEPTION WHEN lock_not_available THEN
  -- Someone's open transaction holds one of these rows or keys. All other events can go on.
  RETURN false;
END $$;


--
-- Name: outbox_subscribe(bigint, text[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
  added text[];
BEGIN
  PERFORM FROM outbox_router FOR UPDATE;
  INSERT INTO outbox_subscribers (name) SELECT unnest(names) ON CONFLICT DO NOTHING;
  WITH fresh AS (
    INSERT INTO outbox_subscriptions (subscriber, tag) SELECT * FROM unnest(names, tags)
    ON CONFLICT DO NOTHING RETURNING tag)
  SELECT array_agg(tag) INTO added FROM fresh;

  -- Keyed rows that waited for a subscription go back to be routed, ahead of their keys' later rows.
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END
  WHERE lane = '*' AND processed_at IS NULL AND failed_at IS NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));
END $$;


--
-- Name: outbox_targets(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_targets(event_tag text) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN ARRAY(SELECT DISTINCT subscriber FROM outbox_subscriptions
               WHERE outbox_matches(tag, event_tag COLLATE "C") ORDER BY subscriber);
END $$;


--
-- Name: outbox_time(bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_time(manual_ms bigint) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
  SELECT coalesce(manual_ms, floor(date_part('epoch', statement_timestamp()) * 1000)::bigint)
$$;


--
-- Name: outbox_uuid_v7(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_uuid_v7() RETURNS uuid
    LANGUAGE sql
    AS $$
  SELECT (lpad(to_hex(floor(date_part('epoch', clock_timestamp()) * 1000)::bigint), 12, '0')
          || '7' || right(gen_random_uuid()::text, 21))::uuid
$$;


--
-- Name: outbox_wake_key(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_wake_key() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) VALUES (OLD.lane, OLD.ordering_key, 0)
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, OLD.position);
  RETURN NULL;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: billing_receipts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billing_receipts (
    consumer text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL
);


--
-- Name: effects; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.effects (
    payload text
);


--
-- Name: outbox_cleaned; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_cleaned (
    source text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL
);


--
-- Name: outbox_events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_events (
    id uuid DEFAULT public.outbox_uuid_v7() NOT NULL,
    seq bigint NOT NULL,
    created_at bigint DEFAULT floor((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision)) NOT NULL,
    available_at bigint DEFAULT floor((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision)) NOT NULL,
    claimed_until bigint,
    processed_at bigint,
    failed_at bigint,
    fence bigint,
    lease_ms bigint,
    "position" bigint,
    attempts integer DEFAULT 0 NOT NULL,
    expiries integer DEFAULT 0 NOT NULL,
    suspect boolean DEFAULT false NOT NULL,
    put_offs smallint DEFAULT 0 NOT NULL,
    lapsed boolean DEFAULT false NOT NULL,
    lane text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    subscriber text COLLATE pg_catalog."C",
    ordering_key text COLLATE pg_catalog."C",
    event_tag text NOT NULL COLLATE pg_catalog."C",
    origin_id uuid,
    payload text NOT NULL,
    headers text,
    last_error text,
    failures jsonb,
    CONSTRAINT key_and_subscriber_are_1_to_255_bytes CHECK ((((octet_length(ordering_key) >= 1) AND (octet_length(ordering_key) <= 255)) AND ((octet_length(subscriber) >= 1) AND (octet_length(subscriber) <= 255)) AND (subscriber <> '*'::text)))
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='0');


--
-- Name: outbox_events_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.outbox_events ALTER COLUMN seq ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.outbox_events_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: outbox_intents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_intents (
    kind text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    created_at bigint NOT NULL,
    result bytea NOT NULL
);


--
-- Name: outbox_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_keys (
    lane text NOT NULL COLLATE pg_catalog."C",
    ordering_key text NOT NULL COLLATE pg_catalog."C",
    ready_at bigint,
    head bigint DEFAULT 0 NOT NULL,
    suspect boolean DEFAULT false NOT NULL
)
WITH (fillfactor='70');


--
-- Name: outbox_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_migrations (
    version integer NOT NULL,
    name text NOT NULL,
    breaking boolean DEFAULT false NOT NULL,
    applied_at bigint DEFAULT floor((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision)) NOT NULL
);


--
-- Name: outbox_receipts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_receipts (
    consumer text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL
);


--
-- Name: outbox_router; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_router (
    only_row boolean DEFAULT true NOT NULL,
    "position" bigint NOT NULL,
    CONSTRAINT outbox_router_only_row_check CHECK (only_row)
);


--
-- Name: outbox_settings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_settings (
    only_row boolean DEFAULT true NOT NULL,
    processed_ms bigint NOT NULL,
    receipts_ms bigint NOT NULL,
    CONSTRAINT outbox_settings_only_row_check CHECK (only_row)
);


--
-- Name: outbox_slices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_slices (
    name text NOT NULL COLLATE pg_catalog."C",
    receipts_ms bigint
);


--
-- Name: outbox_subscribers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_subscribers (
    name text NOT NULL COLLATE pg_catalog."C",
    paused boolean DEFAULT false NOT NULL
);


--
-- Name: outbox_subscriptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_subscriptions (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    tag text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: outbox_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_versions (
    kind text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL
);


--
-- Data for Name: billing_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billing_receipts (consumer, event_id, created_at) FROM stdin;
billing.import	message-1	1767225600000
billing.quota	01a2aea7-67d5-7000-b11a-a5d2b7e89521	1767225600000
\.


--
-- Data for Name: effects; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.effects (payload) FROM stdin;
{"is": "processed", "n": 1.10, "text": "é😀"}
\.


--
-- Data for Name: outbox_cleaned; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_cleaned (source, name, created_at) FROM stdin;
\.


--
-- Data for Name: outbox_events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_events (id, seq, created_at, available_at, claimed_until, processed_at, failed_at, fence, lease_ms, "position", attempts, expiries, suspect, put_offs, lapsed, lane, subscriber, ordering_key, event_tag, origin_id, payload, headers, last_error, failures) FROM stdin;
01a2aea7-67dc-7001-8250-8e65b0235cb4	7	1767225600000	1767229200000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	\N	order.next	\N	"delayed"	\N	\N	\N
01a2aea7-67d5-7000-b11a-a5d2b7e89521	1	1767225600000	1767225600000	\N	\N	\N	\N	\N	1	0	0	f	0	f	archive	archive	done	order.done	\N	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N
01a2aea7-67d7-7000-ad54-8fd206bcff07	2	1767225600000	1767225600000	\N	\N	1767225600000	1326013970516994115	120000	2	1	0	f	0	f	billing.quota	billing.quota	blocked	order.dead	\N	"dead"	\N	no such customer	[{"at": 1767225600000, "error": "no such customer", "attempt": 1}]
01a2aea7-67e3-74e5-8752-6ff2f49482ce	1	1767225600000	1767225600000	\N	1767225600000	\N	1326013970516994115	120000	1	1	0	f	0	f	billing.quota	billing.quota	done	order.done	01a2aea7-67d5-7000-b11a-a5d2b7e89521	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N
01a2aea7-67e4-7bb6-9690-dd754c484805	1	1767225600000	1767225600000	\N	1767225600000	\N	1326013970516994115	120000	1	1	0	f	0	f	mailer	mailer	done	order.done	01a2aea7-67d5-7000-b11a-a5d2b7e89521	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N
01a2aea7-67d7-7001-a605-58b0cb9d832e	3	1767225600000	1767225600000	\N	\N	\N	\N	120000	3	0	0	f	0	f	billing.quota	billing.quota	blocked	order.next	\N	"blocked 1"	\N	\N	\N
01a2aea7-67da-7000-8cc1-045cf11badc9	4	1767225600000	1767225600000	\N	\N	\N	\N	120000	4	0	0	f	0	f	billing.quota	billing.quota	blocked	order.next	\N	"blocked 2"	\N	\N	\N
01a2aea7-67db-7000-a0f1-a0bd7cf2c178	5	1767225600000	1767226200000	\N	\N	\N	1326013970516994115	120000	\N	1	0	f	0	f	billing.quota	billing.quota	\N	order.retried	\N	"retried"	\N	the handler asked for a retry	[{"at": 1767225600000, "error": "the handler asked for a retry", "attempt": 1}]
01a2aea7-67dc-7000-afa0-1381426dd98f	6	1767225600000	1767226200000	\N	\N	\N	1326013970516994115	120000	\N	0	0	f	0	f	billing.quota	billing.quota	\N	order.snoozed	\N	"snoozed"	\N	\N	\N
01a2aea7-67dd-7000-8fce-419c2b02dcde	8	1767225600000	1767225601007	\N	\N	\N	1326013970516994116	120000	\N	1	0	f	0	f	*	\N	unmatched	other	\N	"unmatched"	\N	no subscription matches the tag "other"; start a worker that subscribes to it	[{"at": 1767225600000, "error": "no subscription matches the tag \\"other\\"; start a worker that subscribes to it", "attempt": 1}]
01a2aea7-67f9-7000-993f-e82ef3395023	9	1767225600000	1767225600000	1767225720000	\N	\N	4285623101252409388	120000	\N	1	0	f	0	f		billing.quota	\N	order.next	\N	"leased"	\N	\N	\N
01a2aea7-67fa-7000-ae3b-4d53bc2b58cc	10	1767225600000	1767225600000	1767225720000	\N	\N	4285623101252409388	120000	6	1	0	f	0	f	billing.quota	billing.quota	leased	order.next	\N	"leased with a key"	\N	\N	\N
3339aac6-5f6d-842f-b2f0-65924841923d	1	1767225600000	1767225600000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		mailer	done	order.done	01a2aea7-67d5-7000-b11a-a5d2b7e89521	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N
01a2aea7-6803-7000-89c1-208f35dcf5e9	11	1767225600000	1767225600000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	\N	order.next	\N	"new"	\N	\N	\N
01a2aea7-6803-7001-b630-d032a1c2ddba	12	1767225600000	1767225600000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	leased	order.next	\N	"new with a key"	\N	\N	\N
\.


--
-- Data for Name: outbox_intents; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_intents (kind, scope, key, fingerprint, created_at, result) FROM stdin;
client_id	acme	017f22e2-79b0-7cc3-98c4-dc0c0c07398f	230d8358dc8e8890b4c58deeb62912ee2f20357ae92a5cc861b98e68fe31acb5	1767225600000	\\x636172742d31
response	acme	key-1	a0e3c1d423fc55783d52cdab8d23972e1c0b314242505ad5f8e07bc4cb515978	1767225600000	\\x32303120ff006f6b
operation		order-1:placed		1767225600000	\\x30316132616561372d363764352d373030302d623131612d613564326237653839353231
\.


--
-- Data for Name: outbox_keys; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_keys (lane, ordering_key, ready_at, head, suspect) FROM stdin;
archive	done	1767225600000	0	f
billing.quota	blocked	\N	2	f
billing.quota	leased	1767225600000	6	f
\.


--
-- Data for Name: outbox_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_migrations (version, name, breaking, applied_at) FROM stdin;
1	outbox	f	1798226536339
2	routing	f	1798226536369
3	claim	f	1798226536370
4	settle	f	1798226536374
5	operations	f	1798226536374
\.


--
-- Data for Name: outbox_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_receipts (consumer, event_id, created_at) FROM stdin;
\.


--
-- Data for Name: outbox_router; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_router (only_row, "position") FROM stdin;
t	6
\.


--
-- Data for Name: outbox_settings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_settings (only_row, processed_ms, receipts_ms) FROM stdin;
t	172800000	345600000
\.


--
-- Data for Name: outbox_slices; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_slices (name, receipts_ms) FROM stdin;
outbox	\N
billing	432000000
\.


--
-- Data for Name: outbox_subscribers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_subscribers (name, paused) FROM stdin;
archive	t
billing.quota	f
mailer	f
\.


--
-- Data for Name: outbox_subscriptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_subscriptions (subscriber, tag) FROM stdin;
archive	order.done
billing.quota	order.*
mailer	order.done
\.


--
-- Data for Name: outbox_versions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_versions (kind, scope, key, version) FROM stdin;
version		cart-1	1
sequence	search	cart-1	7
\.


--
-- Name: outbox_events_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outbox_events_seq_seq', 12, true);


--
-- Name: billing_receipts billing_receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billing_receipts
    ADD CONSTRAINT billing_receipts_pkey PRIMARY KEY (consumer, event_id);


--
-- Name: outbox_cleaned outbox_cleaned_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_cleaned
    ADD CONSTRAINT outbox_cleaned_pkey PRIMARY KEY (source, name);


--
-- Name: outbox_events outbox_events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_events
    ADD CONSTRAINT outbox_events_pkey PRIMARY KEY (id);


--
-- Name: outbox_intents outbox_intents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_intents
    ADD CONSTRAINT outbox_intents_pkey PRIMARY KEY (kind, scope, key);


--
-- Name: outbox_keys outbox_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_keys
    ADD CONSTRAINT outbox_keys_pkey PRIMARY KEY (lane, ordering_key);


--
-- Name: outbox_migrations outbox_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_migrations
    ADD CONSTRAINT outbox_migrations_pkey PRIMARY KEY (version);


--
-- Name: outbox_receipts outbox_receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_receipts
    ADD CONSTRAINT outbox_receipts_pkey PRIMARY KEY (consumer, event_id);


--
-- Name: outbox_router outbox_router_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_router
    ADD CONSTRAINT outbox_router_pkey PRIMARY KEY (only_row);


--
-- Name: outbox_settings outbox_settings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_settings
    ADD CONSTRAINT outbox_settings_pkey PRIMARY KEY (only_row);


--
-- Name: outbox_slices outbox_slices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_slices
    ADD CONSTRAINT outbox_slices_pkey PRIMARY KEY (name);


--
-- Name: outbox_subscribers outbox_subscribers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_subscribers
    ADD CONSTRAINT outbox_subscribers_pkey PRIMARY KEY (name);


--
-- Name: outbox_subscriptions outbox_subscriptions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_subscriptions
    ADD CONSTRAINT outbox_subscriptions_pkey PRIMARY KEY (subscriber, tag);


--
-- Name: outbox_versions outbox_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_versions
    ADD CONSTRAINT outbox_versions_pkey PRIMARY KEY (kind, scope, key);


--
-- Name: outbox_events_dead; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_dead ON public.outbox_events USING btree (seq, id) WHERE ((failed_at IS NOT NULL) AND (processed_at IS NULL));


--
-- Name: outbox_events_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_due ON public.outbox_events USING btree (lane, suspect, available_at, seq) WHERE ((processed_at IS NULL) AND (failed_at IS NULL) AND ((ordering_key IS NULL) OR (lane = '*'::text)));


--
-- Name: outbox_events_keyed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_keyed ON public.outbox_events USING btree (lane, ordering_key, "position") WHERE (("position" IS NOT NULL) AND (processed_at IS NULL));


--
-- Name: outbox_events_new_keyed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_new_keyed ON public.outbox_events USING btree (seq) WHERE ((ordering_key IS NOT NULL) AND (lane = ''::text) AND (processed_at IS NULL) AND (failed_at IS NULL));


--
-- Name: outbox_keys_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_keys_ready ON public.outbox_keys USING btree (lane, suspect, ready_at) WHERE (ready_at IS NOT NULL);


--
-- Name: outbox_events outbox_events_discarded; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_discarded AFTER DELETE ON public.outbox_events FOR EACH ROW WHEN (((old."position" IS NOT NULL) AND (old.processed_at IS NULL))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_events outbox_events_overruled; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_overruled AFTER UPDATE OF processed_at ON public.outbox_events FOR EACH ROW WHEN (((old."position" IS NOT NULL) AND (old.claimed_until IS NULL))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_events outbox_events_revived; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_revived AFTER UPDATE OF failed_at, available_at ON public.outbox_events FOR EACH ROW WHEN (((new."position" IS NOT NULL) AND (((old.failed_at IS NOT NULL) AND (new.failed_at IS NULL)) OR (new.available_at < old.available_at)))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_subscriptions outbox_subscriptions_subscriber_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_subscriptions
    ADD CONSTRAINT outbox_subscriptions_subscriber_fkey FOREIGN KEY (subscriber) REFERENCES public.outbox_subscribers(name) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


