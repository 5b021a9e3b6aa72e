-- The group that a row lies with in the index `outbox_events_due`. Suspects, and rows that are set
-- aside or parked, take no turns, and lie with those that have no group.
CREATE OR REPLACE FUNCTION outbox_turn(lane text, suspect boolean, group_key text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN group_key IS NULL OR suspect OR lane ^@ '*' THEN '' ELSE group_key END
$$;
