INSERT INTO outbox_migrations (version, name) VALUES (2, 'operations');

-- Dead letters. The one column is NULL in all of them, so they lie in the order of their rowids.
CREATE INDEX outbox_events_dead ON outbox_events (processed_at)
  WHERE failed_at IS NOT NULL AND processed_at IS NULL;

-- The latest created_at among the rows that cleanup has deleted from a table, for each subscriber
-- or consumer. Up to then, the lack of a row or a receipt does not tell a replay anything.
CREATE TABLE outbox_cleaned (
  source TEXT NOT NULL,
  name TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (source, name)
) WITHOUT ROWID;
