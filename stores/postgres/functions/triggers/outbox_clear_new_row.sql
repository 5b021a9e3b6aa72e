-- An ORM may fill in every column, mostly with zeros. This undoes what would hide a new row from
-- the claims, or give it another event's id. The rows of a dump keep their state.
CREATE OR REPLACE FUNCTION outbox_clear_new_row() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
  IF NEW.seq <= 0 THEN
    NEW.seq := nextval(pg_get_serial_sequence('outbox_events', 'seq'));
  END IF;
  NEW.processed_at := nullif(greatest(NEW.processed_at, 0), 0);
  NEW.failed_at := nullif(greatest(NEW.failed_at, 0), 0);
  NEW.claimed_until := nullif(greatest(NEW.claimed_until, 0), 0);
  IF NEW.failed_at IS NULL THEN
    NEW.first_position := NULL;
    NEW.failures := NULL;
  END IF;
  NEW.attempts := greatest(NEW.attempts, 0);
  SELECT '', false, 0, 0, NULL, NULL, NULL
  INTO NEW.lane, NEW.suspect, NEW.expiries, NEW.put_offs, NEW.origin_id, NEW.position, NEW.lease_ms;
  RETURN NEW;
END $$;
