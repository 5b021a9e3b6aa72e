-- Whether a demand's worker has a handler for the tag. `outbox_matches` has the rule. Only the
-- demands for `on_dead` and for unmatched rows have a prefix that tells of a death, and it comes first.
CREATE OR REPLACE FUNCTION outbox_handles(want outbox_want, tag text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT tag = ANY (want.exact)
      OR (tag ^@ ANY (want.prefixes) AND (NOT starts_with(tag || ':', 'onceward.dead_letter:')
                                         OR starts_with(want.prefixes[1] || ':', 'onceward.dead_letter:')))
$$;
