//! The tables, for sites where the application may not create them.

use turnlock_core::Error;

use crate::failure::misconfigured;

/// The version of the tables, and of the JSON in them.
pub const VERSION: i64 = 1;

pub(crate) const READ_VERSION: &str = "SELECT max(version) FROM turnlock_schema";

pub(crate) fn accept(version: i64) -> Result<(), Error> {
    if version == VERSION {
        return Ok(());
    }
    let age = if version > VERSION { "newer" } else { "other" };
    Err(misconfigured(format!(
        "turnlock's tables are of version {version}, {age} than this client's {VERSION}; upgrade turnlock here"
    )))
}
