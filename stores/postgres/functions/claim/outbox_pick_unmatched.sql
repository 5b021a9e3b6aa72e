-- Fills the demand named '*' with rows that no subscription matches.
--
-- A claim can set a row aside just as its subscription is recorded. Such a row becomes new again,
-- and `moved` is set. That cannot happen to a keyed row, whose router holds a lock.
CREATE OR REPLACE FUNCTION outbox_pick_unmatched(terms outbox_terms, INOUT want outbox_want, OUT moved boolean)
LANGUAGE plpgsql AS $$
BEGIN
  want := (outbox_pick_rows(terms, want, false, terms.now_ms, NULL, '{""}', ARRAY[want.room])).want;
  UPDATE outbox_events SET lane = ''
  WHERE ctid = ANY (want.picked) AND ordering_key IS NULL
    AND EXISTS (SELECT FROM outbox_subscriptions WHERE outbox_matches(tag, event_tag));
  moved := FOUND;
  IF moved THEN
    want.picked := '{}';
  END IF;
END $$;
