INSERT INTO outbox_migrations (version, name) VALUES (6, 'services');

-- Whether the row has died before, and its subscriber's on_dead was told of that.
ALTER TABLE outbox_events ADD COLUMN compensated INTEGER;
-- Whether a rebuild delivers it again, so that what its handler appends is not kept.
ALTER TABLE outbox_events ADD COLUMN had_before INTEGER;

-- Whether the worker that last started it has only sets and adds handlers for it.
ALTER TABLE outbox_subscribers ADD COLUMN can_rebuild INTEGER;
-- 1 while a rebuild holds it, and 2 once that has reset it.
ALTER TABLE outbox_subscribers ADD COLUMN rebuild INTEGER NOT NULL DEFAULT 0;

-- The patterns of the tags that are never cleaned, as a JSON array.
ALTER TABLE outbox_settings ADD COLUMN keep TEXT NOT NULL DEFAULT '[]';
-- Inside a transaction, the last rowid before a handler whose appends are not kept.
ALTER TABLE outbox_settings ADD COLUMN last_kept_row INTEGER;
