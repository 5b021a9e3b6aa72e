-- Routes up to `most` new rows that have no ordering key, whose groups take turns. The rest is as in
-- `outbox_route`.
CREATE OR REPLACE FUNCTION outbox_route_in_turns(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT taker outbox_taker, after bigint[],
  OUT moved boolean, OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  -- The demand for unmatched rows handles every tag.
  any_row outbox_want := wants[cardinality(wants)];
  turns record;
  routed record;
BEGIN
  any_row.subscriber := '';
  any_row.room := most;
  any_row.bytes := terms.payload_bytes;
  turns := outbox_take_turns(terms, any_row, taker, after);
  IF cardinality((turns.want).picked) = 0 AND (turns.want).needed_bytes > 0 THEN
    any_row.bytes := (turns.want).needed_bytes;
    turns := outbox_take_turns(terms, any_row, taker, after);
  END IF;
  taker := turns.taker;
  routed := outbox_route(terms, 0, (turns.want).picked, wants, after);
  wants := routed.wants;
  moved := routed.moved;
  unmatched := routed.unmatched;
END $$;
