//! Bad input, missing rights and TLS: the error names the cause and the fix, and no password.

use anyhow::{Result, ensure};
use turnlock_core::ErrorKind::{self, Misconfigured, Refused};
use turnlock_sql::{MySqlVoter, PostgresVoter, SqliteVoter, schema};
use turnlock_testkit::conformance::expect::fails_naming;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{MySqlServer, PostgresServer};

use crate::database::{Database, builder, fresh_name};
use crate::servers::{MYSQL, PGBOUNCER, POSTGRES};

on_each!([sqlite, postgres, mysql]: newer_tables_are_refused);
on_each!([postgres, mysql]: a_user_without_rights_works_once_the_schema_is_applied);

async fn refused(url: &str, kind: ErrorKind, cause: &str) -> Result<()> {
    let message = fails_naming(kind, cause, builder(url)?.connect().await)?;
    let password = url.split_once('@').and_then(|(user, _)| user.rsplit(':').next());
    ensure!(password.is_none_or(|password| !message.contains(password)), "a password is in: {message}");
    Ok(())
}

async fn works(url: &str) -> Result<()> {
    let locks = builder(url)?.connect().await?;
    locks.lock("x").cooldown(std::time::Duration::from_millis(1)).await?.release().await?;
    let report = builder(url)?.check().await?;
    ensure!(report.voters[0].findings.iter().all(|finding| finding.fix.is_none()), "{report:?}");
    Ok(())
}

#[test]
fn a_bad_url_is_refused_without_being_shown() -> Result<()> {
    for (rest, cause) in [
        ("u:hunter2@h/db?sslmod=require", "sslmod"),
        ("u:hunter2@h/db?sslmode=yes", "bad value"),
        ("u:hunter2@h:99999/db", "port"),
        ("u:1/hunter2@h/db", "percent-encoded"),
        ("u:1?hunter2@h/db", "percent-encoded"),
        ("u:1?hunter2=@h/db", "percent-encoded"),
        ("u:p@ss?hunter2=x@h/db", "percent-encoded"),
        ("h/db?password=ab&hunter2", "percent-encoded"),
        ("h/db&password=hunter2", "begin with ?"),
        ("h/db;password=hunter2", "begin with ?"),
        ("h/db?sslmode=require?password=hunter2", "separated by &"),
        ("h/db?sslmode=require,u:hunter2@other/db", "bad value"),
        ("u:1#hunter2@h/db", "percent-encoded"),
    ] {
        let postgres =
            fails_naming(Misconfigured, cause, PostgresVoter::from_url(&format!("postgres://{rest}")))?;
        let mysql = fails_naming(Misconfigured, cause, MySqlVoter::from_url(&format!("mysql://{rest}")))?;
        assert!(!(postgres + &mysql).contains("hunter2"), "{mysql}");
    }
    fails_naming(Misconfigured, "scheme", PostgresVoter::from_url("mysql://h/db"))?;
    for (url, cause) in [
        ("sqlite://", "path"),
        ("sqlite::memory:", "memory://"),
        ("sqlite://a.db?mode=ro", "mode"),
        ("sqlite://a.db&lease=30s", "begin with ?"),
        ("sqlite://a.db lease=30s", "begin with ?"),
    ] {
        fails_naming(Misconfigured, cause, SqliteVoter::from_url(url))?;
    }
    Ok(())
}

