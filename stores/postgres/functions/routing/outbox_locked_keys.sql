-- Those of the ordering keys `keys[i]` that another transaction has locked in the lane `lanes[i]`.
-- A key that another claim holds is not among them. It is soon free, and the router waits for it.
--
-- It keeps no lock, so that claims can take these keys' rows while the router works.
CREATE OR REPLACE FUNCTION outbox_locked_keys(lanes text[], keys text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  claims xid[] := '{}';
BEGIN
  -- The second pass tries what the first could not lock, knowing which transactions are claims.
  FOR pass IN 1 .. 2 LOOP
    SELECT array_agg(target), array_agg(key) INTO lanes, keys FROM unnest(lanes, keys) AS line (target, key)
    WHERE CASE WHEN NOT EXISTS (SELECT FROM outbox_keys WHERE lane = target AND ordering_key = key
                                FOR UPDATE SKIP LOCKED)
               THEN (SELECT NOT xmax = ANY (claims) FROM outbox_keys WHERE lane = target AND ordering_key = key) END;
    EXIT WHEN keys IS NULL OR pass = 2;
    claims := outbox_running_claims();
  END LOOP;
  RAISE 'this gives the locks back';
EXCEPTION WHEN raise_exception THEN
  RETURN keys;
END $$;
