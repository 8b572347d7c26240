CREATE TABLE IF NOT EXISTS turnlock_markers (
    namespace TEXT PRIMARY KEY,
    era       INTEGER NOT NULL,
    run       TEXT NOT NULL,     -- the boot in which it was written
    booted_at INTEGER NOT NULL,  -- the wall clock less the boot clock, for the view
    floor     INTEGER NOT NULL,
    quiet_at  INTEGER NOT NULL,
    latest    INTEGER NOT NULL,
    state     BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS turnlock_queues (
    namespace    TEXT NOT NULL,
    name         BLOB NOT NULL,
    version      INTEGER NOT NULL,
    wanted_since INTEGER NOT NULL DEFAULT 0,
    wanted_until INTEGER NOT NULL DEFAULT 0,
    ends_at      INTEGER NOT NULL,
    state        BLOB NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE VIEW IF NOT EXISTS turnlock_locks AS
SELECT name,
       CASE WHEN claim ->> 'revoked' THEN 'revoked' WHEN claim ->> 'vote' IS NULL THEN 'waiting' ELSE 'held' END AS status,
       coalesce(claim ->> '$.terms.label' || ' on ', '') || (claim ->> '$.process.host') || ':' || (claim ->> '$.process.pid') AS holder,
       strftime('%Y-%m-%d %H:%M:%f', expires, 'unixepoch') AS expires_at,
       coalesce(claim ->> 'token', claim ->> '$.vote.number') AS token,
       namespace
FROM (SELECT namespace, CAST(name AS TEXT) AS name, c.value AS claim,
             (booted_at + (c.value ->> 'renewed') + (c.value ->> '$.terms.lease')) / 1e6 AS expires
      FROM turnlock_queues AS q JOIN turnlock_markers AS m USING (namespace), json_each(CAST(q.state AS TEXT), '$.claims') AS c
      WHERE CAST(q.state AS TEXT) ->> 'epoch' = CAST(m.state AS TEXT) ->> 'epoch')
WHERE expires > (julianday('now') - 2440587.5) * 86400;

CREATE TABLE IF NOT EXISTS turnlock_schema (version INTEGER PRIMARY KEY);
INSERT INTO turnlock_schema SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM turnlock_schema);