#[test]
fn a_url_is_read_as_people_type_it() -> Result<()> {
    let postgres =
        PostgresVoter::from_url(" PostgreSQL://u:hunter2@h:5/db?password=hunter2&sslmode=require\r\n")?;
    assert_eq!(format!("{postgres:?}"), r#"PostgresVoter("postgres://h:5/db")"#);
    assert_eq!(
        format!("{:?}", MySqlVoter::from_url("MariaDB://u:hunter2@h/db\n")?),
        r#"MySqlVoter("mysql://h:3306/db")"#
    );
    assert_eq!(
        format!("{:?}", SqliteVoter::from_url(" SQLite:///a%20b.db?mode=rwc\n")?),
        r#"SqliteVoter("/a b.db")"#
    );
    Ok(())
}

#[tokio::test]
async fn a_path_that_cannot_hold_locks_is_refused() -> Result<()> {
    let folder = ScratchDir::new()?;
    let (url, notes) =
        (format!("sqlite://{}", folder.path().display()), "These are somebody's notes.\n".repeat(50));
    std::fs::write(folder.path().join("notes.txt"), &notes)?;
    refused(&format!("{url}/notes.txt"), Misconfigured, "not a database").await?;
    for missing in ["no/such.db", "", "new.db?mode=rw"] {
        refused(&format!("{url}/{missing}"), Misconfigured, "path").await?;
    }
    assert_eq!(std::fs::read_dir(folder.path())?.count(), 1);
    assert_eq!(std::fs::read_to_string(folder.path().join("notes.txt"))?, notes);
    Ok(())
}

#[tokio::test]
async fn a_wrong_password_or_database_is_named() -> Result<()> {
    let servers = [
        (POSTGRES.url(), POSTGRES.password()),
        (PGBOUNCER.url(), POSTGRES.password()),
        (MYSQL.url(), MYSQL.password()),
    ];
    for (url, password) in servers {
        refused(&url.replace(password, "hunter2"), Refused, "password").await?;
        // MySQL does not tell an ordinary user which databases exist.
        let kind = if url.starts_with("mysql") { Refused } else { Misconfigured };
        refused(&format!("{url}_missing"), kind, "turnlock_missing").await?;
    }
    refused(MYSQL.url().trim_end_matches("turnlock"), Misconfigured, "name a database").await
}

async fn newer_tables_are_refused(database: Database) -> Result<()> {
    database.set_up().await?;
    database.sql("UPDATE turnlock_schema SET version = version + 1")?;
    refused(&database.url(), Misconfigured, "upgrade").await
}

async fn a_user_without_rights_works_once_the_schema_is_applied(database: Database) -> Result<()> {
    let (name, url) = (fresh_name(), database.url());
    let (user, typed) = (format!("{name}\"`; --"), format!("{name}%22%60%3B%20--"));
    let (create, script, tables) = match &database {
        Database::MySql(database) => (
            format!("CREATE USER '{user}' IDENTIFIED BY 'hunter2'; GRANT SELECT ON {database}.* TO '{user}'"),
            schema::mysql(Some(&user)),
            "SHOW TABLES",
        ),
        _ => (
            format!(
                "REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE USER \"{name}\"\"`; --\" PASSWORD 'hunter2'"
            ),
            schema::postgres(Some(&user)),
            "SELECT relname FROM pg_class WHERE relname LIKE 'turnlock%'",
        ),
    };
    database.sql(&create)?;
    let (scheme, server) =
        (url.split(':').next().unwrap_or_default(), url.rsplit('@').next().unwrap_or_default());
    let url = format!("{scheme}://{typed}:hunter2@{server}");
    refused(&url, Refused, "--user USER` prints").await?;
    assert_eq!(database.sql(tables)?, "");
    for _ in 0..2 {
        database.sql(&script)?;
    }
    works(&url).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn postgres_takes_scram_and_tls_and_a_standby_is_refused() -> Result<()> {
    let server = PostgresServer::with_config(&[("ssl", "on")])?;
    server.sql(&format!("CREATE USER scram PASSWORD '{}' IN ROLE turnlock", server.password()))?;
    let verified = format!("{}?sslmode=verify-full", server.url().replace("//turnlock", "//scram"));
    refused(&verified, Misconfigured, "certificate").await?;
    works(&format!("{verified}&sslrootcert={}", server.authority().display())).await?;
    refused(&format!("{}?sslmode=require", POSTGRES.url()), Misconfigured, "TLS").await?;
    refused(&server.standby()?.url(), Refused, "read-only").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn mysql_takes_tls_and_a_read_only_server_is_refused() -> Result<()> {
    let server = MySqlServer::with_config(&[("require-secure-transport", "ON")])?;
    let verified = format!("{}?ssl-mode=verify_identity", server.url());
    refused(&verified, Misconfigured, "certificate").await?;
    let url = format!("{verified}&ssl-ca={}", server.authority().display());
    works(&url).await?;

    let locks = builder(&url)?.connect().await?;
    server.sql("SET GLOBAL read_only = ON")?;
    fails_naming(Refused, "read-only", locks.lock("x").await)?;
    refused(&url, Refused, "read-only").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn users_with_a_schema_each_do_not_get_separate_locks_or_fences() -> Result<()> {
    let (database, user) = (Database::postgres()?, fresh_name());
    database.sql(&format!(
        "CREATE USER {user} PASSWORD 'hunter2'; CREATE SCHEMA AUTHORIZATION {user}; CREATE SCHEMA AUTHORIZATION turnlock"
    ))?;
    database.set_up().await?;
    let url =
        database.url().replace(&format!("turnlock:{}", POSTGRES.password()), &format!("{user}:hunter2"));
    let fences = turnlock_sql::create_fences(&sqlx::PgPool::connect(&url).await?).await;
    assert!(fences.is_err_and(|error| error.to_string().contains("search_path")));
    refused(&url, Misconfigured, "search_path").await
}
