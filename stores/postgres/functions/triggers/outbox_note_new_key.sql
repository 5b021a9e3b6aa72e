-- A row whose ordering key is changed by hand is routed again, to the end of its new line.
CREATE OR REPLACE FUNCTION outbox_note_new_key() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE outbox_events SET lane = '', position = NULL, first_position = NULL, suspect = false WHERE id = NEW.id;
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
  RETURN NULL;
END $$;
