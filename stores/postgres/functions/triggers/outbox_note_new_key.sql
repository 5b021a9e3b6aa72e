-- A row whose ordering key is changed by hand takes its position along to the new line. One that
-- gains or loses a key is routed again.
CREATE OR REPLACE FUNCTION outbox_note_new_key() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.ordering_key IS NULL OR NEW.position IS NULL THEN
    UPDATE outbox_events SET lane = '', position = NULL, first_position = NULL, suspect = false WHERE id = NEW.id;
  ELSE
    INSERT INTO outbox_keys (lane, ordering_key, ready_at, head) VALUES (NEW.lane, NEW.ordering_key, 0, NEW.position)
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(outbox_keys.head, NEW.position);
  END IF;
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
  RETURN NULL;
END $$;
