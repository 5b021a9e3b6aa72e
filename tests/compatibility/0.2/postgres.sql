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
	want integer,
	group_key text
);


--
-- Name: outbox_taker; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.outbox_taker AS (
	turn text,
	places bigint,
	prompt_rows integer,
	takes_batch boolean,
	more_slack_ms bigint,
	is_new boolean,
	skips_lane boolean,
	leases jsonb,
	kept_back boolean,
	held boolean,
	shut_groups integer,
	opens_at bigint,
	rate_opens_at bigint,
	start_by bigint,
	on_ramp boolean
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
	only_new boolean,
	names text[],
	most_new_rows integer,
	wait_timeout_ms bigint,
	closed text[],
	shut text[],
	from_oldest boolean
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
	picked tid[],
	take_suspect boolean,
	bytes bigint,
	needed_bytes bigint
);


--
-- Name: outbox_acquit_keys(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_acquit_keys(name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
  UPDATE outbox_keys SET suspect = false, group_key = coalesce(outbox_first_group(lane, ordering_key, head), '')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_keys k
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM outbox_keys WHERE lane = name AND suspect AND group_key = ''
                              AND ready_at IS NOT NULL ORDER BY ready_at LIMIT 100))
      AND (SELECT suspect FROM outbox_events
           WHERE lane = name AND ordering_key = k.ordering_key AND position >= k.head AND processed_at IS NULL
           ORDER BY position LIMIT 1) IS NOT TRUE
    FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;


