-- The bytes that routing writes for an event, with those of its copies if it is large. `fan_out` is from
-- `outbox_fan_out`. It stays an integer, as a sum of those is much quicker than one of bigints.
CREATE OR REPLACE FUNCTION outbox_written(bytes integer, fan_out jsonb, tag text)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN bytes > 1024 THEN least(bytes * (fan_out ->> tag)::bigint, 2147483647)::integer ELSE bytes END
$$;
