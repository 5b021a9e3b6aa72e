-- Whether it is the tag of a dead letter's event, or of one for an `on_dead` handler.
CREATE OR REPLACE FUNCTION outbox_tells_of_death(tag text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT starts_with(tag || ':', 'onceward.dead_letter:')
$$;
