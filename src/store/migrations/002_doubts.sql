-- The resources and the repeat key of each call whose reported failure is not yet certain.
-- `watch_until` is set while it is being read again.
CREATE TABLE doubts (resource TEXT NOT NULL, call_id TEXT NOT NULL, watch_until BIGINT, PRIMARY KEY (resource, call_id));
CREATE INDEX doubts_call ON doubts (call_id);

-- The nonces of recent signatures.
CREATE TABLE nonces (nonce TEXT PRIMARY KEY, at BIGINT NOT NULL);

-- Whose pages share one rate: an agent's holds, a capability's incidents, a provider's drift.
ALTER TABLE outbox ADD COLUMN source TEXT NOT NULL DEFAULT '';
CREATE TABLE page_rates (receiver TEXT NOT NULL, source TEXT NOT NULL, opens_at BIGINT NOT NULL, PRIMARY KEY (receiver, source));

-- Subjects that a receiver was told of in the page of another.
CREATE TABLE merged_pages (subject TEXT NOT NULL, receiver TEXT NOT NULL, paged_with TEXT NOT NULL, PRIMARY KEY (subject, receiver));
CREATE INDEX merged_pages_with ON merged_pages (paged_with);

-- Retention erases nothing of the calls that are stored already.
INSERT INTO settings SELECT 'retention.floor', '"' || id || '"' FROM calls ORDER BY id DESC LIMIT 1;
