-- One claim: routes new rows, and leases due ones. The `outbox_pick_*` functions lock rows,
-- and note them in a demand's `picked`. This function then leases them.
--
-- `terms` holds for the whole claim:
--   now_ms                  a test's time, or NULL for the server's
--   fence                   names this claim; a row can be settled only under it
--   skip_first, skip_last   rows whose fence is in this range are left alone
--   payload_bytes           new rows are routed only until their payloads and headers pass this
--   payload_limit_bytes,
--   headers_limit_bytes     a longer payload, or longer headers, are returned as NULL
--   route_ahead             route this many new rows, even if no demand has room for them
--   only_new                look only at new rows without an ordering key
--   names                   the subscribers of `wants`, in order
--   most_new_rows           route no more new rows than this to fill the demands
--   wait_timeout_ms         how long the worker waits for the result
--   closed                  found here: the subscribers that may lease no new row where it lies
--   shut                    found here: the groups whose suspects a demand may not take
--   from_oldest             the cursors start over
--
-- `wants` are the demands: what the claim asks for each subscriber. The last one is named '*', and
-- takes the rows that no subscription matches.
--   subscriber, lease_ms    whose rows, and how long to lease them
--   exact, prefixes         the tags that the worker has handlers for
--   room                    how many more rows it can take
--   keys, run               over how many keys to spread them, and the most rows of one key
--   picked                  the rows that have been locked for it
--   take_suspect            whether one of its rows may be a suspect
--   bytes                   how many more it can take, as `outbox_bytes` counts them
--   needed_bytes            the size of a row that did not fit, or 0
--
-- `takers` has the rest of each demand, which matters only with groups or gates. The last one is for
-- the new rows. The first seven members are as in the C++ `Demand`, and the claim fills in the others.
--   leases                  NULL unless it has a gate. By scope, {handlers, leased, first_lease_ends}
--   kept_back, held,
--   on_ramp, shut_groups    as in the C++ `Passage`
--   opens_at, rate_opens_at when the first gate that was in the way opens, and the first rate
--   start_by                by when its rows must start
--
-- `cursors` has two numbers for each demand, the `available_at` and `seq` that the last claim got
-- to in its lane. The last pair is for the new rows.
--
-- The result has a row for each leased row. `place` orders them, and `want` is the number of the
-- row's demand. `notes` is NULL, unless there is something unusual to tell. Then it is:
--   {whether its last lease ran out, whether it is a suspect, expiries, put_offs,
--    the bytes of its payload, the bytes of its headers, had_before}
--
-- One more row ends the result. It describes the claim itself. Its `payload` is NULL, or a JSON
-- array of up to ten keys that someone has locked. Its `headers` are NULL, or `takers` as JSON,
-- with times that count from the start of the statement. Its `notes` are:
--   {whether rows were moved, the milliseconds until one is due or 0, whether more new keyed rows
--    wait, the `needed_bytes` of each demand..., the new cursors...}
--
-- The planner settings hold the plans to the indexes, whatever the statistics said when they were
-- made. With no sort before a grouping, a group's rows stay in their order.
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
