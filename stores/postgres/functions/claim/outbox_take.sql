-- A demand after it has taken the rows `tids`, which have `bytes` together. `needed_bytes` is the
-- size of a row that it had to leave, or NULL.
CREATE OR REPLACE FUNCTION outbox_take(INOUT want outbox_want, tids tid[], bytes bigint, needed_bytes bigint)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  want.picked := want.picked || tids;
  want.room := want.room - coalesce(cardinality(tids), 0);
  want.bytes := want.bytes - coalesce(bytes, 0);
  want.needed_bytes := greatest(want.needed_bytes, needed_bytes);
END $$;
