-- Fills the demands with new rows that have no ordering key and no group. It routes `most` of them, and
-- more if those fall to several demands. The other arguments are as in `outbox_route`.
--
-- A row that has to wait costs one more write. So a further round is made only while most rows are
-- leased, and is sized to fill the demands that have had half of them. `fills_in` is how many more
-- rows should fill a demand, to judge by those that were read.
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
    routed := outbox_route(terms, most, '{}', wants, after);
    wants := routed.wants;
    after := routed.after;
    moved := moved OR routed.moved;
    unmatched := unmatched + routed.unmatched;
    read := read + routed.read;
    terms.payload_bytes := terms.payload_bytes - routed.read_bytes;
    EXIT WHEN routed.read < most OR terms.payload_bytes <= 0;

    SELECT least(min(fills_in), terms.most_new_rows - read) INTO most
    FROM (
      SELECT fills_in, sum(taken) OVER (ORDER BY fills_in) AS taken_by_full, sum(taken) OVER () AS taken_by_all
      FROM (
        SELECT taken, least(room::bigint * read / taken, floor(bytes::numeric * read / nullif(taken_bytes, 0))) AS fills_in
        FROM (SELECT wants[w].room, wants_before[w].room - wants[w].room AS taken,
                     wants[w].bytes, wants_before[w].bytes - wants[w].bytes AS taken_bytes
              FROM generate_subscripts(wants, 1) AS w) AS demands
        WHERE taken > 0) AS takers) AS ranked
    WHERE 2 * taken_by_full >= taken_by_all HAVING 2 * max(taken_by_all) >= read;
    -- A short round is not worth its statements.
    EXIT WHEN most IS NULL OR 2 * most < read;
  END LOOP;
END $$;