--
-- Name: outbox_admissions(public.outbox_terms, text, public.outbox_taker, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_admissions(terms public.outbox_terms, name text, taker public.outbox_taker, scopes text[]) RETURNS TABLE(scope text, events bigint, obstacle text, until bigint)
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: outbox_advance_sequence(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_advance_sequence() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    SET lock_timeout TO '2s'
    AS $$
DECLARE
  given bigint;
  beyond record;
  renumbered bigint;
BEGIN
  IF NOT outbox_sequence_is_behind() THEN
    RETURN;
  END IF;
  -- No row may get a number meanwhile.
  LOCK TABLE outbox_events IN SHARE ROW EXCLUSIVE MODE;
  given := outbox_last_seq();
  SELECT greatest(max(seq), given) AS highest, max(age(xmin)) AS age INTO beyond FROM outbox_events
  WHERE seq > given AND seq < 4611686018427387904;
  WITH unrouted AS MATERIALIZED (
    SELECT id, seq, age(xmin) AS age FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND origin_id IS NULL),
  twins AS (SELECT max(age) AS age FROM unrouted GROUP BY seq HAVING count(*) > 1),
  newer AS (
    SELECT id, row_number() OVER (ORDER BY seq) AS place FROM unrouted
    WHERE seq <= given AND age < least(beyond.age, (SELECT min(age) FROM twins)))
  UPDATE outbox_events e SET seq = beyond.highest + newer.place FROM newer WHERE e.id = newer.id;
  GET DIAGNOSTICS renumbered = ROW_COUNT;
  PERFORM setval(pg_get_serial_sequence('outbox_events', 'seq'), beyond.highest + renumbered);
END $$;


--
-- Name: outbox_append_notices(bigint, uuid[], bigint[], uuid[], text[], text[], text[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_append_notices(now_ms bigint, row_ids uuid[], fences bigint[], ids uuid[], tags text[], payloads text[], all_headers text[], takers text[]) RETURNS void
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
  -- The lock keeps the row from being taken over before its lease is ended.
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


--
-- Name: outbox_appenders(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_appenders() RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
  RETURN ARRAY(
    SELECT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END FROM pg_locks
    WHERE relation = 'outbox_events'::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()));
END $$;


--
-- Name: outbox_await_commit(text, interval, interval); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_await_commit(seen text, step interval, longest interval) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
  name text;
  bound interval;
  slept text;
BEGIN
  FOREACH name IN ARRAY '{statement_timeout, transaction_timeout, log_min_duration_statement}'::text[] LOOP
    bound := current_setting(name, true);
    IF bound > '0' THEN
      longest := least(longest, bound / 2);
    END IF;
  END LOOP;
  IF longest < 2 * step THEN
    RETURN NULL;
  END IF;
  WHILE longest >= step LOOP
    -- PERFORM would start a query.
    slept := pg_sleep(date_part('epoch', step));
    IF pg_current_snapshot()::text <> seen THEN
      RETURN true;
    END IF;
    longest := longest - step;
  END LOOP;
  RETURN false;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: outbox_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_keys (
    lane text NOT NULL COLLATE pg_catalog."C",
    ordering_key text NOT NULL COLLATE pg_catalog."C",
    ready_at bigint,
    head bigint DEFAULT 0 NOT NULL,
    suspect boolean DEFAULT false NOT NULL,
    parked_in text COLLATE pg_catalog."C",
    group_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='70');


--
-- Name: outbox_awaited_tag(public.outbox_want, public.outbox_keys); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_awaited_tag(want public.outbox_want, line public.outbox_keys) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN (
    SELECT CASE WHEN claimed_until IS NULL AND failed_at IS NULL AND NOT suspect
                     AND NOT outbox_handles(want, event_tag) THEN event_tag END
    FROM outbox_events
    WHERE lane = line.lane AND ordering_key = line.ordering_key AND position >= line.head AND processed_at IS NULL
    ORDER BY position LIMIT 1);
END $$;


--
-- Name: outbox_limits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_limits (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    max_running bigint,
    held_until bigint,
    ramp bigint,
    rate_events bigint,
    rate_window_ms bigint,
    rate_slack_ms bigint,
    rate_step_ms bigint,
    about text NOT NULL
);


--
-- Name: outbox_barriers(text, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_barriers(name text, scopes text[]) RETURNS SETOF public.outbox_limits
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: outbox_binds(public.outbox_limits, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_binds(gate public.outbox_limits, now_ms bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT num_nonnulls(gate.max_running, gate.rate_events, gate.ramp) > 0 OR gate.scope <> '' OR gate.held_until > now_ms
$$;


--
-- Name: outbox_busy_head(public.outbox_terms, public.outbox_want, boolean, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_busy_head(terms public.outbox_terms, want public.outbox_want, suspects boolean, key text, head bigint) RETURNS SETOF boolean
    LANGUAGE sql STABLE
    AS $$
  SELECT true FROM (
    SELECT failed_at, available_at, suspect, claimed_until, lease_ms, fence, event_tag, group_key FROM outbox_events
    WHERE lane = want.subscriber AND ordering_key = key AND position >= head AND processed_at IS NULL
    ORDER BY position LIMIT 1) AS first
  WHERE failed_at IS NULL AND available_at <= terms.now_ms AND suspect = suspects
    AND NOT (outbox_is_free(claimed_until, lease_ms, fence, terms)
             AND (NOT suspects OR coalesce(group_key, '') <> ALL (terms.shut))
             AND (outbox_handles(want, event_tag) OR (NOT suspects AND claimed_until IS NULL)))
$$;


--
-- Name: outbox_bytes(text, text, public.outbox_terms); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_bytes(payload text, headers text, terms public.outbox_terms) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE WHEN octet_length(payload) <= terms.payload_limit_bytes THEN octet_length(payload) ELSE 0 END
       + CASE WHEN octet_length(headers) <= terms.headers_limit_bytes THEN octet_length(headers) ELSE 0 END
$$;


--
-- Name: outbox_charge(public.outbox_terms, public.outbox_want, public.outbox_taker, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_charge(terms public.outbox_terms, want public.outbox_want, INOUT taker public.outbox_taker, charged_ms bigint) RETURNS public.outbox_taker
    LANGUAGE plpgsql
    AS $$
DECLARE
  soonest bigint;
BEGIN
  WITH picked AS MATERIALIZED (
    SELECT id, coalesce(group_key, '') AS group_key, claimed_until IS NOT NULL AND subscriber IS NOT NULL AS expired
    FROM outbox_events WHERE ctid = ANY (want.picked)),
  permitted AS (
    INSERT INTO outbox_permits (subscriber, fence, in_batch, row_ids)
    SELECT want.subscriber, terms.fence, taker.takes_batch, ARRAY(SELECT id FROM picked) WHERE taker.leases <> '{}'),
  -- A row whose lease ran out is only settled.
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


--
-- Name: outbox_check_new_row(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_check_new_row() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
  unit CONSTANT text := CASE
    WHEN NEW.available_at BETWEEN 1000000000 AND 9000000000 THEN 'seconds: multiply it by 1000'
    WHEN NEW.available_at BETWEEN 1000000000000000 AND 8999999999999999
      OR NEW.available_at BETWEEN 1000000000000000000 AND 8999000000000000000
    THEN 'microseconds or nanoseconds: divide it' END;
  handlers_role CONSTANT text := current_setting('role');
BEGIN
  IF current_setting('onceward.drops_appends', true) = 'on' THEN
    -- The handler may have taken a role that can only insert.
    IF NOT (has_table_privilege(TG_RELID, 'DELETE') AND has_table_privilege(TG_RELID, 'SELECT')) THEN
      PERFORM set_config('role', current_setting('onceward.own_role'), true);
    END IF;
    EXECUTE format('DELETE FROM %s WHERE id = %L', TG_RELID::regclass, NEW.id);
    IF current_setting('role') <> handlers_role THEN PERFORM set_config('role', handlers_role, true); END IF;
    RETURN NULL;
  END IF;
  IF unit IS NOT NULL THEN
    RAISE check_violation USING MESSAGE = 'available_at must be in epoch milliseconds, and this one is in ' || unit;
  END IF;
  IF NEW.lane NOT IN ('', '*') OR NEW.suspect OR NEW.processed_at < 1 OR NEW.lease_ms > 31536000000
     OR NEW.origin_id IS NOT NULL OR NEW.position IS NOT NULL OR (NEW.seq < 1 AND NEW.ordering_key IS NOT NULL) THEN
    RAISE check_violation USING MESSAGE = 'leave processed_at, origin_id, lane, position, seq, suspect and lease_ms '
      || 'out of the INSERT, as Onceward sets them';
  END IF;
  RETURN NULL;
END $$;


--
-- Name: outbox_claim(public.outbox_terms, public.outbox_want[], public.outbox_taker[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_claim(terms public.outbox_terms, wants public.outbox_want[], takers public.outbox_taker[], cursors bigint[]) RETURNS SETOF public.outbox_claimed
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
    -- Wanted rows may lie behind a pile of unmatched ones, so the whole pile is set aside first.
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
        -- A row whose lease ran out is claimed to be settled as a crash, which is no new attempt.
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
      -- Another claim is routing keyed rows, and some may be ours. The caller is to ask again.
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
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0), (waiting.has_more_keyed IS TRUE)::integer]
    || needs || cursors;
  RETURN NEXT last_row;
END $$;


--
-- Name: outbox_copy_id(text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_copy_id(shared text, n bigint) RETURNS uuid
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT (left(shared, 32) || lpad(to_hex(n), 4, '0'))::uuid
$$;


--
-- Name: outbox_deal(public.outbox_terms, public.outbox_want, bigint[], text[], bigint[], text[], boolean, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_deal(terms public.outbox_terms, INOUT want public.outbox_want, after bigint[], INOUT groups text[], INOUT allowed bigint[], INOUT seen text[], again boolean, strictly boolean, OUT last text, OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
  share CONSTANT integer := want.room / cardinality(groups);
  keys integer := CASE WHEN again THEN share ELSE greatest(want.keys / cardinality(groups), share / 10, 1) END;
  -- Neither rows nor keys always go first, so that neither starves.
  keys_first CONSTANT boolean := hashint8(terms.fence) < 0;
  -- Whether each try is for keys. One that has only corrected keys must not cost a group its turn.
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
-- Name: outbox_enter_gate(public.outbox_terms, public.outbox_want, public.outbox_taker, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_enter_gate(terms public.outbox_terms, INOUT want public.outbox_want, INOUT taker public.outbox_taker, after bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
  -- The gate for all events stays, as it has the breaker's count.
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
  -- The later rows of a run would keep permits from handlers that could start.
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


--
-- Name: outbox_fan_out(text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_fan_out(tags text[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN (SELECT jsonb_object_agg(tag, greatest(cardinality(outbox_targets(tag)), 1))
          FROM (SELECT DISTINCT unnest(tags) AS tag) AS each_tag);
END $$;


--
-- Name: outbox_fates(uuid[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_fates(ids uuid[], fences bigint[]) RETURNS SETOF text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  RETURN QUERY
  SELECT (SELECT CASE WHEN e.claimed_until IS NOT NULL THEN 'leased' WHEN e.processed_at IS NOT NULL THEN 'processed' END
          FROM outbox_events e WHERE e.id = r.id AND e.fence = r.fence)
  FROM unnest(ids, fences) WITH ORDINALITY AS r (id, fence, n) ORDER BY n;
END $$;


--
-- Name: outbox_few_groups(public.outbox_terms, public.outbox_want, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_few_groups(terms public.outbox_terms, want public.outbox_want, after bigint[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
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
-- Name: outbox_first_group(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_first_group(name text, key text, head bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
  RETURN (SELECT coalesce(group_key, '') FROM outbox_events
          WHERE lane = name AND ordering_key = key AND position >= head AND processed_at IS NULL
          ORDER BY position LIMIT 1);
END $$;


--
-- Name: outbox_first_timer(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_first_timer() RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
  LOCK TABLE outbox_timers IN ACCESS SHARE MODE NOWAIT;
  RETURN coalesce((SELECT due_at || ' ' || xmin FROM outbox_timers ORDER BY due_at, name LIMIT 1), '');
EXCEPTION WHEN lock_not_available THEN
  RETURN NULL;
END $$;


--
-- Name: outbox_group_woken_keys(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_group_woken_keys(name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
  UPDATE outbox_keys SET ready_at = -1, group_key = coalesce(outbox_first_group(lane, ordering_key, head), '')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at = 0
    LIMIT 1000 FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;


--
-- Name: outbox_handles(public.outbox_want, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_handles(want public.outbox_want, tag text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT tag = ANY (want.exact)
      OR (tag ^@ ANY (want.prefixes) AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                         OR starts_with(want.prefixes[1] || ':', 'onceward.dead_letter:')))
$$;


--
-- Name: outbox_has_lease(bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_has_lease(claimed_until bigint, lease_ms bigint, now_ms bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT claimed_until IS NOT NULL AND claimed_until > now_ms
     AND claimed_until <= now_ms + 2 * coalesce(lease_ms, 120000)
$$;


--
-- Name: outbox_is_free(bigint, bigint, bigint, public.outbox_terms); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_is_free(claimed_until bigint, lease_ms bigint, fence bigint, terms public.outbox_terms) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT NOT outbox_has_lease(claimed_until, lease_ms, terms.now_ms)
     AND (fence IS NULL OR fence < terms.skip_first OR fence > terms.skip_last)
$$;


--
-- Name: outbox_is_locked_by_claim(tid[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_is_locked_by_claim(tids tid[]) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
  lockers CONSTANT xid[] := ARRAY(
    SELECT xmax FROM outbox_events WHERE ctid = ANY (tids) AND NOT (xmax = xmin OR xmax = '0'));
BEGIN
  RETURN cardinality(lockers) > 0 AND lockers && outbox_running_claims();
END $$;


--
-- Name: outbox_keys_being_added(tid[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_keys_being_added(tids tid[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '1ms'
    AS $$
DECLARE
  line record;
  keys text[] := '{}';
BEGIN
  FOR line IN
    SELECT DISTINCT target, e.ordering_key AS key
    FROM outbox_events e,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target
    WHERE e.ctid = ANY (tids)
      AND NOT EXISTS (SELECT FROM outbox_keys k WHERE k.lane = target AND k.ordering_key = e.ordering_key)
  LOOP
    BEGIN
      INSERT INTO outbox_keys (lane, ordering_key, ready_at, head) VALUES (line.target, line.key, 0, 0)
      ON CONFLICT DO NOTHING;
      RAISE 'this undoes the attempt';
    EXCEPTION
      WHEN lock_not_available THEN keys := keys || line.key;
      WHEN raise_exception THEN NULL;
    END;
  END LOOP;
  RETURN keys;
END $$;


--
-- Name: outbox_last_seq(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_last_seq(OUT seq bigint) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
  name CONSTANT text := pg_get_serial_sequence('outbox_events', 'seq');
BEGIN
  seq := pg_sequence_last_value(name::regclass);
  IF seq IS NULL THEN
    EXECUTE 'SELECT last_value - (NOT is_called)::integer FROM ' || name INTO seq;
  END IF;
END $$;


--
-- Name: outbox_leases(text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_leases(name text, now_ms bigint) RETURNS TABLE(group_key text, handlers bigint, leased bigint, first_lease_ends bigint)
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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


--
-- Name: outbox_lock_for_routing(tid[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_lock_for_routing(tids tid[], keys text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
  locked tid[];
  lanes text[];
  lanes_keys text[];
BEGIN
  WITH own AS MATERIALIZED (
    SELECT ctid AS tid, event_tag, subscriber, ordering_key FROM outbox_events WHERE ctid = ANY (tids) FOR UPDATE SKIP LOCKED)
  SELECT ARRAY(SELECT tid FROM own), array_agg(target), array_agg(key) INTO locked, lanes, lanes_keys
  FROM (
    SELECT DISTINCT target, key
    FROM (SELECT event_tag, subscriber, array_agg(ordering_key) AS own_keys FROM own GROUP BY event_tag, subscriber) AS alike,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target,
      unnest(own_keys) AS key) AS lines;
  RETURN ARRAY(
    SELECT key FROM unnest(tids, keys) AS fresh (tid, key)
    WHERE cardinality(locked) < cardinality(tids) AND tid NOT IN (SELECT unnest(locked))
    UNION SELECT unnest(outbox_locked_keys(lanes, lanes_keys)));
END $$;


--
-- Name: outbox_lock_gate(public.outbox_terms, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_lock_gate(terms public.outbox_terms, name text) RETURNS boolean
    LANGUAGE plpgsql
    SET lock_timeout TO '100ms'
    AS $$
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


--
-- Name: outbox_locked_keys(text[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_locked_keys(lanes text[], keys text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
  claims xid[] := '{}';
BEGIN
  -- The second pass tries what the first could not lock, knowing which transactions are claims.
  FOR pass IN 1 .. 2 LOOP
    SELECT array_agg(target), array_agg(key) INTO lanes, keys FROM unnest(lanes, keys) AS line (target, key)
    WHERE CASE WHEN NOT EXISTS (SELECT FROM outbox_keys WHERE lane = target AND ordering_key = key
                                FOR UPDATE SKIP LOCKED)
               THEN (SELECT NOT xmax = ANY (claims) FROM outbox_keys WHERE lane = target AND ordering_key = key) END;
    EXIT WHEN keys IS NULL OR pass = 2;
    claims := outbox_running_claims();
  END LOOP;
  RAISE 'this gives the locks back';
EXCEPTION WHEN raise_exception THEN
  RETURN keys;
END $$;


--
-- Name: outbox_make_room(bigint, text[], text[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_make_room(now_ms bigint, lanes text[], keys text[], positions bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
  shift CONSTANT bigint := 1125899906842624;
BEGIN
  -- This waits for the claims that hold the keys, so that the next statement sees their leases.
  INSERT INTO outbox_keys (lane, ordering_key, ready_at, head)
  SELECT DISTINCT lane, key, 0, -shift FROM unnest(lanes, keys) AS line (lane, key)
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = -shift, suspect = false;

  -- For each key whose first row is leased, the last leased position. A claim takes at most 1,000
  -- rows of a key.
  WITH running AS MATERIALIZED (
    SELECT line.*, (
      SELECT max(position) FROM (
        SELECT e.position, e.claimed_until FROM outbox_events e
        WHERE e.lane = line.lane AND e.ordering_key = line.key AND e.position IS NOT NULL
          AND e.processed_at IS NULL ORDER BY e.position LIMIT 1000) AS front
      WHERE claimed_until > now_ms) AS last
    FROM (SELECT lane, key, min(place) AS first FROM unnest(lanes, keys, positions) AS u (lane, key, place)
          GROUP BY lane, key) AS line
    WHERE (SELECT e.claimed_until > now_ms FROM outbox_events e
           WHERE e.lane = line.lane AND e.ordering_key = line.key AND e.position IS NOT NULL
             AND e.processed_at IS NULL ORDER BY e.position LIMIT 1))
  UPDATE outbox_events e SET first_position = coalesce(e.first_position, e.position), position = e.position - shift
  FROM running WHERE running.last > running.first AND e.lane = running.lane AND e.ordering_key = running.key
    AND e.position BETWEEN 1 AND running.last AND e.processed_at IS NULL;
END $$;


--
-- Name: outbox_matches(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_matches(pattern text, tag text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1))
                           AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                OR starts_with(pattern || ':', 'onceward.dead_letter:')))
$$;


--
-- Name: outbox_missing_rows(uuid[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_missing_rows(ids uuid[]) RETURNS SETOF uuid
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  IF pg_current_xact_id_if_assigned() IS NULL OR current_setting('transaction_read_only')::boolean THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH present AS MATERIALIZED (SELECT id FROM outbox_events WHERE id = ANY (ids) FOR KEY SHARE)
  SELECT unnest(ids) EXCEPT SELECT id FROM present;
END $$;


--
-- Name: outbox_move_router(integer, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_move_router(positions integer, oldest bigint, newest bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
  router record;
BEGIN
  SELECT * INTO router FROM outbox_router;
  IF oldest < router.start_seq THEN
    -- Someone has set the sequence back, or has made an old row new again.
    router.start_seq := NULL;
    router.next_seq := NULL;
  ELSIF router.next_seq IS NULL THEN
    IF (router.position + positions) / 1000 > router.position / 1000 THEN
      router.next_seq := least(newest, outbox_last_seq());
      router.appenders := outbox_appenders() || 'prepared'::text;
    END IF;
  ELSIF NOT router.appenders && outbox_appenders() THEN
    router.start_seq := least(router.next_seq, (
      SELECT seq FROM outbox_events
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND seq >= coalesce(router.start_seq, -9223372036854775808)
      ORDER BY seq LIMIT 1));
    router.next_seq := NULL;
  END IF;
  UPDATE outbox_router SET position = position + positions, start_seq = router.start_seq, next_seq = router.next_seq,
                           appenders = router.appenders;
END $$;


--
-- Name: outbox_next_due(bigint, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_next_due(now_ms bigint, lanes text[]) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: outbox_next_groups(public.outbox_terms, public.outbox_want, bigint[], text, integer); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_next_groups(terms public.outbox_terms, want public.outbox_want, after bigint[], first text, most integer) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_note_discard(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_note_discard() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
  INSERT INTO outbox_discards (event_id, subscriber, created_at)
  VALUES (coalesce(OLD.origin_id, OLD.id), OLD.subscriber, greatest(outbox_time(NULL), OLD.failed_at))
  ON CONFLICT (event_id, subscriber) DO UPDATE SET created_at = excluded.created_at;
  RETURN NULL;
END $$;


--
-- Name: outbox_note_new_key(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_note_new_key() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
  IF NEW.ordering_key IS NULL OR NEW.position IS NULL THEN
    UPDATE outbox_events SET lane = '', position = NULL, first_position = NULL, suspect = false WHERE id = NEW.id;
  ELSE
    INSERT INTO outbox_keys (lane, ordering_key, ready_at, head) VALUES (NEW.lane, NEW.ordering_key, 0, NEW.position)
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, NEW.position);
  END IF;
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
  RETURN NULL;
END $$;


--
-- Name: outbox_note_new_tag(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_note_new_tag() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
  UPDATE outbox_events SET lane = coalesce(subscriber, '')
  WHERE id = NEW.id AND ordering_key IS NULL AND lane ^@ '*';
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL
  WHERE lane = NEW.lane AND ordering_key = NEW.ordering_key AND parked_in IS NOT NULL;
  RETURN NULL;
END $$;


--
-- Name: outbox_oldest(public.outbox_terms, text, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_oldest(terms public.outbox_terms, name text, after bigint[], OUT place bigint[], OUT has_groups boolean, OUT has_others boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_own_attempts(integer, text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_own_attempts(attempts integer, subscriber text, last_error text, fence bigint) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE WHEN subscriber IS NULL AND (last_error IS NOT NULL OR fence IS NOT NULL) THEN 0 ELSE attempts END
$$;


--
-- Name: outbox_park_keys(public.outbox_terms, public.outbox_want, text[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_park_keys(terms public.outbox_terms, want public.outbox_want, seen text[], groups text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
  -- A statement of its own, so that it sees all that the keys' last holders committed.
  WITH waiting AS MATERIALIZED (
    SELECT ctid AS tid, outbox_awaited_tag(want, k) AS tag FROM outbox_keys k WHERE ctid = ANY (locked))
  UPDATE outbox_keys SET ready_at = NULL, parked_in = outbox_parked_lane(lane, tag)
  FROM waiting WHERE ctid = tid AND tag IS NOT NULL;
END $$;


--
-- Name: outbox_park_rows(public.outbox_terms, public.outbox_want, bigint[], text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_park_rows(terms public.outbox_terms, want public.outbox_want, after bigint[], groups text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_parked_lane(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_parked_lane(subscriber text, tag text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
  SELECT '*' || subscriber || CASE WHEN starts_with(tag || ':', 'onceward.dead_letter:') THEN '*z' ELSE '*' END
      || encode(substr(convert_to(tag, getdatabaseencoding()), 1, 512), 'hex') || '.'
$$;


--
-- Name: outbox_pass_groups(public.outbox_terms, text, public.outbox_taker, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pass_groups(terms public.outbox_terms, name text, INOUT taker public.outbox_taker, INOUT groups text[], OUT allowed bigint[]) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: outbox_pass_picked(public.outbox_terms, public.outbox_want, public.outbox_taker); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pass_picked(terms public.outbox_terms, INOUT want public.outbox_want, taker public.outbox_taker, OUT moved boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
    -- Only the appended rows must move. The copies were made in their lanes.
    UPDATE outbox_events SET subscriber = want.subscriber, lane = want.subscriber, claimed_until = NULL,
      attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
    WHERE ctid = ANY (ARRAY(SELECT unnest(picked) EXCEPT SELECT unnest(want.picked))) AND subscriber IS NULL;
  END IF;
END $$;


--
-- Name: outbox_pick_keyed(public.outbox_terms, public.outbox_want, boolean, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_keyed(terms public.outbox_terms, INOUT want public.outbox_want, suspects boolean, until_ms bigint, OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_lane(public.outbox_terms, public.outbox_want, public.outbox_taker, bigint[], boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_lane(terms public.outbox_terms, INOUT want public.outbox_want, INOUT taker public.outbox_taker, after bigint[], gated boolean, OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
    -- A suspect must pass its group's gate too. It then comes alone, as it is not counted yet.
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


--
-- Name: outbox_pick_new(public.outbox_terms, integer, public.outbox_want[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_new(terms public.outbox_terms, most integer, INOUT wants public.outbox_want[], INOUT after bigint[], OUT moved boolean, OUT unmatched integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
    -- A short round is not worth its statements.
    EXIT WHEN most IS NULL OR 2 * most < read;
  END LOOP;
END $$;


--
-- Name: outbox_pick_routed(public.outbox_terms, bigint, public.outbox_want, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_routed(terms public.outbox_terms, horizon bigint, INOUT want public.outbox_want, INOUT after bigint[], OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
  source record;
  runs record;
  lane_rows record;
BEGIN
  corrected := CASE WHEN want.take_suspect THEN false ELSE outbox_acquit_keys(want.subscriber) END;
  -- Most sources are empty most of the time, and one query finds those that are not. Keys go before
  -- rows under an even fence, and behind them under an odd one.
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


--
-- Name: outbox_pick_rows(public.outbox_terms, public.outbox_want, boolean, bigint, bigint[], text[], integer[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_rows(terms public.outbox_terms, INOUT want public.outbox_want, suspects boolean, until_ms bigint, INOUT after bigint[], groups text[], quotas integer[], OUT taken integer[], OUT parked boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_runs(public.outbox_terms, public.outbox_want, boolean, bigint, text[], integer[], integer, text[], boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_runs(terms public.outbox_terms, INOUT want public.outbox_want, suspects boolean, until_ms bigint, groups text[], quotas integer[], wanted integer, INOUT seen text[], strictly boolean, OUT taken integer[], OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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

  -- A statement of its own, so that it sees all that the keys' last holders committed.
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
        -- A run ends before the first row that cannot run, or that passes the bytes. Rows whose
        -- leases ran out are settled and not run, so they share a run with no others.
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
  -- If someone else is changing one of a run's rows, the run would have a gap. Its key then waits for
  -- a second, so that it is not ahead of the others in every claim.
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


--
-- Name: outbox_pick_unmatched(public.outbox_terms, public.outbox_want); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_unmatched(terms public.outbox_terms, INOUT want public.outbox_want, OUT moved boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_pick_waiting(public.outbox_terms, public.outbox_want[], public.outbox_taker[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_pick_waiting(terms public.outbox_terms, INOUT wants public.outbox_want[], takers public.outbox_taker[], INOUT cursors bigint[], OUT most integer, OUT moved boolean, OUT has_unmatched boolean, OUT locked_keys text[], OUT has_more_keyed boolean, OUT has_new_groups boolean, OUT in_turns integer[], OUT gated text[], OUT closed text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: outbox_renew(bigint, uuid[], bigint[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_renew(now_ms bigint, ids uuid[], fences bigint[], lengths_ms bigint[]) RETURNS bigint[]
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
  renewed uuid[];
BEGIN
  WITH held AS MATERIALIZED (
    SELECT e.id, r.length_ms FROM unnest(ids, fences, lengths_ms) AS r (id, fence, length_ms)
    JOIN outbox_events e ON e.id = r.id AND e.fence = r.fence AND e.claimed_until IS NOT NULL
    FOR UPDATE OF e SKIP LOCKED),
  changed AS (
    UPDATE outbox_events e SET claimed_until = now_ms + held.length_ms, lease_ms = held.length_ms
    FROM held WHERE e.id = held.id)
  SELECT array_agg(id) INTO renewed FROM held;
  RETURN ARRAY(
    SELECT CASE WHEN e.id IS NULL THEN place ELSE -place END
    FROM unnest(ids, fences) WITH ORDINALITY AS r (id, fence, place)
    LEFT JOIN outbox_events e ON e.id = r.id AND e.fence = r.fence
    WHERE e.id IS NULL OR (e.claimed_until IS NOT NULL AND e.id NOT IN (SELECT unnest(renewed))));
END $$;


--
-- Name: outbox_route(public.outbox_terms, integer, tid[], public.outbox_want[], bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route(terms public.outbox_terms, most integer, given tid[], INOUT wants public.outbox_want[], INOUT after bigint[], OUT moved boolean, OUT read integer, OUT read_bytes bigint, OUT unmatched integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
  alike record;
  tids tid[];
  taken integer;
  taken_bytes bigint;
  w integer;
  shared_id text;
BEGIN
  moved := false;
  read := 0;
  read_bytes := 0;
  unmatched := 0;
  -- Rows with the same tag and subscriber have the same targets, so they are routed together.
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
           -- A row that has a subscriber was routed by an earlier claim, whose lease has run out.
           CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END AS targets
    FROM (
      SELECT *, sum(written) OVER (ROWS UNBOUNDED PRECEDING) - written AS bytes_before
      FROM (SELECT *, outbox_written(bytes, (SELECT fan_out FROM large), event_tag) AS written FROM due) AS copied) AS sized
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
    -- The first target comes last. Updating a row changes its ctid, which the copies are made by.
    FOR t IN REVERSE cardinality(alike.targets) .. 1 LOOP
      tids := alike.tids;
      IF t > 1 THEN
        shared_id := outbox_uuid_v7();
        WITH copied AS (
          INSERT INTO outbox_events (id, origin_id, seq, event_tag, payload, headers, created_at,
                                     available_at, group_key, subscriber, lane)
          SELECT outbox_copy_id(shared_id, n), id, seq, event_tag, payload, headers, created_at, available_at, group_key,
                 alike.targets[t], alike.targets[t]
          FROM unnest(alike.tids) WITH ORDINALITY AS original (tid, n) JOIN outbox_events e ON e.ctid = tid RETURNING ctid)
        SELECT array_agg(ctid) INTO tids FROM copied;
      END IF;
      -- `w` is NULL if this claim has no demand for the subscriber, and then nothing is taken.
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
        -- Only the appended rows must move. The copies were made in their lanes.
        UPDATE outbox_events SET subscriber = alike.targets[1], lane = alike.targets[1],
          claimed_until = CASE WHEN subscriber IS NOT NULL THEN claimed_until END,
          attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
        WHERE t = 1 AND ctid = ANY (tids[taken + 1:]);
      END IF;
    END LOOP;
  END LOOP;
END $$;


--
-- Name: outbox_route_in_turns(public.outbox_terms, integer, public.outbox_want[], public.outbox_taker, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route_in_turns(terms public.outbox_terms, most integer, INOUT wants public.outbox_want[], INOUT taker public.outbox_taker, after bigint[], OUT moved boolean, OUT unmatched integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
  -- The demand for unmatched rows handles every tag.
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


--
-- Name: outbox_route_keyed(bigint, boolean, text[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route_keyed(payload_bytes bigint, from_oldest boolean, INOUT locked_keys text[], OUT routed boolean, OUT has_more boolean) RETURNS record
    LANGUAGE plpgsql
    SET lock_timeout TO '250ms'
    AS $$
DECLARE
  most CONSTANT integer := 5000;
  router record;
  oldest record;
  locked text[];
  fresh tid[];
  alike record;
  targets text[];
BEGIN
  -- Whoever locks this one row is the only router of keyed rows.
  SELECT * INTO router FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  LOOP
    WITH waiting AS (
      SELECT ctid AS tid, seq, ordering_key, event_tag, octet_length(payload) + coalesce(octet_length(headers), 0) AS bytes
      FROM outbox_events
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND seq >= coalesce(CASE WHEN NOT from_oldest THEN router.start_seq END, -9223372036854775808)
        AND ordering_key NOT IN (SELECT unnest(locked_keys))
      ORDER BY seq LIMIT most),
    large AS MATERIALIZED (SELECT outbox_fan_out(array_agg(event_tag)) AS fan_out FROM waiting WHERE bytes > 1024)
    SELECT coalesce(array_agg(tid), '{}') AS tids, array_agg(ordering_key) AS keys, min(seq) AS first, max(seq) AS last
    INTO oldest
    FROM (
      SELECT *, sum(written) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - written AS bytes_before
      FROM (SELECT *, outbox_written(bytes, (SELECT fan_out FROM large), event_tag) AS written FROM waiting) AS copied) AS sized
    WHERE bytes_before < payload_bytes;
    locked := outbox_lock_for_routing(oldest.tids, oldest.keys);
    fresh := oldest.tids;
    EXIT WHEN cardinality(locked) = 0;
    locked_keys := locked_keys || locked;
    fresh := ARRAY(SELECT tid FROM unnest(oldest.tids, oldest.keys) AS r (tid, key)
                   WHERE key NOT IN (SELECT unnest(locked)));
    -- If most of these rows must wait, it reads again without them.
    EXIT WHEN 2 * cardinality(fresh) >= cardinality(oldest.tids);
  END LOOP;

  FOR alike IN
    SELECT e.event_tag, e.subscriber, array_agg(f.tid) AS tids, array_agg(router.position + f.n) AS positions
    FROM unnest(fresh) WITH ORDINALITY AS f (tid, n) JOIN outbox_events e ON e.ctid = f.tid
    GROUP BY e.event_tag, e.subscriber
  LOOP
    targets := CASE WHEN alike.subscriber IS NULL THEN outbox_targets(alike.event_tag)
                    ELSE ARRAY[alike.subscriber] END;
    IF cardinality(targets) = 0 THEN
      -- No subscription matches. The rows wait in the lane '*', and `first_position` keeps the
      -- place that each had when it was first routed, for the day that it gets a subscriber.
      UPDATE outbox_events e
      SET lane = '*', first_position = CASE WHEN e.last_error IS NULL THEN r.position ELSE e.first_position END
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid;
      CONTINUE;
    END IF;
    WITH placed AS (
      UPDATE outbox_events e SET subscriber = targets[1], lane = targets[1], position = r.position,
        attempts = outbox_own_attempts(e.attempts, e.subscriber, e.last_error, e.fence)
      FROM unnest(alike.tids, alike.positions) AS r (tid, position) WHERE e.ctid = r.tid
      RETURNING e.id, e.seq, e.event_tag, e.created_at, e.available_at, e.ordering_key, e.group_key, e.position,
                CASE WHEN cardinality(targets) > 1 THEN e.payload END AS payload,
                CASE WHEN cardinality(targets) > 1 THEN e.headers END AS headers),
    copied AS (
      INSERT INTO outbox_events (id, origin_id, seq, event_tag, created_at, available_at, ordering_key, group_key,
                                 position, payload, headers, subscriber, lane)
      SELECT outbox_copy_id(shared_id, position - router.position), placed.*, further, further
      FROM (SELECT further, outbox_uuid_v7()::text AS shared_id FROM unnest(targets[2:]) AS further OFFSET 0) AS others, placed)
    -- ON CONFLICT locks a key that exists, so that no claim deletes it for having no rows.
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head, group_key)
    SELECT target, ordering_key, min(available_at), router.position,
           coalesce((array_agg(group_key ORDER BY position))[1], '')
    FROM unnest(targets) AS target, placed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE
    SET ready_at = CASE WHEN excluded.ready_at < k.ready_at THEN excluded.ready_at ELSE k.ready_at END,
        group_key = CASE WHEN k.suspect OR k.group_key = excluded.group_key THEN k.group_key
                         ELSE coalesce(outbox_first_group(k.lane, k.ordering_key, k.head), excluded.group_key) END
    WHERE excluded.ready_at < k.ready_at OR excluded.group_key <> k.group_key;
  END LOOP;
  PERFORM outbox_move_router(cardinality(fresh), oldest.first, oldest.last);
  routed := cardinality(fresh) > 0;
  has_more := cardinality(oldest.tids) = most;
EXCEPTION WHEN lock_not_available THEN
  -- Either an open transaction has added or locked one of these keys meanwhile, or another claim is slow.
  locked := outbox_keys_being_added(fresh);
  routed := false;
  IF cardinality(locked) > 0 THEN
    SELECT * INTO locked_keys, routed, has_more FROM outbox_route_keyed(payload_bytes, from_oldest, locked_keys || locked);
  END IF;
END $$;


--
-- Name: outbox_route_more(bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_route_more(payload_bytes bigint) RETURNS boolean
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
BEGIN
  RETURN (outbox_route_keyed(payload_bytes, false, '{}')).has_more IS TRUE;
END $$;


--
-- Name: outbox_running_claims(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_running_claims() RETURNS xid[]
    LANGUAGE plpgsql
    AS $$
BEGIN
  RETURN ARRAY(
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT transactionid FROM locks
    WHERE locktype = 'transactionid'
      AND pid IN (SELECT pid FROM locks WHERE locktype = 'advisory' AND classid = hashtext('onceward.claim')::oid));
END $$;


--
-- Name: outbox_sequence_is_behind(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_sequence_is_behind() RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
  highest bigint;
  has_twins boolean;
BEGIN
  WITH unrouted AS MATERIALIZED (
    SELECT seq FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND origin_id IS NULL
    ORDER BY seq DESC LIMIT 20000)
  SELECT max(seq), (SELECT count(*) > count(DISTINCT seq) FROM unrouted) INTO highest, has_twins
  FROM (SELECT seq FROM unrouted
        UNION ALL (SELECT seq FROM outbox_events ORDER BY id LIMIT 100)
        UNION ALL (SELECT seq FROM outbox_events ORDER BY id DESC LIMIT 100)) AS sample
  WHERE seq < 4611686018427387904;
  RETURN has_twins OR coalesce(highest > outbox_last_seq(), false);
END $$;


--
-- Name: outbox_skip_change(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_skip_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  RETURN NULL;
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
  waiting uuid[];
BEGIN
  -- No keyed row may be routed while the subscriptions change.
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

  -- Keyed rows that waited for a subscription, or died for lack of one, become new again.
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL, failed_at = NULL,
      available_at = CASE WHEN attempts > 0 THEN now_ms ELSE available_at END,
      attempts = CASE WHEN fence IS NULL THEN attempts ELSE 0 END
  WHERE ((lane = '*' AND processed_at IS NULL AND failed_at IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NOT NULL
    AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag));

  -- A row with a `first_position` goes back to that place in its key's line. If an earlier row of
  -- its key has none, both are left to `outbox_route_keyed`, which keeps their order.
  -- There is no join, as the planner may take a large backlog for one row.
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

  -- The first subscriber gets each row itself, and the others get copies.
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


--
-- Name: outbox_take(public.outbox_want, tid[], bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_take(INOUT want public.outbox_want, tids tid[], bytes bigint, needed_bytes bigint) RETURNS public.outbox_want
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
  want.picked := want.picked || tids;
  want.room := want.room - coalesce(cardinality(tids), 0);
  want.bytes := want.bytes - coalesce(bytes, 0);
  want.needed_bytes := greatest(want.needed_bytes, needed_bytes);
END $$;


--
-- Name: outbox_take_turns(public.outbox_terms, public.outbox_want, public.outbox_taker, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_take_turns(terms public.outbox_terms, INOUT want public.outbox_want, INOUT taker public.outbox_taker, after bigint[], OUT corrected boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
-- Name: outbox_tidy_keys(public.outbox_terms, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_tidy_keys(terms public.outbox_terms, name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
  -- A statement of its own, so that it sees all that the keys' last holders committed.
  WITH found_keys AS MATERIALIZED (
    SELECT ctid AS tid, outbox_first_group(lane, ordering_key, head) AS first_group FROM outbox_keys WHERE ctid = ANY (locked)),
  emptied AS (DELETE FROM outbox_keys USING found_keys WHERE ctid = tid AND first_group IS NULL)
  UPDATE outbox_keys SET group_key = first_group FROM found_keys WHERE ctid = tid AND first_group IS NOT NULL;
  RETURN cardinality(locked) > 0;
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
-- Name: outbox_turn(text, boolean, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_turn(lane text, suspect boolean, group_key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE WHEN group_key IS NULL OR suspect OR lane ^@ '*' THEN '' ELSE group_key END
$$;


--
-- Name: outbox_unpark(public.outbox_want); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_unpark(want public.outbox_want) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
  starts CONSTANT text[] := ARRAY(
    SELECT outbox_parked_lane(want.subscriber, tag) FROM unnest(want.exact) AS tag
    UNION ALL
    SELECT rtrim(outbox_parked_lane(want.subscriber, prefix), '.') FROM unnest(want.prefixes) AS prefix);
BEGIN
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL WHERE ctid = ANY (ARRAY(
    SELECT tid FROM unnest(starts) AS start, LATERAL (
      SELECT ctid AS tid FROM outbox_keys WHERE parked_in >= start AND parked_in < start || 'g'
      ORDER BY parked_in LIMIT want.room FOR UPDATE SKIP LOCKED) AS parked));
  UPDATE outbox_events SET lane = want.subscriber WHERE ctid = ANY (ARRAY(
    SELECT tid FROM unnest(starts) AS start, LATERAL (
      SELECT ctid AS tid FROM outbox_events
      WHERE lane >= start AND lane < start || 'g'
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      ORDER BY lane, suspect, available_at, seq LIMIT want.room FOR UPDATE SKIP LOCKED) AS parked));
  RETURN FOUND;
END $$;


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
  -- `head` must not lie behind the row, whose position may be below zero: see `outbox_make_room`.
  INSERT INTO outbox_keys (lane, ordering_key, ready_at, head)
  VALUES (OLD.lane, OLD.ordering_key, 0, least(OLD.position, 0))
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, OLD.position);
  RETURN NULL;
END $$;


--
-- Name: outbox_written(integer, jsonb, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.outbox_written(bytes integer, fan_out jsonb, tag text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  SELECT CASE WHEN bytes > 1024 THEN least(bytes * (fan_out ->> tag)::bigint, 2147483647)::integer ELSE bytes END
$$;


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
-- Name: outbox_catch_ups; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_catch_ups (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    tag text NOT NULL COLLATE pg_catalog."C",
    due_at bigint NOT NULL,
    forgotten_until bigint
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
-- Name: outbox_discards; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_discards (
    event_id uuid NOT NULL,
    subscriber text NOT NULL COLLATE pg_catalog."C",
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
    first_position bigint,
    compensated boolean,
    had_before boolean,
    group_key text COLLATE pg_catalog."C",
    CONSTRAINT group_key_is_1_to_255_bytes CHECK (((octet_length(group_key) >= 1) AND (octet_length(group_key) <= 255))),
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
-- Name: outbox_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_migrations (
    version integer NOT NULL,
    name text NOT NULL,
    breaking boolean DEFAULT false NOT NULL,
    applied_at bigint DEFAULT floor((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision)) NOT NULL
);


--
-- Name: outbox_permits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_permits (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    fence bigint NOT NULL,
    in_batch boolean NOT NULL,
    row_ids uuid[] NOT NULL
)
WITH (autovacuum_vacuum_cost_delay='0');


--
-- Name: outbox_receipts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_receipts (
    consumer text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL
);


--
-- Name: outbox_renames; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_renames (
    former text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    first_name text NOT NULL COLLATE pg_catalog."C",
    moving boolean NOT NULL
);


--
-- Name: outbox_router; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_router (
    only_row boolean DEFAULT true NOT NULL,
    "position" bigint NOT NULL,
    start_seq bigint,
    next_seq bigint,
    appenders text[],
    CONSTRAINT outbox_router_only_row_check CHECK (only_row)
);


--
-- Name: outbox_settings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_settings (
    only_row boolean DEFAULT true NOT NULL,
    processed_ms bigint NOT NULL,
    receipts_ms bigint NOT NULL,
    registry_version bigint DEFAULT 0 NOT NULL,
    keep jsonb DEFAULT '[]'::jsonb NOT NULL,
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
-- Name: outbox_starts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_starts (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    step_ends bigint NOT NULL,
    started_by bigint NOT NULL,
    events bigint NOT NULL,
    expires_at bigint NOT NULL
)
WITH (autovacuum_vacuum_cost_delay='0');


--
-- Name: outbox_subscribers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_subscribers (
    name text NOT NULL COLLATE pg_catalog."C",
    paused boolean DEFAULT false NOT NULL,
    has_start boolean DEFAULT false NOT NULL,
    pause_reason text,
    can_rebuild boolean,
    rebuild smallint DEFAULT 0 NOT NULL
);


--
-- Name: outbox_subscriptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_subscriptions (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    tag text NOT NULL COLLATE pg_catalog."C",
    dropped boolean DEFAULT false NOT NULL
);


--
-- Name: outbox_timers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_timers (
    name text NOT NULL COLLATE pg_catalog."C",
    due_at bigint NOT NULL,
    created_at bigint DEFAULT floor((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision)) NOT NULL,
    id uuid,
    event_tag text NOT NULL COLLATE pg_catalog."C",
    ordering_key text COLLATE pg_catalog."C",
    group_key text COLLATE pg_catalog."C",
    headers text,
    payload text NOT NULL,
    CONSTRAINT due_at_is_epoch_milliseconds CHECK ((due_at >= '-9000000000000000000'::bigint)),
    CONSTRAINT due_at_is_epoch_milliseconds_not_micro_or_nanoseconds CHECK ((((due_at < '1000000000000000'::bigint) OR (due_at > '8999999999999999'::bigint)) AND ((due_at < '1000000000000000000'::bigint) OR (due_at > '8999000000000000000'::bigint)))),
    CONSTRAINT due_at_is_epoch_milliseconds_not_seconds CHECK (((due_at < 1000000000) OR (due_at > '9000000000'::bigint))),
    CONSTRAINT group_key_is_1_to_255_bytes CHECK (((octet_length(group_key) >= 1) AND (octet_length(group_key) <= 255))),
    CONSTRAINT name_is_1_to_255_bytes CHECK (((octet_length(name) >= 1) AND (octet_length(name) <= 255))),
    CONSTRAINT ordering_key_is_1_to_255_bytes CHECK (((octet_length(ordering_key) >= 1) AND (octet_length(ordering_key) <= 255)))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');


--
-- Name: outbox_turns; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_turns (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    group_key text NOT NULL COLLATE pg_catalog."C"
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
-- Name: outbox_workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox_workers (
    id uuid NOT NULL,
    alive_until bigint NOT NULL,
    about text NOT NULL
);


--
-- Data for Name: billing_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billing_receipts (consumer, event_id, created_at) FROM stdin;
billing.import	message-1	1767225600000
billing.quota	01a2e1cd-02dc-7000-a5cf-7ba67ca2ffea	1767225600000
\.


--
-- Data for Name: effects; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.effects (payload) FROM stdin;
{"is": "processed", "n": 1.10, "text": "é😀"}
\.


--
-- Data for Name: outbox_catch_ups; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_catch_ups (subscriber, tag, due_at, forgotten_until) FROM stdin;
\.


--
-- Data for Name: outbox_cleaned; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_cleaned (source, name, created_at) FROM stdin;
\.


--
-- Data for Name: outbox_discards; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_discards (event_id, subscriber, created_at) FROM stdin;
01a2e1cd-0336-7000-a39d-6eed9c8da396	mailer	1799084639032
\.


--
-- Data for Name: outbox_events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_events (id, seq, created_at, available_at, claimed_until, processed_at, failed_at, fence, lease_ms, "position", attempts, expiries, suspect, put_offs, lapsed, lane, subscriber, ordering_key, event_tag, origin_id, payload, headers, last_error, failures, first_position, compensated, had_before, group_key) FROM stdin;
01a2e1cd-02df-7001-b8fb-0c9eece2ce4a	7	1767225600000	1767229200000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	\N	order.next	\N	"delayed"	\N	\N	\N	\N	\N	\N	acme
01a2e1cd-02dc-7000-a5cf-7ba67ca2ffea	1	1767225600000	1767225600000	\N	\N	\N	\N	\N	1	0	0	f	0	f	archive	archive	done	order.done	\N	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N	\N	\N	\N	\N
01a2e1cd-02dd-7000-8d53-18e98cb81f34	2	1767225600000	1767225600000	\N	\N	1767225600000	1129980829676213475	120000	2	1	0	f	0	f	billing.quota	billing.quota	blocked	order.dead	\N	"dead"	\N	no such customer	[{"at": 1767225600000, "error": "no such customer", "attempt": 1}]	\N	\N	\N	\N
01a2e1cd-0328-7000-aa69-ef8d2d3d5822	9	1767225600000	1767225600000	1767225720000	\N	\N	3344294787933467790	120000	\N	1	0	f	0	f		billing.quota	\N	order.next	\N	"leased"	\N	\N	\N	\N	\N	\N	\N
01a2e1cd-0329-7000-b9c3-2a1d6d6a1a74	10	1767225600000	1767225600000	1767225720000	\N	\N	3344294787933467790	120000	6	1	0	f	0	f	billing.quota	billing.quota	leased	order.next	\N	"leased with a key"	\N	\N	\N	\N	\N	\N	\N
6b88e200-5ecf-8110-b3e1-67de8992d10c	1	1767225600000	1767225600000	\N	\N	\N	\N	\N	1	0	0	f	0	f	mailer	mailer	done	order.done	01a2e1cd-02dc-7000-a5cf-7ba67ca2ffea	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N	\N	\N	\N	\N
01a2e1cd-030f-7835-b5df-5d03a5cb0001	1	1767225600000	1767225600000	\N	1767225600000	\N	1129980829676213475	120000	1	1	0	f	0	f	billing.quota	billing.quota	done	order.done	01a2e1cd-02dc-7000-a5cf-7ba67ca2ffea	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N	\N	\N	\N	\N
01a2e1cd-02de-7000-92f3-f4d520c13273	3	1767225600000	1767225600000	\N	\N	\N	\N	120000	3	0	0	f	0	f	billing.quota	billing.quota	blocked	order.next	\N	"blocked 1"	\N	\N	\N	\N	\N	\N	\N
01a2e1cd-02de-7001-962e-b084f97773d0	4	1767225600000	1767225600000	\N	\N	\N	\N	120000	4	0	0	f	0	f	billing.quota	billing.quota	blocked	order.next	\N	"blocked 2"	\N	\N	\N	\N	\N	\N	\N
01a2e1cd-02de-7002-a0ae-e7a2ebb8a3c7	5	1767225600000	1767226200000	\N	\N	\N	1129980829676213475	120000	\N	1	0	f	0	f	billing.quota	billing.quota	\N	order.retried	\N	"retried"	\N	the handler asked for a retry	[{"at": 1767225600000, "error": "the handler asked for a retry", "attempt": 1}]	\N	\N	\N	\N
01a2e1cd-02df-7000-bc45-1851d6de20ee	6	1767225600000	1767226200000	\N	\N	\N	1129980829676213475	120000	\N	0	0	f	0	f	billing.quota	billing.quota	\N	order.snoozed	\N	"snoozed"	\N	\N	\N	\N	\N	\N	\N
01a2e1cd-0332-7000-ad09-b85bf64a4dd2	11	1767225600000	1767225600000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	\N	order.next	\N	"new"	\N	\N	\N	\N	\N	\N	\N
01a2e1cd-030f-7678-a619-086027380001	1	1767225600000	1767225600000	\N	1767225600000	\N	1129980829676213475	120000	1	1	0	f	0	f	mailer	mailer	done	order.done	01a2e1cd-02dc-7000-a5cf-7ba67ca2ffea	{"is": "processed", "n": 1.10, "text": "é😀"}	{"tenant":"acme"}	\N	\N	\N	\N	\N	\N
01a2e1cd-02e0-7000-8bdb-f6662d326d95	8	1767225600000	1767225600933	\N	\N	\N	1129980829676213476	120000	\N	1	0	f	0	f	*	\N	unmatched	other	\N	"unmatched"	\N	no subscription matches the tag "other"; start a worker that subscribes to it	[{"at": 1767225600000, "error": "no subscription matches the tag \\"other\\"; start a worker that subscribes to it", "attempt": 1}]	5	\N	\N	\N
01a2e1cd-0332-7001-8bb7-393a802331b8	12	1767225600000	1767225600000	\N	\N	\N	\N	\N	\N	0	0	f	0	f		\N	leased	order.next	\N	"new with a key"	\N	\N	\N	\N	\N	\N	\N
\.


--
-- Data for Name: outbox_intents; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_intents (kind, scope, key, fingerprint, created_at, result) FROM stdin;
client_id	acme	017f22e2-79b0-7cc3-98c4-dc0c0c07398f	230d8358dc8e8890b4c58deeb62912ee2f20357ae92a5cc861b98e68fe31acb5	1767225600000	\\x636172742d31
response	acme	key-1	a0e3c1d423fc55783d52cdab8d23972e1c0b314242505ad5f8e07bc4cb515978	1767225600000	\\x32303120ff006f6b
operation		order-1:placed	order.done	1767225600000	\\x30316132653163642d303264632d373030302d613563662d376261363763613266666561
\.


--
-- Data for Name: outbox_keys; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_keys (lane, ordering_key, ready_at, head, suspect, parked_in, group_key) FROM stdin;
archive	done	1767225600000	0	f	\N	
billing.quota	blocked	\N	2	f	\N	
billing.quota	leased	1767225600000	6	f	\N	
mailer	done	0	-1125899906842624	f	\N	
\.


--
-- Data for Name: outbox_limits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_limits (subscriber, scope, max_running, held_until, ramp, rate_events, rate_window_ms, rate_slack_ms, rate_step_ms, about) FROM stdin;
mailer		\N	\N	\N	900	1020	40	10	{"configured":{},"failed":[],"is_open":false,"overridden":{"rate":[900,1000]}}
mailer	:acme	7	\N	\N	\N	\N	\N	\N	{"configured":{},"failed":[],"is_open":false,"overridden":{"max_running":7}}
\.


--
-- Data for Name: outbox_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_migrations (version, name, breaking, applied_at) FROM stdin;
1	outbox	f	1799084638788
2	routing	f	1799084638827
3	claim	f	1799084638828
4	settle	f	1799084638830
5	operations	f	1799084638831
6	tables	t	1799084638835
7	indexes	f	1799084638883
\.


--
-- Data for Name: outbox_permits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_permits (subscriber, fence, in_batch, row_ids) FROM stdin;
\.


--
-- Data for Name: outbox_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_receipts (consumer, event_id, created_at) FROM stdin;
\.


--
-- Data for Name: outbox_renames; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_renames (former, name, first_name, moving) FROM stdin;
postman	mailer	postman	f
\.


--
-- Data for Name: outbox_router; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_router (only_row, "position", start_seq, next_seq, appenders) FROM stdin;
t	6	\N	\N	\N
\.


--
-- Data for Name: outbox_settings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_settings (only_row, processed_ms, receipts_ms, registry_version, keep) FROM stdin;
t	172800000	345600000	3	[]
\.


--
-- Data for Name: outbox_slices; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_slices (name, receipts_ms) FROM stdin;
outbox	\N
billing	432000000
\.


--
-- Data for Name: outbox_starts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_starts (subscriber, scope, step_ends, started_by, events, expires_at) FROM stdin;
\.


--
-- Data for Name: outbox_subscribers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_subscribers (name, paused, has_start, pause_reason, can_rebuild, rebuild) FROM stdin;
archive	t	f	\N	\N	0
billing.quota	f	f	\N	t	0
mailer	f	f	\N	f	0
\.


--
-- Data for Name: outbox_subscriptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_subscriptions (subscriber, tag, dropped) FROM stdin;
archive	order.done	f
mailer	order.done	f
billing.quota	order.*	f
\.


--
-- Data for Name: outbox_timers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_timers (name, due_at, created_at, id, event_tag, ordering_key, group_key, headers, payload) FROM stdin;
remind	1770825600000	1767225600000	01a2e1cd-0335-7000-b80c-7c5f9adf3a9c	order.next	\N	acme	\N	"timer"
\.


--
-- Data for Name: outbox_turns; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_turns (subscriber, group_key) FROM stdin;
\.


--
-- Data for Name: outbox_versions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_versions (kind, scope, key, version) FROM stdin;
version		cart-1	1
sequence	search	cart-1	7
\.


--
-- Data for Name: outbox_workers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.outbox_workers (id, alive_until, about) FROM stdin;
\.


--
-- Name: outbox_events_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outbox_events_seq_seq', 13, true);


--
-- Name: billing_receipts billing_receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billing_receipts
    ADD CONSTRAINT billing_receipts_pkey PRIMARY KEY (consumer, event_id);


--
-- Name: outbox_catch_ups outbox_catch_ups_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_catch_ups
    ADD CONSTRAINT outbox_catch_ups_pkey PRIMARY KEY (subscriber, tag);


--
-- Name: outbox_cleaned outbox_cleaned_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_cleaned
    ADD CONSTRAINT outbox_cleaned_pkey PRIMARY KEY (source, name);


--
-- Name: outbox_discards outbox_discards_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_discards
    ADD CONSTRAINT outbox_discards_pkey PRIMARY KEY (event_id, subscriber);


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
-- Name: outbox_limits outbox_limits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_limits
    ADD CONSTRAINT outbox_limits_pkey PRIMARY KEY (subscriber, scope);


--
-- Name: outbox_migrations outbox_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_migrations
    ADD CONSTRAINT outbox_migrations_pkey PRIMARY KEY (version);


--
-- Name: outbox_permits outbox_permits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_permits
    ADD CONSTRAINT outbox_permits_pkey PRIMARY KEY (subscriber, fence);


--
-- Name: outbox_receipts outbox_receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_receipts
    ADD CONSTRAINT outbox_receipts_pkey PRIMARY KEY (consumer, event_id);


--
-- Name: outbox_renames outbox_renames_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_renames
    ADD CONSTRAINT outbox_renames_pkey PRIMARY KEY (former);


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
-- Name: outbox_starts outbox_starts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_starts
    ADD CONSTRAINT outbox_starts_pkey PRIMARY KEY (subscriber, scope, step_ends);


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
-- Name: outbox_timers outbox_timers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_timers
    ADD CONSTRAINT outbox_timers_pkey PRIMARY KEY (name);


--
-- Name: outbox_turns outbox_turns_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_turns
    ADD CONSTRAINT outbox_turns_pkey PRIMARY KEY (subscriber);


--
-- Name: outbox_versions outbox_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_versions
    ADD CONSTRAINT outbox_versions_pkey PRIMARY KEY (kind, scope, key);


--
-- Name: outbox_workers outbox_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_workers
    ADD CONSTRAINT outbox_workers_pkey PRIMARY KEY (id);


--
-- Name: outbox_events_dead; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_dead ON public.outbox_events USING btree (seq, id) WHERE ((failed_at IS NOT NULL) AND (processed_at IS NULL));


--
-- Name: outbox_events_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_due ON public.outbox_events USING btree (lane, suspect, public.outbox_turn(lane, suspect, group_key), available_at, seq) WHERE ((processed_at IS NULL) AND (failed_at IS NULL) AND ((ordering_key IS NULL) OR (lane = '*'::text)));


--
-- Name: outbox_events_grouped; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_grouped ON public.outbox_events USING btree (lane, available_at, seq) WHERE ((group_key IS NOT NULL) AND (ordering_key IS NULL) AND (NOT suspect) AND (processed_at IS NULL) AND (failed_at IS NULL));


--
-- Name: outbox_events_keyed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_keyed ON public.outbox_events USING btree (lane, ordering_key, "position") WHERE (("position" IS NOT NULL) AND (processed_at IS NULL));


--
-- Name: outbox_events_new_keyed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_events_new_keyed ON public.outbox_events USING btree (seq) WHERE ((ordering_key IS NOT NULL) AND (lane = ''::text) AND (processed_at IS NULL) AND (failed_at IS NULL));


--
-- Name: outbox_keys_grouped; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_keys_grouped ON public.outbox_keys USING btree (lane, ready_at) WHERE ((group_key <> ''::text) AND (ready_at IS NOT NULL));


--
-- Name: outbox_keys_parked; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_keys_parked ON public.outbox_keys USING btree (parked_in) WHERE (parked_in IS NOT NULL);


--
-- Name: outbox_keys_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_keys_ready ON public.outbox_keys USING btree (lane, suspect, group_key, ready_at) WHERE (ready_at IS NOT NULL);


--
-- Name: outbox_starts_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_starts_expiry ON public.outbox_starts USING btree (expires_at);


--
-- Name: outbox_timers_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_timers_due ON public.outbox_timers USING btree (due_at, name);


--
-- Name: outbox_events outbox_events_discarded; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_discarded AFTER DELETE ON public.outbox_events FOR EACH ROW WHEN (((old."position" IS NOT NULL) AND (old.processed_at IS NULL))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_events outbox_events_given_up; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_given_up AFTER DELETE ON public.outbox_events FOR EACH ROW WHEN (((old.processed_at IS NULL) AND (old.subscriber IS NOT NULL))) EXECUTE FUNCTION public.outbox_note_discard();


--
-- Name: outbox_events outbox_events_inserted; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_inserted AFTER INSERT ON public.outbox_events FOR EACH ROW WHEN (((new.subscriber IS NULL) AND (((new.available_at < '9000000001'::bigint) OR (new.available_at > '999999999999999'::bigint)) OR (new.lane <> ''::text) OR new.suspect OR (new.seq < 1) OR (num_nonnulls(new.processed_at, new.origin_id, new."position", new.lease_ms) > 0) OR (current_setting('onceward.drops_appends'::text, true) = 'on'::text)))) EXECUTE FUNCTION public.outbox_check_new_row();


--
-- Name: outbox_events outbox_events_overruled; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_overruled AFTER UPDATE OF processed_at ON public.outbox_events FOR EACH ROW WHEN (((old."position" IS NOT NULL) AND (old.claimed_until IS NULL))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_events outbox_events_rekeyed; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_rekeyed AFTER UPDATE OF ordering_key ON public.outbox_events FOR EACH ROW WHEN (((new.ordering_key IS DISTINCT FROM old.ordering_key) AND (new.processed_at IS NULL))) EXECUTE FUNCTION public.outbox_note_new_key();


--
-- Name: outbox_events outbox_events_retagged; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_retagged AFTER UPDATE OF event_tag ON public.outbox_events FOR EACH ROW EXECUTE FUNCTION public.outbox_note_new_tag();


--
-- Name: outbox_events outbox_events_revived; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_events_revived AFTER UPDATE OF failed_at, available_at ON public.outbox_events FOR EACH ROW WHEN (((new."position" IS NOT NULL) AND (((old.failed_at IS NOT NULL) AND (new.failed_at IS NULL)) OR (new.available_at < old.available_at)))) EXECUTE FUNCTION public.outbox_wake_key();


--
-- Name: outbox_timers outbox_timers_changed_in_rebuild; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER outbox_timers_changed_in_rebuild BEFORE INSERT OR DELETE OR UPDATE ON public.outbox_timers FOR EACH ROW WHEN ((current_setting('onceward.drops_appends'::text, true) = 'on'::text)) EXECUTE FUNCTION public.outbox_skip_change();


--
-- Name: outbox_subscriptions outbox_subscriptions_subscriber_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox_subscriptions
    ADD CONSTRAINT outbox_subscriptions_subscriber_fkey FOREIGN KEY (subscriber) REFERENCES public.outbox_subscribers(name) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


