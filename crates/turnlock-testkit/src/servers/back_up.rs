//! Scripts that keep an old copy of Turnlock's tables, and bring it back.

pub(super) const BACK_UP: &str = "DROP TABLE IF EXISTS old_markers, old_queues;
    CREATE TABLE old_markers AS SELECT * FROM turnlock_markers;
    CREATE TABLE old_queues AS SELECT * FROM turnlock_queues;";

/// A statement a line, as MySQL's init file needs.
pub(super) const RESTORE: &str = "DELETE FROM turnlock_markers;
    DELETE FROM turnlock_queues;
    INSERT INTO turnlock_markers SELECT * FROM old_markers;
    INSERT INTO turnlock_queues SELECT * FROM old_queues;";
