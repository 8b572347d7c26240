//! What MySQL's errors mean for a lock.

use sqlx::mysql::MySqlDatabaseError;
use turnlock_core::{Error, ErrorKind};

use crate::failure::{self, with_fix};

pub(super) const TABLE_EXISTS: u16 = 1050;
pub(super) const SYNTAX: u16 = 1064;
pub(super) const TABLE_DENIED: u16 = 1142;
pub(super) const NO_SUCH_TABLE: u16 = 1146;
pub(super) const DEADLOCK: u16 = 1213;

pub(super) const READ_ONLY_FIX: &str = "locks need the primary";
pub(super) const SCHEMA_FIX: &str =
    "have an administrator run what `turnlock schema mysql --user USER` prints";

pub(super) fn number(error: &sqlx::Error) -> Option<u16> {
    Some(error.as_database_error()?.try_downcast_ref::<MySqlDatabaseError>()?.number())
}

pub(super) fn explain(error: sqlx::Error) -> Error {
    let (kind, fix) = match number(&error) {
        Some(1045 | 1130 | 1698 | 1820 | 1862 | 3118 | 4151) => {
            (ErrorKind::Refused, "check the user and the password")
        }
        Some(1044) => {
            (ErrorKind::Refused, "check that the database exists, and that the user has rights in it")
        }
        Some(1046 | 1049) => {
            (ErrorKind::Misconfigured, "name a database that exists, as in mysql://HOST/DATABASE")
        }
        Some(TABLE_DENIED | 1143 | 1227) => (ErrorKind::Refused, SCHEMA_FIX),
        Some(1290 | 1792 | 1836) => (ErrorKind::Refused, READ_ONLY_FIX),
        Some(1021 | 1037 | 1041 | 1114) => {
            (ErrorKind::Refused, "free some disk space or memory on the server")
        }
        Some(1153) => (ErrorKind::Refused, "raise max_allowed_packet, or queue fewer claims for one name"),
        Some(1040 | 1203 | 1226) => (ErrorKind::Unreachable, "raise the server's limit on connections"),
        Some(1115 | 1253 | 1273 | 1298) => (ErrorKind::Misconfigured, "check the URL's options"),
        Some(1665) => (ErrorKind::Misconfigured, "set binlog_format to ROW or MIXED"),
        Some(3159) => (ErrorKind::Misconfigured, "add ssl-mode=verify_identity to the URL"),
        // The next connection makes the tables again, if all are gone.
        Some(NO_SUCH_TABLE) => {
            (ErrorKind::Unreachable, "if this lasts, run what `turnlock schema mysql` prints")
        }
        None if error.to_string().contains("RSA") => (ErrorKind::Misconfigured, "connect with TLS"),
        _ => return failure::general(&error),
    };
    with_fix(kind, &error, fix)
}
