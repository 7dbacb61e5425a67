-- What each sent call counts for under each of its caps. `units` is zero once it is given back.
CREATE TABLE claims (call_id TEXT NOT NULL, counter TEXT NOT NULL, at BIGINT NOT NULL, units BIGINT NOT NULL, PRIMARY KEY (call_id, counter));
CREATE INDEX claims_counter ON claims (counter, at);

-- The sum of what each counter has counted after `since`.
CREATE TABLE counters (counter TEXT PRIMARY KEY, since BIGINT NOT NULL, used BIGINT NOT NULL);

-- Successful calls whose effect is read again until `ends_at`: it has yet to show, or may be reversed.
CREATE TABLE follows (call_id TEXT PRIMARY KEY, began_at BIGINT NOT NULL, ends_at BIGINT NOT NULL, next_at BIGINT NOT NULL);
CREATE INDEX follows_next ON follows (next_at);

-- The resources of each successful call whose effect has yet to show. `identified` is 1 if a
-- reading can tell that effect from another's.
CREATE TABLE pending_effects (resource TEXT NOT NULL, call_id TEXT NOT NULL, identified BIGINT NOT NULL, PRIMARY KEY (resource, call_id));
CREATE INDEX pending_effects_call ON pending_effects (call_id);

-- The values that results have vouched for under each delegation, by salted digest.
CREATE TABLE vouched (delegation TEXT NOT NULL, value TEXT NOT NULL, at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (delegation, value));
CREATE INDEX vouched_age ON vouched (delegation, at);

-- The values that each delegation's agent has sent, which no result can vouch for afterwards.
CREATE TABLE sent_values (delegation TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (delegation, value));
