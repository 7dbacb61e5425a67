-- What each sent call counts for under each of its caps. `units` is zero once it is given back.
CREATE TABLE claims (call_id TEXT NOT NULL, counter TEXT NOT NULL, at BIGINT NOT NULL, units BIGINT NOT NULL, PRIMARY KEY (call_id, counter));
CREATE INDEX claims_counter ON claims (counter, at);

-- The sum of what each counter has counted after `since`.
CREATE TABLE counters (counter TEXT PRIMARY KEY, since BIGINT NOT NULL, used BIGINT NOT NULL);
