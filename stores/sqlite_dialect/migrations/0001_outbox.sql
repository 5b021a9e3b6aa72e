CREATE TABLE outbox_migrations (
  version INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  breaking INTEGER NOT NULL DEFAULT 0,
  applied_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER))
);
INSERT INTO outbox_migrations (version, name) VALUES (1, 'outbox');

-- The rowid gives the order of appends. The checks refuse only what would leave a row stuck;
-- a bad payload or bad headers make a dead letter.
CREATE TABLE outbox_events (
  id TEXT PRIMARY KEY NOT NULL DEFAULT (printf('%08x-%04x-7%03x-%04x-%012x',
    CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) >> 16,
    CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) & 65535,
    random() & 4095, 32768 | (random() & 16383), random() & 281474976710655)),
  event_tag TEXT NOT NULL,
  created_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)),
  available_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)),
  claimed_until INTEGER,
  attempts INTEGER NOT NULL DEFAULT 0,
  processed_at INTEGER,
  failed_at INTEGER,
  subscriber TEXT,
  origin_id TEXT,
  ordering_key TEXT,
  -- Where a claim looks for the row: '' while it is new, a subscriber's name once it has had to
  -- wait, and '*' while it has an ordering key and no subscription matches.
  lane TEXT NOT NULL DEFAULT '',
  -- Its place among the rows of its subscriber and ordering key.
  position INTEGER,
  -- On a replay's copy, the position that the event first had. The copy may outlive the others.
  first_position INTEGER,
  fence INTEGER,
  lease_ms INTEGER,
  -- Leases in a row that ran out, and whether it must therefore run alone.
  expiries INTEGER NOT NULL DEFAULT 0,
  suspect INTEGER NOT NULL DEFAULT 0,
  -- Attempts in a row that contention or an outage put off.
  put_offs INTEGER NOT NULL DEFAULT 0,
  -- The long columns come last, so that reading the others follows no overflow pages.
  last_error TEXT,
  failures TEXT,
  headers TEXT,
  payload TEXT NOT NULL,
  CONSTRAINT id_is_a_lower_case_uuid CHECK (
    typeof(id) = 'text' AND length(CAST(id AS BLOB)) = 36 AND id GLOB
    '????????-????-????-????-????????????' AND length(replace(id, '-', '')) = 32
    AND id NOT GLOB '*[^0-9a-f-]*'),
  CONSTRAINT created_at_is_epoch_milliseconds CHECK (typeof(created_at) IN ('integer', 'real')),
  CONSTRAINT available_at_is_epoch_milliseconds CHECK (typeof(available_at) IN ('integer', 'real')),
  CONSTRAINT subscriber_is_a_name CHECK (subscriber <> '' AND subscriber <> '*'),
  CONSTRAINT ordering_key_is_text CHECK (typeof(ordering_key) <> 'blob'),
  CONSTRAINT ordering_key_is_not_empty CHECK (ordering_key <> '')
);

CREATE INDEX outbox_events_due ON outbox_events (lane, suspect, available_at)
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*');
CREATE INDEX outbox_events_new_keyed ON outbox_events (lane)
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL;
CREATE INDEX outbox_events_keyed ON outbox_events (lane, ordering_key, position)
  WHERE position IS NOT NULL AND processed_at IS NULL;

-- The ordering keys that have unfinished rows. A claim that finds a key's first row not due, dead
-- or gone corrects the key, so that settles never touch this table.
CREATE TABLE outbox_keys (
  lane TEXT NOT NULL,
  ordering_key TEXT NOT NULL,
  -- NULL while a dead letter blocks the key.
  ready_at INTEGER,
  suspect INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (lane, ordering_key)
) WITHOUT ROWID;
CREATE INDEX outbox_keys_ready ON outbox_keys (lane, suspect, ready_at) WHERE ready_at IS NOT NULL;

CREATE TRIGGER outbox_events_revived
AFTER UPDATE OF failed_at, processed_at, available_at ON outbox_events
WHEN NEW.position IS NOT NULL AND (
  (OLD.failed_at IS NOT NULL AND (NEW.failed_at IS NULL OR NEW.processed_at IS NOT NULL))
  OR (OLD.processed_at IS NOT NULL AND NEW.processed_at IS NULL)
  OR NEW.available_at < OLD.available_at)
BEGIN
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) VALUES (NEW.lane, NEW.ordering_key, 0)
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0;
END;

CREATE TRIGGER outbox_events_discarded AFTER DELETE ON outbox_events
WHEN OLD.position IS NOT NULL AND OLD.processed_at IS NULL
BEGIN
  UPDATE outbox_keys SET ready_at = 0 WHERE lane = OLD.lane AND ordering_key = OLD.ordering_key;
END;

-- The last position given out. A rowid would not do: a dump or a VACUUM may renumber those.
CREATE TABLE outbox_router (position INTEGER NOT NULL);
INSERT INTO outbox_router VALUES (0);

CREATE TABLE outbox_subscribers (
  name TEXT PRIMARY KEY NOT NULL,
  paused INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE outbox_subscriptions (
  subscriber TEXT NOT NULL REFERENCES outbox_subscribers ON DELETE CASCADE,
  tag TEXT NOT NULL,
  PRIMARY KEY (subscriber, tag)
) WITHOUT ROWID;

CREATE TABLE outbox_settings (processed_ms INTEGER NOT NULL, receipts_ms INTEGER NOT NULL);
INSERT INTO outbox_settings VALUES (7 * 86400000, 30 * 86400000);

-- Each slice owns the table <name>_receipts. With no retention of its own it follows the settings.
CREATE TABLE outbox_slices (name TEXT PRIMARY KEY NOT NULL, receipts_ms INTEGER) WITHOUT ROWID;
INSERT INTO outbox_slices (name) VALUES ('outbox');

CREATE TABLE outbox_receipts (
  consumer TEXT NOT NULL,
  event_id TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (consumer, event_id)
);

-- Operation ids, clients' ids and stored responses.
CREATE TABLE outbox_intents (
  kind TEXT NOT NULL,
  scope TEXT NOT NULL,
  key TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  result BLOB NOT NULL,
  PRIMARY KEY (kind, scope, key)
);

-- Streams' versions, and the sequence numbers that projections have applied.
CREATE TABLE outbox_versions (
  kind TEXT NOT NULL,
  scope TEXT NOT NULL,
  key TEXT NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (kind, scope, key)
) WITHOUT ROWID;
