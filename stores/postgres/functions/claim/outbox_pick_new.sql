-- Fills the demands with new rows that have no ordering key. It routes `most` of them, and more if
-- those fall to several demands. The other arguments are as in `outbox_route`.
--
-- A row that has to wait costs one more write. So a further round is made only while most rows are
-- leased, and is sized to fill just the demand that is filling fastest.
CREATE OR REPLACE FUNCTION outbox_pick_new(
  terms outbox_terms, most integer, INOUT wants outbox_want[], INOUT after bigint[], OUT moved boolean,
  OUT unmatched integer)
LANGUAGE plpgsql AS $$
DECLARE
  wants_before CONSTANT outbox_want[] := wants;
  read integer := 0;
  routed record;
BEGIN
  moved := false;
  unmatched := 0;
  LOOP
    routed := outbox_route(terms, most, wants, after);
    wants := routed.wants;
    after := routed.after;
    moved := moved OR routed.moved;
    unmatched := unmatched + routed.unmatched;
    read := read + routed.read;
    terms.payload_bytes := terms.payload_bytes - routed.read_bytes;
    EXIT WHEN routed.read < most OR terms.payload_bytes <= 0;

    SELECT least(min(room::bigint * read / taken), min(floor(bytes::numeric * read / nullif(taken_bytes, 0))),
                 terms.most_new_rows - read) INTO most
    FROM (SELECT wants[w].room, wants_before[w].room - wants[w].room AS taken,
                 wants[w].bytes, wants_before[w].bytes - wants[w].bytes AS taken_bytes
          FROM generate_subscripts(wants, 1) AS w) AS demands
    WHERE taken > 0 HAVING 2 * sum(taken) >= read;
    -- A short round is not worth its statements.
    EXIT WHEN most IS NULL OR 2 * most < read;
  END LOOP;
END $$;
