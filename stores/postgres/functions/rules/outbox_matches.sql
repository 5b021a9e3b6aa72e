-- Whether a subscription's pattern matches a tag. A pattern is a whole tag, or a prefix and `*`.
-- A tag that tells of a death has only prefixes that do too.
CREATE OR REPLACE FUNCTION outbox_matches(pattern text, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1))
                           AND (NOT outbox_tells_of_death(tag) OR outbox_tells_of_death(pattern)))
$$;
