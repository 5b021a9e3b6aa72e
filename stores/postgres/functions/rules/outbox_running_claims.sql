-- The transactions that are making a claim, known by the advisory lock that each shares.
CREATE OR REPLACE FUNCTION outbox_running_claims() RETURNS xid[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT transactionid FROM locks
    WHERE locktype = 'transactionid'
      AND pid IN (SELECT pid FROM locks WHERE locktype = 'advisory' AND classid = hashtext('onceward.claim')::oid));
END $$;
