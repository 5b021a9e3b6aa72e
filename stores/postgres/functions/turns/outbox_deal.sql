-- Shares a demand's room evenly among the `groups`. Each gets no more than it is `allowed`, if that is
-- given. `seen` and `strictly` are as in `outbox_pick_runs`, and `last` is the last group that gave a row.
--
-- It leaves in `groups` those that might give more, and in `allowed` how many. A group's first deal
-- takes long runs from few keys. If it comes `again`, its runs were short.
CREATE OR REPLACE FUNCTION outbox_deal(
  terms outbox_terms, INOUT want outbox_want, after bigint[], INOUT groups text[], INOUT allowed bigint[],
  INOUT seen text[], again boolean, strictly boolean, OUT last text, OUT corrected boolean)
LANGUAGE plpgsql AS $$
DECLARE
  share CONSTANT integer := want.room / cardinality(groups);
  keys integer := CASE WHEN again THEN share ELSE greatest(want.keys / cardinality(groups), share / 10, 1) END;
  -- Neither rows nor keys always go first, so that neither starves.
  keys_first CONSTANT boolean := hashint8(terms.fence) < 0;
  -- Whether each try is for keys. One that has only corrected keys must not cost a group its turn.
  tries CONSTANT boolean[] := CASE WHEN keys_first THEN '{t,t,t,t,f}'::boolean[] ELSE '{f,t,t,t,t}' END;
  has_keys boolean := want.subscriber <> '';
  quotas integer[] := ARRAY(SELECT least(share, most) FROM unnest(groups, allowed) AS each_group (name, most));
  first_quotas CONSTANT integer[] := quotas;
  with_keys integer[] := '{}';
  keyed boolean;
  found_rows record;
  runs record;
  taken integer[];
BEGIN
  corrected := false;
  FOREACH keyed IN ARRAY tries LOOP
    CONTINUE WHEN 0 = ALL (quotas) OR want.needed_bytes > 0 OR (keyed AND NOT has_keys);
    IF keyed THEN
      runs := outbox_pick_runs(terms, want, false, terms.now_ms, groups, quotas, keys, seen, strictly);
      want := runs.want;
      seen := seen || runs.seen;
      corrected := corrected OR runs.corrected;
      taken := runs.taken;
      with_keys := with_keys || taken;
      has_keys := runs.corrected;
      keys := 4 * keys;
    ELSE
      found_rows := outbox_pick_rows(terms, want, false, terms.now_ms, after, groups, quotas);
      want := found_rows.want;
      corrected := corrected OR found_rows.parked;
      taken := found_rows.taken;
    END IF;
    CONTINUE WHEN taken IS NULL;
    quotas := ARRAY(
      SELECT sum(rows) FROM (SELECT * FROM unnest(quotas) WITH ORDINALITY
                             UNION ALL SELECT -1, unnest(taken)) AS parts (rows, n) GROUP BY n ORDER BY n);
  END LOOP;

  SELECT groups[max(n)], array_agg(name) FILTER (WHERE has_more), array_agg(most - took) FILTER (WHERE has_more)
  INTO last, groups, allowed
  FROM unnest(groups, allowed, first_quotas, quotas) WITH ORDINALITY AS each_group (name, most, quota, unused, n),
    LATERAL (SELECT quota - unused AS took) AS counted,
    LATERAL (SELECT (unused = 0 OR n = ANY (with_keys)) AND most IS DISTINCT FROM took AS has_more) AS judged
  WHERE took > 0;
END $$;
