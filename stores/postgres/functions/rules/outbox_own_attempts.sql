-- How many of a row's attempts count against the subscriber that it is being routed to. A row with
-- no subscriber was leased, or has failed, only because no subscription matched it. It starts anew.
CREATE OR REPLACE FUNCTION outbox_own_attempts(attempts integer, subscriber text, last_error text, fence bigint)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN subscriber IS NULL AND (last_error IS NOT NULL OR fence IS NOT NULL) THEN 0 ELSE attempts END
$$;
