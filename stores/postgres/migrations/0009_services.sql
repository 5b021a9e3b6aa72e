INSERT INTO outbox_migrations (version, name) VALUES (9, 'services');

-- Whether the row has died before, and its subscriber's on_dead was told of that.
ALTER TABLE outbox_events ADD COLUMN compensated boolean;
-- Whether a rebuild delivers it again, so that what its handler appends is not kept.
ALTER TABLE outbox_events ADD COLUMN had_before boolean;

-- Whether the worker that last started it has only sets and adds handlers for it.
ALTER TABLE outbox_subscribers ADD COLUMN can_rebuild boolean;
-- 1 while a rebuild holds it, and 2 once that has reset it.
ALTER TABLE outbox_subscribers ADD COLUMN rebuild smallint NOT NULL DEFAULT 0;

-- The patterns of the tags that are never cleaned, as a JSON array.
ALTER TABLE outbox_settings ADD COLUMN keep jsonb NOT NULL DEFAULT '[]';

CREATE OR REPLACE FUNCTION outbox_matches(pattern text, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1))
                           AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                OR starts_with(pattern || ':', 'onceward.dead_letter:')))
$$;

CREATE OR REPLACE FUNCTION outbox_handles(want outbox_want, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT tag = ANY (want.exact)
      OR (tag ^@ ANY (want.prefixes) AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                         OR starts_with(want.prefixes[1] || ':', 'onceward.dead_letter:')))
$$;

CREATE OR REPLACE FUNCTION outbox_parked_lane(subscriber text, tag text)
RETURNS text LANGUAGE sql STABLE AS $$
  SELECT '*' || subscriber || CASE WHEN starts_with(tag || ':', 'onceward.dead_letter:') THEN '*z' ELSE '*' END
      || encode(substr(convert_to(tag, getdatabaseencoding()), 1, 512), 'hex') || '.'
$$;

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
           CASE WHEN subscriber IS NULL THEN outbox_targets(event_tag) ELSE ARRAY[subscriber] END AS targets,
           ARRAY(SELECT name FROM outbox_subscribers WHERE paused OR rebuild > 0) AS paused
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
        UPDATE outbox_events SET subscriber = alike.targets[1], lane = alike.targets[1],
          claimed_until = CASE WHEN subscriber IS NOT NULL THEN claimed_until END,
          attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
        WHERE t = 1 AND ctid = ANY (tids[taken + 1:]);
      END IF;
    END LOOP;
  END LOOP;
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
  SELECT ARRAY(SELECT name FROM outbox_subscribers WHERE paused OR rebuild > 0),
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
      coalesce(position, seq), w;
  END LOOP;

  IF NOT leased THEN
    IF moved IS NULL THEN
      PERFORM pg_sleep(0.005);
      moved := true;
    ELSIF NOT (moved OR terms.only_new) THEN
      next_due_ms := outbox_next_due(terms.now_ms, terms.names || ''::text) - terms.now_ms;
    END IF;
  END IF;
  last_row.notes := ARRAY[(moved IS TRUE)::integer, coalesce(next_due_ms, 0)] || needs || cursors;
  RETURN NEXT last_row;
END $$;

CREATE OR REPLACE FUNCTION outbox_append_notices(
  now_ms bigint, row_ids uuid[], fences bigint[], ids uuid[], tags text[], payloads text[], all_headers text[],
  takers text[]) RETURNS void
LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
BEGIN
  WITH wanted AS MATERIALIZED (
    SELECT n.row_id, n.id, n.tag, n.payload, n.headers, present.taker
    FROM unnest(row_ids, fences, ids, tags, payloads, all_headers, takers) AS n (row_id, fence, id, tag, payload, headers, taker)
    JOIN outbox_events e ON e.id = n.row_id AND e.fence = n.fence AND e.claimed_until IS NOT NULL,
      LATERAL (SELECT coalesce((SELECT name FROM outbox_renames WHERE former = n.taker), n.taker) AS taker) AS present
    WHERE (n.taker IS NULL OR e.compensated IS NOT TRUE)
      AND EXISTS (SELECT FROM outbox_subscriptions s
                  WHERE s.subscriber = coalesce(present.taker, s.subscriber) AND outbox_matches(s.tag, n.tag))
    FOR UPDATE OF e),
  marked AS (
    UPDATE outbox_events SET compensated = true WHERE id = ANY (ARRAY(SELECT row_id FROM wanted WHERE taker IS NOT NULL)))
  INSERT INTO outbox_events (id, event_tag, payload, headers, created_at, available_at, subscriber, lane)
  SELECT id, tag, coalesce(payload, (SELECT dead.payload FROM outbox_events dead WHERE dead.id = row_id)), headers,
         now_ms, now_ms, taker, coalesce(taker, '')
  FROM wanted ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION outbox_renew(now_ms bigint, ids uuid[], fences bigint[], lengths_ms bigint[])
RETURNS bigint[] LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off AS $$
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

CREATE OR REPLACE FUNCTION outbox_check_new_row() RETURNS trigger LANGUAGE plpgsql AS $$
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
                             ordering_key, position, subscriber, lane)
  SELECT id, seq, event_tag, payload, headers, created_at, available_at, ordering_key, first_position,
         further, further
  FROM outbox_events, unnest((outbox_targets(event_tag))[2:]) AS further WHERE id = ANY (waiting);
  UPDATE outbox_events
  SET subscriber = (outbox_targets(event_tag))[1], lane = (outbox_targets(event_tag))[1],
      position = first_position, attempts = outbox_own_attempts(attempts, subscriber, last_error, fence)
  WHERE id = ANY (waiting);
END $$;

DROP TRIGGER outbox_events_inserted ON outbox_events;
CREATE TRIGGER outbox_events_inserted AFTER INSERT ON outbox_events FOR EACH ROW
WHEN (NEW.subscriber IS NULL AND (
  NEW.available_at NOT BETWEEN 9000000001 AND 999999999999999 OR NEW.lane <> '' OR NEW.suspect OR NEW.seq < 1
  OR num_nonnulls(NEW.processed_at, NEW.origin_id, NEW.position, NEW.lease_ms) > 0
  OR current_setting('onceward.drops_appends', true) = 'on'))
EXECUTE FUNCTION outbox_check_new_row();
