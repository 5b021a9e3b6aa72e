-- The group of the first row in a key's line, which is '' if it has none. NULL if the line is empty.
CREATE OR REPLACE FUNCTION outbox_first_group(name text, key text, head bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT coalesce(group_key, '') FROM outbox_events
          WHERE lane = name AND ordering_key = key AND position >= head AND processed_at IS NULL
          ORDER BY position LIMIT 1);
END $$;
