-- A row whose tag its subscriber's worker does not handle is parked in this lane, so that claims
-- need not read past it. A key with such a first row has this as its `parked_in`.
--
-- The tag is in hex, so the lanes of a prefix start alike and end before that start and a 'g'. No
-- pattern is as long as the part that is kept. A 'z' keeps the events of dead letters out of the
-- ranges of the patterns that do not match them.
CREATE OR REPLACE FUNCTION outbox_parked_lane(subscriber text, tag text)
RETURNS text LANGUAGE sql STABLE AS $$
  SELECT '*' || subscriber || CASE WHEN starts_with(tag || ':', 'onceward.dead_letter:') THEN '*z' ELSE '*' END
      || encode(substr(convert_to(tag, getdatabaseencoding()), 1, 512), 'hex') || '.'
$$;
