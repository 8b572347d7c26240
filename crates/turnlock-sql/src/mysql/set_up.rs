//! Connecting, vetting the server, and making the tables.

use std::collections::BTreeMap;

use sqlx::mysql::{MySqlConnectOptions, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, Row};
use turnlock_core::{Error, ErrorKind};

use super::errors::{NO_SUCH_TABLE, READ_ONLY_FIX, SYNTAX, TABLE_DENIED, TABLE_EXISTS, explain, number};
use super::text::blob;
use crate::failure::misconfigured;
use crate::schema;

/// No variable holds the start time, but `Uptime` is the statement's time less that. So with the
/// session's time pinned, `Uptime` is the same for a whole run of the server.
const LOOK_AROUND: &str = "
    SET timestamp = 2147483647; SHOW GLOBAL STATUS LIKE 'Uptime'; SET timestamp = DEFAULT;
    SHOW GLOBAL VARIABLES WHERE Variable_name IN ('hostname', 'port', 'server_id', 'server_uuid', 'read_only',
        'innodb_read_only', 'wsrep_on', 'group_replication_group_name', 'group_replication_single_primary_mode')";

/// `READ COMMITTED` takes no gap locks, so writers of different names do not wait for each other.
const SETTINGS: &str = "
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', innodb_lock_wait_timeout = 5";

/// Returns a connection, and what tells this run of this server from any other.
pub(super) async fn connect(options: &MySqlConnectOptions) -> Result<(MySqlConnection, String), Error> {
    let mut connection = options.connect().await.map_err(explain)?;
    let run = vet(&variables(&mut connection, LOOK_AROUND).await?)?;
    let settings = format!("{SETTINGS}, @turnlock_run = {}", blob(&run));
    connection.execute(AssertSqlSafe(settings)).await.map_err(explain)?;
    Ok((connection, run))
}

/// The rows of `SHOW` statements.
pub(super) async fn variables(
    connection: &mut MySqlConnection,
    sql: &'static str,
) -> Result<BTreeMap<String, String>, Error> {
    let pair = |row: &MySqlRow| {
        Ok((row.try_get_unchecked(0)?, row.try_get_unchecked::<Option<_>, _>(1)?.unwrap_or_default()))
    };
    connection.fetch_all(sql).await.and_then(|rows| rows.iter().map(pair).collect()).map_err(explain)
}

fn vet(variables: &BTreeMap<String, String>) -> Result<String, Error> {
    let get = |name: &str| variables.get(name).map_or("", String::as_str);
    let is_on = |name| !["", "OFF", "0"].contains(&get(name));
    let is_group = is_on("group_replication_group_name") && !is_on("group_replication_single_primary_mode");
    if is_on("wsrep_on") || is_group {
        let fix = "use a server with one primary, or another kind of store";
        return Err(misconfigured(format!("a multi-primary cluster can give a lock out twice; {fix}")));
    }
    if is_on("read_only") || is_on("innodb_read_only") {
        return Err(Error::new(ErrorKind::Refused, format!("the server is read-only; {READ_ONLY_FIX}")));
    }
    if get("Uptime").is_empty() {
        return Err(misconfigured(
            "the server hides its Uptime, which shows restarts; connect to it directly",
        ));
    }
    Ok(["hostname", "port", "server_id", "server_uuid", "Uptime"].map(get).join(" "))
}

/// DDL is not transactional here. So each step can be repeated, and the version is written last.
pub(super) async fn ensure_tables(connection: &mut MySqlConnection) -> Result<(), Error> {
    let version = connection.fetch_one(schema::READ_VERSION).await.and_then(|row| row.try_get_unchecked(0));
    match version {
        Ok(Some(version)) => return schema::accept(version),
        Err(error) if number(&error) != Some(NO_SUCH_TABLE) => return Err(explain(error)),
        _ => {}
    }
    connection
        .execute(concat!(include_str!("schema.sql"), include_str!("fences.sql")))
        .await
        .map_err(explain)?;
    match connection.execute(concat!("CREATE ", include_str!("view.sql"))).await {
        // It has no `JSON_TABLE`.
        Err(error) if number(&error) == Some(SYNTAX) => {
            Err(misconfigured("the server is too old; Turnlock needs MySQL 8 or MariaDB 10.6, or later"))
        }
        // Locks work without the view, and `turnlock doctor` points out that it is missing.
        Err(error) if !matches!(number(&error), Some(TABLE_EXISTS | TABLE_DENIED)) => Err(explain(error)),
        _ => connection.execute(include_str!("version.sql")).await.map(drop).map_err(explain),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(extra: &[(&str, &str)]) -> Result<(), ErrorKind> {
        let pairs = [("Uptime", "5"), ("read_only", "OFF")].iter().chain(extra);
        vet(&pairs.map(|&(name, value)| (name.into(), value.into())).collect())
            .map(drop)
            .map_err(|error| error.kind())
    }

    #[test]
    fn only_one_primary_will_do() {
        let (group, single) =
            (("group_replication_group_name", "g"), "group_replication_single_primary_mode");
        assert_eq!(verdict(&[("wsrep_on", "OFF")]), Ok(()));
        assert_eq!(verdict(&[("wsrep_on", "ON")]), Err(ErrorKind::Misconfigured));
        assert_eq!(verdict(&[group, (single, "ON")]), Ok(()));
        assert_eq!(verdict(&[group, (single, "OFF")]), Err(ErrorKind::Misconfigured));
    }
}
