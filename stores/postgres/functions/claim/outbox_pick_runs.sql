-- Locks up to `wanted` keys other than those in `seen`, and then a run of each: its first rows, in
-- order. No row is claimed while one before it is leased.
--
-- Gives the keys in `seen`, and the rows to `want`. A settle never touches `outbox_keys`, so a key
-- may look ready though its first row is dead, not due or gone. Such a key is corrected here, and
-- `corrected` is set. So is one that is parked, as its first row has a tag that the demand lacks.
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
