INSERT INTO outbox_migrations (version, name, breaking) VALUES (7, 'claims', true);

-- A key is parked, with no ready_at, while its first row has a tag that a worker did not handle.
-- This is the lane that such a row would be parked in if it had no key.
ALTER TABLE outbox_keys ADD COLUMN parked_in text COLLATE "C";
CREATE INDEX outbox_keys_parked ON outbox_keys (parked_in) WHERE parked_in IS NOT NULL;

ALTER TYPE outbox_terms DROP ATTRIBUTE take_suspect, ADD ATTRIBUTE most_new_rows integer;
ALTER TYPE outbox_want ADD ATTRIBUTE take_suspect boolean, ADD ATTRIBUTE bytes bigint,
  ADD ATTRIBUTE needed_bytes bigint;

DROP FUNCTION outbox_own_attempts, outbox_pick_keyed, outbox_pick_routed, outbox_pick_rows,
  outbox_pick_runs, outbox_pick_waiting, outbox_route, outbox_route_keyed;

-- The functions are explained in ../functions/.

CREATE OR REPLACE FUNCTION outbox_bytes(payload text, headers text, terms outbox_terms)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN octet_length(payload) <= terms.payload_limit_bytes THEN octet_length(payload) ELSE 0 END
       + CASE WHEN octet_length(headers) <= terms.headers_limit_bytes THEN octet_length(headers) ELSE 0 END
$$;

CREATE OR REPLACE FUNCTION outbox_own_attempts(attempts integer, subscriber text, last_error text, fence bigint)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN subscriber IS NULL AND (last_error IS NOT NULL OR fence IS NOT NULL) THEN 0 ELSE attempts END
$$;

