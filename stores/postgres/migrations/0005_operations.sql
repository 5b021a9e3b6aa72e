INSERT INTO outbox_migrations (version, name) VALUES (5, 'operations');

CREATE INDEX outbox_events_dead ON outbox_events (seq, id) WHERE failed_at IS NOT NULL AND processed_at IS NULL;

-- The latest created_at among the rows that cleanup has deleted from a table, for each subscriber
-- or consumer. Up to then, the lack of a row or a receipt does not tell a replay anything.
CREATE TABLE outbox_cleaned (
  source text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  created_at bigint NOT NULL,
  PRIMARY KEY (source, name)
);
