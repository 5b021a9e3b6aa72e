-- Whether a subscription's pattern matches a tag. A pattern is a whole tag, or a prefix and `*`.
-- A tag that tells of a death has only prefixes that do too.
CREATE OR REPLACE FUNCTION outbox_matches(pattern text, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT pattern = tag OR (right(pattern, 1) = '*' AND starts_with(tag, left(pattern, -1))
                           AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                OR starts_with(pattern || ':', 'onceward.dead_letter:')))
$$;
