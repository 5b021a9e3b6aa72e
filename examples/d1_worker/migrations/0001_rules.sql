CREATE TABLE labeling_rules (
  org_id TEXT NOT NULL,
  id TEXT NOT NULL,
  active INTEGER NOT NULL,
  PRIMARY KEY (org_id, id)
);

CREATE TABLE billing_quota (org_id TEXT PRIMARY KEY NOT NULL, active_rules INTEGER NOT NULL);
