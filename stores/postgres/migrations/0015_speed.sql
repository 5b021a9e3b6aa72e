INSERT INTO outbox_migrations (version, name, breaking) VALUES (15, 'speed', true);

-- `outbox_move_router` explains these.
ALTER TABLE outbox_router ADD COLUMN start_seq bigint;
ALTER TABLE outbox_router ADD COLUMN next_seq bigint;
ALTER TABLE outbox_router ADD COLUMN appenders text[];

ALTER TYPE outbox_terms ADD ATTRIBUTE from_oldest boolean;

DROP FUNCTION outbox_pick_waiting, outbox_route_keyed, outbox_settle_timeout;

-- The functions are explained in ../functions/.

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
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0), (waiting.has_more_keyed IS TRUE)::integer]
    || needs || cursors;
  RETURN NEXT last_row;
END $$;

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

CREATE OR REPLACE FUNCTION outbox_appenders() RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    SELECT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END FROM pg_locks
    WHERE relation = 'outbox_events'::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid());
END $$;

CREATE OR REPLACE FUNCTION outbox_lock_for_routing(tids tid[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION outbox_locked_keys(lanes text[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  claims xid[] := '{}';
BEGIN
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

CREATE OR REPLACE FUNCTION outbox_move_router(router outbox_router, positions integer, oldest bigint, newest bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF oldest < router.start_seq THEN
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
  shared_id text;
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

CREATE OR REPLACE FUNCTION outbox_route_keyed(
  payload_bytes bigint, from_oldest boolean, INOUT locked_keys text[], OUT routed boolean, OUT has_more boolean)
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
  most CONSTANT integer := 5000;
  router outbox_router;
  oldest record;
  locked text[];
  fresh tid[];
  alike record;
  targets text[];
BEGIN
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
  PERFORM outbox_move_router(router, cardinality(fresh), oldest.first, oldest.last);
  routed := cardinality(fresh) > 0;
  has_more := cardinality(oldest.tids) = most;
EXCEPTION WHEN lock_not_available THEN
  locked := outbox_keys_being_added(fresh);
  routed := false;
  IF cardinality(locked) > 0 THEN
    SELECT * INTO locked_keys, routed, has_more FROM outbox_route_keyed(payload_bytes, from_oldest, locked_keys || locked);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_route_more(payload_bytes bigint) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_sort = off SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
  RETURN (outbox_route_keyed(payload_bytes, false, '{}')).has_more IS TRUE;
END $$;

CREATE OR REPLACE FUNCTION outbox_copy_id(shared text, n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
  SELECT (left(shared, 32) || lpad(to_hex(n), 4, '0'))::uuid
$$;

CREATE OR REPLACE FUNCTION outbox_written(bytes integer, fan_out jsonb, tag text)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN bytes > 1024 THEN least(bytes * (fan_out ->> tag)::bigint, 2147483647)::integer ELSE bytes END
$$;

CREATE OR REPLACE FUNCTION outbox_is_locked_by_claim(tids tid[]) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off AS $$
DECLARE
  lockers CONSTANT xid[] := ARRAY(
    SELECT xmax FROM outbox_events WHERE ctid = ANY (tids) AND NOT (xmax = xmin OR xmax = '0'));
BEGIN
  RETURN cardinality(lockers) > 0 AND lockers && outbox_running_claims();
END $$;
