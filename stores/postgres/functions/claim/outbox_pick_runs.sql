-- Locks up to `wanted` keys of each of the `groups`, other than those in `seen`, and then a run of
-- each: its first rows, in order. No row is claimed while one before it is leased. The group
-- `groups[i]` gives at most `quotas[i]` rows, and `taken` has each row's i. With `strictly`, a run has
-- only rows of its key's group.
--
-- Gives the keys in `seen`, and the rows to `want`. A settle never touches `outbox_keys`, so a key
-- may look ready though its first row is dead, not due or gone. Such a key is corrected here, and
-- `corrected` is set. So is one that is parked, as its first row has a tag that the demand lacks.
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