CREATE OR REPLACE FUNCTION outbox_handles(want outbox_want, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT tag = ANY (want.exact) OR tag ^@ ANY (want.prefixes)
$$;

CREATE OR REPLACE FUNCTION outbox_running_claims() RETURNS xid[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT transactionid FROM locks
    WHERE locktype = 'transactionid'
      AND pid IN (SELECT pid FROM locks WHERE locktype = 'advisory' AND classid = hashtext('onceward.claim')::oid));
END $$;

CREATE OR REPLACE FUNCTION outbox_lock_for_routing(tids tid[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  of_locked_rows CONSTANT text[] := ARRAY(
    SELECT key FROM unnest(tids, keys) AS fresh (tid, key)
    WHERE tid NOT IN (SELECT ctid FROM outbox_events WHERE ctid = ANY (tids) FOR UPDATE SKIP LOCKED));
  lanes text[];
  claims xid[] := '{}';
BEGIN
  SELECT array_agg(target), array_agg(key) INTO lanes, keys
  FROM (
    SELECT DISTINCT target, key
    FROM (SELECT event_tag, subscriber, array_agg(ordering_key) AS own_keys FROM outbox_events
          WHERE ctid = ANY (tids) GROUP BY event_tag, subscriber) AS alike,
      unnest(CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END) AS target,
      unnest(own_keys) AS key) AS lines;

  -- The second pass tries what the first could not lock, knowing which transactions are claims.
  FOR pass IN 1 .. 2 LOOP
    SELECT array_agg(target), array_agg(key) INTO lanes, keys FROM unnest(lanes, keys) AS line (target, key)
    WHERE CASE WHEN NOT EXISTS (SELECT FROM outbox_keys WHERE lane = target AND ordering_key = key
                                FOR UPDATE SKIP LOCKED)
               THEN (SELECT NOT xmax = ANY (claims) FROM outbox_keys WHERE lane = target AND ordering_key = key) END;
    EXIT WHEN keys IS NULL OR pass = 2;
    claims := outbox_running_claims();
  END LOOP;
  RETURN ARRAY(SELECT DISTINCT unnest(of_locked_rows || keys));
END $$;

CREATE OR REPLACE FUNCTION outbox_route(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT after bigint[], OUT moved boolean,
  OUT read integer, OUT read_bytes bigint, OUT unmatched integer)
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
  -- Rows with the same tag and subscriber have the same targets, so they are routed together.
  FOR alike IN
    WITH due AS (
      SELECT ctid AS tid, available_at, seq, event_tag, subscriber, outbox_bytes(payload, headers, terms) AS bytes
      FROM outbox_events
      WHERE lane = '' AND NOT suspect AND (available_at, seq) > (after[1], after[2])
        AND available_at <= terms.now_ms
        AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
      ORDER BY available_at, seq LIMIT most FOR UPDATE SKIP LOCKED),
    large AS MATERIALIZED (SELECT outbox_fan_out(array_agg(event_tag)) AS fan_out FROM due WHERE bytes > 1024)
    SELECT event_tag, subscriber, array_agg(tid) AS tids, max(ARRAY[available_at, seq]) AS last,
           array_agg(bytes) AS sizes, sum(bytes) AS bytes, sum(written) AS written,
           -- A row that has a subscriber was routed by an earlier claim, whose lease has run out.
           CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END AS targets,
           ARRAY(SELECT name FROM outbox_subscribers WHERE paused) AS paused
    FROM (
      SELECT *, sum(written) OVER (ORDER BY available_at, seq ROWS UNBOUNDED PRECEDING) - written AS bytes_before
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
    -- The first target comes last. Updating a row changes its ctid, which the copies are made by.
    FOR t IN REVERSE cardinality(alike.targets) .. 1 LOOP
      tids := alike.tids;
      IF t > 1 THEN
        WITH copied AS (
          INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at,
                                     available_at, subscriber, lane)
          SELECT id, seq, event_tag, payload, headers, created_at, available_at,
                 alike.targets[t], alike.targets[t]
          FROM outbox_events WHERE ctid = ANY (alike.tids) RETURNING ctid, available_at, seq)
        SELECT array_agg(ctid ORDER BY available_at, seq) INTO tids FROM copied;
      END IF;
      -- `w` is NULL if this claim has no demand for the subscriber, and then nothing is taken.
      w := array_position(terms.names, alike.targets[t]);
      taken := 0;
      IF alike.subscriber IS NULL AND alike.targets[t] <> ALL (alike.paused)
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
  -- Whoever locks this one row is the only router of keyed rows.
  SELECT position INTO last_position FROM outbox_router FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  LOOP
    -- No cursor here: to pass a row would put later ones of its key before it.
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
    -- If most of these rows must wait, it reads again without them.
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
      RETURNING e.id, e.seq, e.event_tag, e.payload, e.headers, e.created_at, e.available_at,
                e.ordering_key, e.position),
    copied AS (
      INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                                 ordering_key, position, subscriber, lane)
      SELECT placed.*, further, further FROM unnest(targets[2:]) AS further, placed)
    -- ON CONFLICT locks a key that exists, so that no claim deletes it for having no rows.
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, head)
    SELECT target, ordering_key, min(available_at), last_position
    FROM unnest(targets) AS target, placed GROUP BY target, ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = excluded.ready_at
    WHERE excluded.ready_at < k.ready_at;
  END LOOP;
  routed := cardinality(fresh) > 0;
