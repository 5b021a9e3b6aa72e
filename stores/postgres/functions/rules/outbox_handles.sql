-- Whether a demand's worker has a handler for the tag.
CREATE OR REPLACE FUNCTION outbox_handles(want outbox_want, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT tag = ANY (want.exact) OR tag ^@ ANY (want.prefixes)
$$;
