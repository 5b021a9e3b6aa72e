-- Fills one demand from its subscriber's lane and keys, with rows that were due by `horizon`.
-- `after` is the lane's cursor. It takes no row of a group but a suspect, and with no `horizon` only a suspect.
--
-- There are four sources: suspects without a key, suspects with one, other rows without a key, and
-- other keys. It takes at most one suspect. `corrected` says whether it corrected keys, or parked
-- keys or rows.
CREATE OR REPLACE FUNCTION outbox_pick_routed(
  terms outbox_terms, horizon bigint, INOUT want outbox_want, INOUT after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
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