EXCEPTION WHEN lock_not_available THEN
  -- Either an open transaction has added one of these keys, or another claim is slow.
  locked := outbox_keys_being_added(fresh);
  routed := false;
  IF cardinality(locked) > 0 THEN
    SELECT * INTO routed, locked_keys FROM outbox_route_keyed(payload_bytes, locked_keys || locked);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION outbox_awaited_tag(want outbox_want, line outbox_keys)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT CASE WHEN claimed_until IS NULL AND failed_at IS NULL AND NOT suspect
                     AND NOT outbox_handles(want, event_tag) THEN event_tag END
    FROM outbox_events
    WHERE lane = line.lane AND ordering_key = line.ordering_key AND position >= line.head AND processed_at IS NULL
    ORDER BY position LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION outbox_park_keys(terms outbox_terms, want outbox_want, seen text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  candidates CONSTANT tid[] := ARRAY(
    (SELECT ctid FROM outbox_keys WHERE lane = want.subscriber AND NOT suspect AND ready_at <= terms.now_ms
     ORDER BY ready_at LIMIT 5000)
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

CREATE OR REPLACE FUNCTION outbox_park_rows(terms outbox_terms, want outbox_want, after bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  unhandled CONSTANT tid[] := ARRAY(
    SELECT tid FROM (
      SELECT ctid AS tid, event_tag FROM outbox_events
      WHERE lane = want.subscriber AND NOT suspect
        AND (available_at, seq) > (after[1], after[2]) AND available_at <= terms.now_ms
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
      ORDER BY available_at, seq LIMIT greatest(want.room, 5000)) AS due
    WHERE NOT outbox_handles(want, event_tag));
BEGIN
  UPDATE outbox_events SET lane = outbox_parked_lane(want.subscriber, event_tag)
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_events WHERE ctid = ANY (unhandled) FOR UPDATE SKIP LOCKED));
END $$;

CREATE OR REPLACE FUNCTION outbox_parked_lane(subscriber text, tag text)
RETURNS text LANGUAGE sql STABLE AS $$
  SELECT '*' || subscriber || '*' || encode(substr(convert_to(tag, getdatabaseencoding()), 1, 512), 'hex') || '.'
$$;

CREATE OR REPLACE FUNCTION outbox_unpark(want outbox_want) RETURNS boolean LANGUAGE plpgsql AS $$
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
  needs bigint[];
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
    last_row.payload := to_json(nullif(waiting.locked_keys[:10], '{}'));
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
    needs[w] := want.needed_bytes;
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
                        ELSE least(outbox_own_attempts(attempts, subscriber, last_error, fence), 2147483646) + 1 END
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
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0)] || needs || cursors;
  RETURN NEXT last_row;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_keyed(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  room CONSTANT integer := CASE WHEN suspects THEN 1 ELSE want.room END;
  wanted CONSTANT integer := least(greatest(want.keys, 1), room);
  runs record := outbox_pick_runs(terms, want, suspects, until_ms, room, wanted, '{}');
  taken CONSTANT integer := want.room - (runs.want).room;
BEGIN
  corrected := runs.corrected;
  IF taken < room AND cardinality(runs.seen) = wanted THEN
    runs := outbox_pick_runs(terms, runs.want, suspects, until_ms, room - taken,
      greatest((room - taken) / greatest(taken / wanted, 1), 1), runs.seen);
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
    routed := outbox_route(terms, most, wants, after);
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

CREATE OR REPLACE FUNCTION outbox_pick_routed(
  terms outbox_terms, horizon bigint, INOUT want outbox_want, INOUT after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  source record;
  runs record;
  lane_rows record;
BEGIN
  corrected := false;
  -- Most sources are empty most of the time, and one query finds those that are not. Keys go before
  -- rows under an even fence, and behind them under an odd one.
  FOR source IN
    SELECT suspects, keyed
    FROM (VALUES (0, true, false), (1, true, true), (3, false, false), (2 + 2 * (terms.fence & 1), false, true))
      AS sources (turn, suspects, keyed)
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
    CONTINUE WHEN want.room = 0 OR (source.suspects AND cardinality(want.picked) > 0);
    IF source.keyed THEN
      runs := outbox_pick_keyed(terms, want, source.suspects,
                                CASE WHEN source.suspects THEN terms.now_ms ELSE horizon END);
      want := runs.want;
      corrected := corrected OR runs.corrected;
    ELSIF source.suspects THEN
      want := (outbox_pick_rows(terms, want, true, terms.now_ms, NULL)).want;
    ELSE
      lane_rows := outbox_pick_rows(terms, want, false, horizon, after);
      want := lane_rows.want;
      after := lane_rows.after;
      corrected := corrected OR lane_rows.parked;
    END IF;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_rows(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, INOUT after bigint[],
  OUT parked boolean)
LANGUAGE plpgsql AS $$
DECLARE
  found_rows record;
BEGIN
  SELECT max(ARRAY[available_at, seq]) FILTER (WHERE handled AND bytes_so_far <= want.bytes) AS last,
         array_agg(tid) FILTER (WHERE handled AND bytes_so_far <= want.bytes) AS tids,
         max(bytes_so_far) FILTER (WHERE bytes_so_far <= want.bytes) AS bytes,
         max(bytes) FILTER (WHERE bytes_so_far > want.bytes) AS needed_bytes,
         bool_or(NOT handled) AS has_unhandled
  INTO found_rows
  FROM (
    SELECT *, sum(bytes) OVER (ORDER BY available_at, seq ROWS UNBOUNDED PRECEDING) AS bytes_so_far
    FROM (
      SELECT ctid AS tid, available_at, seq, outbox_handles(want, event_tag) AS handled,
             CASE WHEN outbox_handles(want, event_tag) THEN outbox_bytes(payload, headers, terms) ELSE 0 END AS bytes
      FROM outbox_events
      WHERE lane = want.subscriber AND suspect = suspects
        AND (available_at, seq) > (coalesce(after[1], -9223372036854775808), coalesce(after[2], 0))
        AND available_at <= until_ms
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
        AND outbox_is_free(claimed_until, lease_ms, fence, terms)
        AND (NOT suspects OR outbox_handles(want, event_tag))
      ORDER BY available_at, seq LIMIT CASE WHEN suspects THEN 1 ELSE want.room END
      FOR UPDATE SKIP LOCKED) AS due) AS sized
  WHERE bytes_so_far - bytes <= want.bytes;
  parked := found_rows.has_unhandled IS TRUE;
  IF parked THEN
    PERFORM outbox_park_rows(terms, want, after);
  END IF;
  want := outbox_take(want, found_rows.tids, found_rows.bytes, found_rows.needed_bytes);
  after := coalesce(found_rows.last, after);
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_runs(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, room integer,
  wanted integer, INOUT seen text[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  share integer;
  found_rows record;
BEGIN
  seen := ARRAY(
    SELECT k.ordering_key FROM outbox_keys k
    WHERE k.lane = want.subscriber AND k.suspect = suspects AND k.ready_at <= until_ms
      AND k.ordering_key <> ALL (seen)
      -- Skips a key whose first row is due, but can be neither taken nor parked.
      AND (SELECT e.failed_at IS NULL AND e.available_at <= terms.now_ms AND e.suspect = suspects
                  AND NOT (outbox_is_free(e.claimed_until, e.lease_ms, e.fence, terms)
                           AND (outbox_handles(want, e.event_tag) OR (NOT suspects AND e.claimed_until IS NULL)))
           FROM outbox_events e
           WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position >= k.head
             AND e.processed_at IS NULL
           ORDER BY e.position LIMIT 1) IS NOT TRUE
    ORDER BY k.ready_at LIMIT wanted FOR UPDATE SKIP LOCKED);
  corrected := false;
  IF cardinality(seen) = 0 THEN
    RETURN;
  END IF;
  share := least(want.run, room / cardinality(seen));

  -- A statement of its own, so that it sees all that the keys' last holders committed.
  WITH chosen AS MATERIALIZED (
    SELECT k.ctid AS key_tid, run.*,
           sum(run.bytes) OVER (ORDER BY locked.n) <= want.bytes AS fits
    FROM unnest(seen) WITH ORDINALITY AS locked (key, n),
    LATERAL (SELECT ctid, * FROM outbox_keys
             WHERE lane = want.subscriber AND ordering_key = locked.key LIMIT 1) AS k,
    LATERAL (
      SELECT array_agg(tid) FILTER (WHERE takes) AS taken,
             coalesce(sum(bytes) FILTER (WHERE takes), 0) AS bytes,
             max(bytes) FILTER (WHERE first) AS first_bytes,
             max(bytes) FILTER (WHERE unbroken AND NOT takes AND bytes_so_far - bytes <= want.bytes) AS needed_bytes,
             bool_or(first AND NOT handled) AS unhandled,
             min(position) AS head,
             bool_or(suspect) FILTER (WHERE first) AS suspect,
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
          SELECT e.ctid AS tid, e.position, e.available_at, e.suspect,
                 outbox_bytes(e.payload, e.headers, terms) AS bytes,
                 e.failed_at IS NOT NULL AS dead, e.claimed_until IS NOT NULL AS leased,
                 e.failed_at IS NULL AND e.available_at <= terms.now_ms AND e.suspect = suspects
                 AND outbox_is_free(e.claimed_until, e.lease_ms, e.fence, terms)
                 AND outbox_handles(want, e.event_tag) AS runnable,
                 outbox_handles(want, e.event_tag) AS handled
          FROM outbox_events e
          WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position >= k.head
            AND e.processed_at IS NULL
          ORDER BY e.position LIMIT share) AS first_rows
        WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)) AS marked,
      LATERAL (SELECT unbroken AND bytes_so_far <= want.bytes AS takes) AS judged) AS run),
  -- If someone else is changing one of a run's rows, the run would have a gap. Its key then waits for
  -- a second, so that it is not ahead of the others in every claim.
  runs AS MATERIALIZED (
    SELECT *, CASE WHEN fits AND taken IS NOT NULL THEN NOT taken <@ ARRAY(
                SELECT ctid FROM outbox_events WHERE ctid = ANY (taken) FOR UPDATE SKIP LOCKED) ELSE false END AS held
    FROM chosen),
  emptied AS (
    DELETE FROM outbox_keys k USING runs WHERE k.ctid = runs.key_tid AND runs.head IS NULL),
  advanced AS (
    UPDATE outbox_keys k
    SET ready_at = CASE WHEN runs.held THEN terms.now_ms + 1000 ELSE runs.ready_at END,
        head = runs.head, suspect = runs.suspect
    FROM runs WHERE k.ctid = runs.key_tid AND runs.head IS NOT NULL AND (runs.fits OR runs.taken IS NULL))
  SELECT ARRAY(SELECT unnest(taken) FROM runs WHERE fits AND NOT held) AS tids,
         (SELECT sum(bytes) FROM runs WHERE fits AND NOT held) AS bytes,
         (SELECT max(CASE WHEN fits OR taken IS NULL THEN needed_bytes ELSE first_bytes END) FROM runs) AS needed_bytes,
         EXISTS (SELECT FROM runs WHERE held OR (runs.taken IS NULL AND runs.needed_bytes IS NULL)) AS corrected,
         EXISTS (SELECT FROM runs WHERE unhandled) AS has_unhandled
  INTO found_rows;
  IF found_rows.has_unhandled THEN
    PERFORM outbox_park_keys(terms, want, seen);
  END IF;
  want := outbox_take(want, found_rows.tids, found_rows.bytes::bigint, found_rows.needed_bytes);
  corrected := found_rows.corrected;
END $$;

CREATE OR REPLACE FUNCTION outbox_pick_unmatched(terms outbox_terms, INOUT want outbox_want, OUT moved boolean)
LANGUAGE plpgsql AS $$
BEGIN
  want := (outbox_pick_rows(terms, want, false, terms.now_ms, NULL)).want;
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
  OUT has_unmatched boolean, OUT locked_keys text[])
