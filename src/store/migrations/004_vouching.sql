-- The values that results have vouched for under each delegation, by salted digest.
CREATE TABLE vouched (delegation TEXT NOT NULL, value TEXT NOT NULL, at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (delegation, value));
CREATE INDEX vouched_age ON vouched (delegation, at);

-- The values that each delegation's agent has sent, which no result can vouch for afterwards.
CREATE TABLE sent_values (delegation TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (delegation, value));
