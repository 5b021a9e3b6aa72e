-- Leaves the timers as they are, while a handler runs for an event that a rebuild delivers again.
CREATE OR REPLACE FUNCTION outbox_skip_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RETURN NULL;
END $$;
