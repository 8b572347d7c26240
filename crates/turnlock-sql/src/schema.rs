//! The tables, for sites where the application may not create them.

use turnlock_core::Error;

use crate::failure::misconfigured;

/// The version of the tables, and of the JSON in them.
const VERSION: i64 = 1;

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

/// A script that makes turnlock's tables in PostgreSQL, and lets `role` use them.
///
/// With no role, the grants are comments to fill in. Running it again changes nothing.
#[cfg(feature = "postgres")]
pub fn postgres(role: Option<&str>) -> String {
    let tables = concat!(include_str!("postgres/schema.sql"), "\n", include_str!("postgres/fences.sql"));
    let grants = grants(role.map(|role| quote(role, '"')), &["turnlock_queues", "turnlock_cooldowns"]);
    format!("-- Turnlock's tables, version {VERSION}.\nBEGIN;\n\n{tables}\n{grants}\nCOMMIT;\n")
}

/// A script that makes turnlock's tables in MySQL or MariaDB, and lets `account`, which is `USER` or
/// `USER@HOST`, use them.
///
/// With no account, the grants are comments to fill in. Running it again changes nothing.
#[cfg(feature = "mysql")]
pub fn mysql(account: Option<&str>) -> String {
    let tables = concat!(
        include_str!("mysql/schema.sql"),
        include_str!("mysql/fences.sql"),
        "\nCREATE OR REPLACE ",
        include_str!("mysql/view.sql"),
        include_str!("mysql/version.sql"),
    );
    let account = account.map(|account| {
        let (user, host) = account.rsplit_once('@').unwrap_or((account, "%"));
        // MySQL itself shows an account as 'user'@'host'.
        [user, host].map(|part| quote(part.trim_matches('\''), '`')).join("@")
    });
    format!("-- Turnlock's tables, version {VERSION}.\n\n{tables}\n{}", grants(account, &["turnlock_queues"]))
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn quote(name: &str, mark: char) -> String {
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn grants(user: Option<String>, swept: &[&str]) -> String {
    let mut rights = vec![("SELECT", "turnlock_schema"), ("SELECT", "turnlock_locks")];
    rights.extend(["turnlock_markers", "turnlock_fences"].map(|table| ("SELECT, INSERT, UPDATE", table)));
    rights.extend(swept.iter().map(|table| ("SELECT, INSERT, UPDATE, DELETE", *table)));
    let (comment, user) = user.as_deref().map_or(("-- ", "your_user"), |user| ("", user));
    rights.iter().map(|(rights, table)| format!("{comment}GRANT {rights} ON {table} TO {user};\n")).collect()
}
