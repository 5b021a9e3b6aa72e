-- Leaves in `groups` those whose gates let rows through, and says how many each is `allowed`. It notes
-- in `taker` what keeps the others back.
CREATE OR REPLACE FUNCTION outbox_pass_groups(
  terms outbox_terms, name text, INOUT taker outbox_taker, INOUT groups text[], OUT allowed bigint[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
  judged record;
BEGIN
  SELECT array_agg(substr(scope, 2)) FILTER (WHERE events > 0) AS groups,
         array_agg(events) FILTER (WHERE events > 0) AS allowed, count(*) FILTER (WHERE events = 0) AS shut,
         min(until) AS opens_at, min(until) FILTER (WHERE obstacle = 'rate') AS rate_opens_at
  INTO judged FROM outbox_admissions(terms, name, taker, ARRAY(SELECT ':' || unnest(groups)));
  groups := judged.groups;
  allowed := judged.allowed;
  taker.kept_back := taker.kept_back IS TRUE OR judged.shut > 0;
  taker.shut_groups := coalesce(taker.shut_groups, 0) + judged.shut;
  taker.opens_at := least(taker.opens_at, judged.opens_at);
  taker.rate_opens_at := least(taker.rate_opens_at, judged.rate_opens_at);
END $$;
