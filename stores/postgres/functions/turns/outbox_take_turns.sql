-- Fills a demand from the groups of its lane, which take turns by name, starting behind `taker.turn`.
-- `after` is the lane's cursor, and `corrected` is as in `outbox_pick_routed`.
--
-- Groups join the `line` as the walk meets them, each with how many rows its gate has `allowed`. A deal
-- shares the room among the first of them. Those that might give more wait `again`, for when the walk
-- has come round.
CREATE OR REPLACE FUNCTION outbox_take_turns(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[], OUT corrected boolean)
LANGUAGE plpgsql AS $$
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
