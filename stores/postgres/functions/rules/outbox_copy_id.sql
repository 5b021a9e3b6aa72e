-- The id of the `n`th of up to 65,535 copies that are made together. `shared` is the text of a new id.
-- That is quicker than a new id for each, and they lie together in the index.
CREATE OR REPLACE FUNCTION outbox_copy_id(shared text, n bigint) RETURNS uuid LANGUAGE sql IMMUTABLE AS $$
  SELECT (left(shared, 32) || lpad(to_hex(n), 4, '0'))::uuid
$$;
