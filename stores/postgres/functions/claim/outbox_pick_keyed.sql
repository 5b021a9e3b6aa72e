-- Fills a demand from its keys that have no group, with one suspect or with other rows. Long runs
-- from a few keys are cheapest, so it starts with `want.keys` of them. If their runs are short, a second
-- round takes as many more keys as should fill the room.
CREATE OR REPLACE FUNCTION outbox_pick_keyed(
  terms outbox_terms, INOUT want outbox_want, suspects boolean, until_ms bigint, OUT corrected boolean)
LANGUAGE plpgsql AS $$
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
