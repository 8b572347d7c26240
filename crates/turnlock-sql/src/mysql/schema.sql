CREATE TABLE IF NOT EXISTS turnlock_markers (
    namespace VARBINARY(64) PRIMARY KEY,
    era       BIGINT NOT NULL,
    run       VARBINARY(512) NOT NULL,
    floor     BIGINT NOT NULL,
    quiet_at  BIGINT NOT NULL,
    latest    BIGINT NOT NULL,
    state     VARBINARY(512) NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS turnlock_queues (
    namespace    VARBINARY(64),
    name         VARBINARY(512),
    version      BIGINT NOT NULL,
    wanted_since BIGINT NOT NULL DEFAULT 0,
    wanted_until BIGINT NOT NULL DEFAULT 0,
    ends_at      BIGINT NOT NULL,
    state        LONGBLOB NOT NULL,
    PRIMARY KEY (namespace, name)
) ENGINE = InnoDB;

