SQL SECURITY INVOKER VIEW turnlock_locks AS
SELECT CONVERT(q.name USING utf8mb4) AS name,
       CASE WHEN c.revoked IN ('true', '1') THEN 'revoked' WHEN c.vote IS NULL THEN 'waiting' ELSE 'held' END AS status,
       CONCAT_WS(' on ', c.label, CONCAT(c.host, ':', c.pid)) AS holder,
       FROM_UNIXTIME((c.renewed + c.lease) * 0.000001) AS expires_at,
       COALESCE(c.token, c.vote) AS token,
       CONVERT(q.namespace USING utf8mb4) AS namespace
FROM turnlock_queues AS q
JOIN turnlock_markers AS m ON m.namespace = q.namespace
JOIN JSON_TABLE(CONVERT(q.state USING utf8mb4), '$.claims[*]' COLUMNS (
    revoked VARCHAR(5) PATH '$.revoked',
    vote    BIGINT PATH '$.vote.number',
    token   BIGINT PATH '$.token',
    renewed BIGINT PATH '$.renewed',
    lease   BIGINT PATH '$.terms.lease',
    label   VARCHAR(256) CHARACTER SET utf8mb4 PATH '$.terms.label',
    host    VARCHAR(256) CHARACTER SET utf8mb4 PATH '$.process.host',
    pid     BIGINT PATH '$.process.pid'
)) AS c
WHERE JSON_EXTRACT(CONVERT(q.state USING utf8mb4), '$.epoch') = JSON_EXTRACT(CONVERT(m.state USING utf8mb4), '$.epoch')
  AND c.renewed + c.lease > TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));

