-- Routes up to `most` new rows that have no ordering key and no group, starting behind the cursor
-- `after`. It then routes the rows `given`, which the caller has locked.
--
-- A row goes to the first of its subscribers, and each other subscriber gets a copy. If that
-- subscriber's demand has room, the row is added to its `picked`, for `outbox_claim` to lease.
-- Otherwise the row waits in the subscriber's lane, and `moved` is set. Rows that no subscription
-- matches are set aside in the lane '*'.
--
-- It counts the rows that it has `read`, their `read_bytes` with those of large copies, and the
-- rows that were `unmatched`.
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
