//! What PostgreSQL's errors mean for a lock.

use turnlock_core::{Error, ErrorKind};

use crate::failure::{self, with_fix};

pub(super) const READ_ONLY_FIX: &str = "locks need the primary, and a user that may write";
pub(super) const SCHEMA_FIX: &str =
    "have an administrator run what `turnlock schema postgres --user USER` prints";

pub(super) fn code(error: &sqlx::Error) -> String {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into_owned()
}

pub(super) fn explain(error: sqlx::Error) -> Error {
    let said = |words| error.as_database_error().is_some_and(|error| error.message().contains(words));
    let login = (ErrorKind::Refused, "check the user and the password, and the server's pg_hba.conf");
    let database = (ErrorKind::Misconfigured, "create the database, or name another in the URL");
    let (kind, fix) = match &*code(&error) {
        "28000" | "28P01" => login,
        "3D000" => database,
        // PgBouncer has one code for everything.
        "08P01" if said("authentication failed") || said("no such user") => login,
        "08P01" if said("no such database") => database,
        "08P01" if said("startup parameter") => (ErrorKind::Misconfigured, "take it out of the URL"),
        "P0001" => (
            ErrorKind::Misconfigured,
            "grant USAGE on it and put it on the search_path, or for separate locks run what `turnlock schema postgres` prints",
        ),
        "3F000" => (ErrorKind::Misconfigured, "give the user a search_path with a schema that exists"),
        "42501" => (ErrorKind::Refused, SCHEMA_FIX),
        "25006" => (ErrorKind::Refused, READ_ONLY_FIX),
        "0A000" if said("recovery") => (ErrorKind::Refused, READ_ONLY_FIX),
        "53100" | "53200" => (ErrorKind::Refused, "free some disk space or memory on the server"),
        "53300" => (ErrorKind::Unreachable, "raise max_connections, or connect through PgBouncer"),
        // The next connection makes the tables again, if all are gone.
        "42P01" | "42883" => {
            (ErrorKind::Unreachable, "if this lasts, run what `turnlock schema postgres` prints")
        }
        "22023" | "42704" => {
            (ErrorKind::Misconfigured, "check the URL's options; PostgreSQL 12 or later is needed")
        }
        _ => return failure::general(&error),
    };
    with_fix(kind, &error, fix)
}
