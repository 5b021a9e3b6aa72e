-- Whether a claim has to go through a gate. That of a group is deleted there once its hold has ended.
CREATE OR REPLACE FUNCTION outbox_binds(gate outbox_limits, now_ms bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT num_nonnulls(gate.max_running, gate.rate_events, gate.ramp) > 0 OR gate.scope <> '' OR gate.held_until > now_ms
$$;