LANGUAGE plpgsql AS $$
DECLARE
  unmatched CONSTANT integer := cardinality(wants);
  paused_names text[];
  has_new_keyed boolean;
  has_parked boolean;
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
         (SELECT true FROM outbox_events
          WHERE lane > '*' AND lane < '+'
            AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
          ORDER BY lane DESC LIMIT 1)
         OR (SELECT true FROM outbox_keys WHERE parked_in IS NOT NULL ORDER BY parked_in DESC LIMIT 1),
         -- The oldest new row. Routed rows go first only if they are no newer, so that neither kind
         -- starves.
         (SELECT available_at FROM outbox_events
          WHERE lane = '' AND NOT suspect AND available_at <= terms.now_ms
            AND (available_at, seq) > (cursors[2 * unmatched - 1], cursors[2 * unmatched])
            AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
            AND outbox_is_free(claimed_until, lease_ms, fence, terms)
          ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED)
  INTO paused_names, has_new_keyed, has_unmatched, has_parked, horizon;
  moved := false;
  IF has_new_keyed THEN
    SELECT * INTO moved, locked_keys FROM outbox_route_keyed(terms.payload_bytes, '{}');
  END IF;
  most := terms.route_ahead;

  FOR mine IN 1 .. unmatched - 1 LOOP
    CONTINUE WHEN wants[mine].room = 0 OR wants[mine].subscriber = ANY (paused_names);
    IF (CASE WHEN has_parked THEN outbox_unpark(wants[mine]) END) THEN
      cursors[2 * mine - 1] := -9223372036854775808;
    END IF;
    own := outbox_pick_routed(terms, coalesce(horizon, terms.now_ms), wants[mine], cursors[2 * mine - 1 : 2 * mine]);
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

