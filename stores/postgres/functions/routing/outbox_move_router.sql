-- Records that the router has given out `positions` more, having read new keyed rows from the `seq`
-- `oldest` to `newest`.
--
-- It starts at `start_seq`, as an old snapshot keeps every routed row in the index. To pass a row that
-- commits late would put later ones of its key before it. So the start moves in two steps: the router
-- notes a `seq` and who was appending then, and goes there once those transactions have ended.
CREATE OR REPLACE FUNCTION outbox_move_router(positions integer, oldest bigint, newest bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  router record;
BEGIN
  SELECT * INTO router FROM outbox_router;
  IF oldest < router.start_seq THEN
    -- Someone has set the sequence back, or has made an old row new again.
    router.start_seq := NULL;
    router.next_seq := NULL;
  ELSIF router.next_seq IS NULL THEN
    IF (router.position + positions) / 1000 > router.position / 1000 THEN
      router.next_seq := least(newest, outbox_last_seq());
      router.appenders := outbox_appenders() || 'prepared'::text;
    END IF;
  ELSIF NOT router.appenders && outbox_appenders() THEN
    router.start_seq := least(router.next_seq, (
      SELECT seq FROM outbox_events
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND seq >= coalesce(router.start_seq, -9223372036854775808)
      ORDER BY seq LIMIT 1));
    router.next_seq := NULL;
  END IF;
  UPDATE outbox_router SET position = position + positions, start_seq = router.start_seq, next_seq = router.next_seq,
                           appenders = router.appenders;
END $$;
