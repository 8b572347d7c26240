CREATE TABLE IF NOT EXISTS turnlock_fences (name bytea PRIMARY KEY, token bigint NOT NULL);
