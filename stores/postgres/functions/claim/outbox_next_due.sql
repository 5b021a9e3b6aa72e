-- When the next row of these lanes, or of their keys, becomes due. NULL if none is waiting for its
-- time.
CREATE OR REPLACE FUNCTION outbox_next_due(now_ms bigint, lanes text[])
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT min(least(
      (SELECT available_at FROM outbox_events
       WHERE lane = name AND NOT suspect AND outbox_turn(lane, suspect, group_key) = '' AND available_at > now_ms
         AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
       ORDER BY available_at LIMIT 1),
      (SELECT available_at FROM outbox_events
       WHERE lane = name AND NOT suspect AND group_key IS NOT NULL AND available_at > now_ms
         AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
       ORDER BY available_at LIMIT 1),
      (SELECT ready_at FROM outbox_keys WHERE lane = name AND NOT suspect AND group_key = '' AND ready_at > now_ms
       ORDER BY ready_at LIMIT 1),
      (SELECT ready_at FROM outbox_keys WHERE lane = name AND group_key <> '' AND ready_at > now_ms
       ORDER BY ready_at LIMIT 1)))
    FROM unnest(lanes) AS name);
END $$;