CREATE OR REPLACE FUNCTION outbox_take(INOUT want outbox_want, tids tid[], bytes bigint, needed_bytes bigint)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  want.picked := want.picked || tids;
  want.room := want.room - coalesce(cardinality(tids), 0);
  want.bytes := want.bytes - coalesce(bytes, 0);
  want.needed_bytes := greatest(want.needed_bytes, needed_bytes);
END $$;

CREATE OR REPLACE FUNCTION outbox_settle_timeout(tids tid[]) RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off AS $$
DECLARE
  lockers CONSTANT xid[] := ARRAY(
    SELECT xmax FROM outbox_events WHERE ctid = ANY (tids) AND NOT (xmax = xmin OR xmax = '0'));
BEGIN
  RETURN CASE WHEN cardinality(lockers) > 0 AND lockers && outbox_running_claims() THEN '2s' ELSE '50ms' END;
END $$;

CREATE OR REPLACE FUNCTION outbox_keys_being_added(tids tid[]) RETURNS text[]
LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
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

CREATE OR REPLACE FUNCTION outbox_subscribe(now_ms bigint, names text[], tags text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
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
  WITH fresh AS NOT MATERIALIZED (
    SELECT id, seq, ordering_key, first_position FROM outbox_events
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND subscriber IS NULL AND EXISTS (SELECT FROM unnest(added) AS pattern WHERE outbox_matches(pattern, event_tag))),
  judged AS (
    SELECT id, first_position, bool_and(first_position IS NOT NULL) OVER (PARTITION BY ordering_key ORDER BY seq) AS placed
    FROM fresh WHERE ordering_key IN (SELECT ordering_key FROM fresh WHERE first_position IS NOT NULL)),
  unplaced AS (
    UPDATE outbox_events SET first_position = NULL
    WHERE id IN (SELECT id FROM judged WHERE first_position IS NOT NULL AND NOT placed))
  SELECT array_agg(id) INTO waiting FROM judged WHERE placed;

  -- The first subscriber gets each row itself, and the others get copies.
  PERFORM outbox_make_room(now_ms, array_agg(target), array_agg(ordering_key), array_agg(first_position))
  FROM outbox_events, unnest(outbox_targets(event_tag)) AS target WHERE id = ANY (waiting);
  INSERT INTO outbox_events (origin_id, seq, event_tag, payload, headers, created_at, available_at,
                             ordering_key, position, subscriber, lane)
  SELECT id, seq, event_tag, payload, headers, created_at, available_at, ordering_key, first_position,
         further, further
  FROM outbox_events, unnest((outbox_targets(event_tag))[2:]) AS further WHERE id = ANY (waiting);
  UPDATE outbox_events
  SET subscriber = (outbox_targets(event_tag))[1], lane = (outbox_targets(event_tag))[1],
      position = first_position, attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
  WHERE id = ANY (waiting);
END $$;

CREATE OR REPLACE FUNCTION outbox_note_new_tag() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE outbox_events SET lane = coalesce(subscriber, '')
  WHERE id = NEW.id AND ordering_key IS NULL AND lane ^@ '*';
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL
  WHERE lane = NEW.lane AND ordering_key = NEW.ordering_key AND parked_in IS NOT NULL;
  RETURN NULL;
END $$;

CREATE TRIGGER outbox_events_retagged AFTER UPDATE OF event_tag ON outbox_events FOR EACH ROW
EXECUTE FUNCTION outbox_note_new_tag();

CREATE OR REPLACE FUNCTION outbox_fan_out(tags text[]) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT jsonb_object_agg(tag, greatest(cardinality(outbox_targets(tag)), 1))
          FROM (SELECT DISTINCT unnest(tags) AS tag) AS each_tag);
END $$;
