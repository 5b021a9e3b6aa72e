-- Fills a demand that takes turns from its lane and its keys, as far as its gates allow if it is `gated`.
-- `after` and `corrected` are as in `outbox_pick_routed`.
--
-- If its lane was empty, it may have picked new rows where they lie. It then only keeps those that pass.
CREATE OR REPLACE FUNCTION outbox_pick_lane(
  terms outbox_terms, INOUT want outbox_want, INOUT taker outbox_taker, after bigint[], gated boolean,
  OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  entered record;
  suspects record;
  passed record;
  turns record;
BEGIN
  corrected := false;
  IF gated THEN
    want.room := want.room + cardinality(want.picked);
    entered := outbox_enter_gate(terms, want, taker, after);
    want := entered.want;
    taker := entered.taker;
  END IF;
  IF cardinality(want.picked) > 0 THEN
    passed := outbox_pass_picked(terms, want, taker);
    want := passed.want;
    corrected := passed.moved;
    RETURN;
  END IF;
  IF want.room = 0 THEN
    RETURN;
  END IF;

  suspects := outbox_pick_routed(terms, NULL, want, after);
  corrected := suspects.corrected;
  IF gated AND cardinality((suspects.want).picked) > 0 THEN
    -- A suspect must pass its group's gate too. It then comes alone, as it is not counted yet.
    passed := outbox_pass_groups(terms, want.subscriber, taker, ARRAY(
      SELECT coalesce(group_key, '') FROM outbox_events WHERE ctid = ANY ((suspects.want).picked)));
    taker := passed.taker;
    IF cardinality(passed.groups) > 0 THEN
      want := suspects.want;
      RETURN;
    END IF;
  ELSE
    want := suspects.want;
  END IF;
  turns := outbox_take_turns(terms, want, taker, after);
  want := turns.want;
  taker := turns.taker;
  corrected := corrected OR turns.corrected;
END $$;
