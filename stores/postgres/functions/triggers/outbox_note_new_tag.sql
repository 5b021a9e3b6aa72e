-- A row that was parked, or set aside, for its tag comes back when someone corrects that by hand.
CREATE OR REPLACE FUNCTION outbox_note_new_tag() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE outbox_events SET lane = coalesce(subscriber, '')
  WHERE id = NEW.id AND ordering_key IS NULL AND lane ^@ '*';
  UPDATE outbox_keys SET ready_at = 0, parked_in = NULL
  WHERE lane = NEW.lane AND ordering_key = NEW.ordering_key AND parked_in IS NOT NULL;
  RETURN NULL;
END $$;
