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
  own_group text[];
  passed record;
  turns record;
BEGIN
  corrected := outbox_group_woken_keys(want.subscriber);
  IF gated THEN
    corrected := outbox_tidy_keys(terms, want.subscriber) OR corrected;
    want.room := want.room + cardinality(want.picked);
    entered := outbox_enter_gate(terms, want, taker, after);
    want := entered.want;
    taker := entered.taker;
  END IF;
  IF cardinality(want.picked) > 0 THEN
    passed := outbox_pass_picked(terms, want, taker);
    want := passed.want;
    corrected := corrected OR passed.moved;
    RETURN;
  END IF;
  IF want.room = 0 OR (gated AND taker.skips_lane) THEN
    RETURN;
  END IF;

  LOOP
    suspects := outbox_pick_routed(terms, NULL, want, after);
    corrected := corrected OR suspects.corrected;
    EXIT WHEN NOT gated OR cardinality((suspects.want).picked) = 0;
    -- A suspect must pass its group's gate too. It then comes alone, as it is not counted yet.
    own_group := ARRAY(SELECT coalesce(group_key, '') FROM outbox_events WHERE ctid = ANY ((suspects.want).picked));
    passed := outbox_pass_groups(terms, want.subscriber, taker, own_group);
    taker := passed.taker;
    IF cardinality(passed.groups) > 0 THEN
      want := suspects.want;
      RETURN;
    END IF;
    terms.shut := terms.shut || own_group;
  END LOOP;
  want := suspects.want;
  turns := outbox_take_turns(terms, want, taker, after);
  want := turns.want;
  taker := turns.taker;
  corrected := corrected OR turns.corrected;
END $$;
