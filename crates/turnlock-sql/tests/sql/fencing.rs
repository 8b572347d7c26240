//! `fence`, in the application's own transactions.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use sqlx::{Executor, MySql, Pool, Postgres, Sqlite};
use turnlock_core::Token;
use turnlock_sql::{FenceError, Fenced, create_fences, fence};
use turnlock_testkit::process::Process;

use crate::database::{Database, builder};

on_each!([sqlite, postgres, mysql]: only_tokens_that_do_not_fall_pass a_stopped_holder_cannot_write_late);

/// Calls a generic function with a pool for `url`.
macro_rules! with_pool {
    ($url:expr, $function:ident($($argument:expr),*)) => {
        match $url.split(':').next() {
            Some("sqlite") => $function(Pool::<Sqlite>::connect(&format!("{}?mode=rwc", $url)).await?, $($argument),*).await,
            Some("postgres") => $function(Pool::<Postgres>::connect($url).await?, $($argument),*).await,
            _ => $function(Pool::<MySql>::connect($url).await?, $($argument),*).await,
        }
    };
}

async fn only_tokens_that_do_not_fall_pass(database: Database) -> Result<()> {
    async fn test<DB: Fenced>(pool: Pool<DB>) -> Result<()> {
        let attempt = async |name: &str, token, commit| {
            let mut transaction = pool.begin().await?;
            let outcome = fence(&mut transaction, name, Token::new(token)).await;
            if commit && outcome.is_ok() {
                transaction.commit().await?
            } else {
                transaction.rollback().await?
            }
            anyhow::Ok(outcome)
        };
        assert!(matches!(attempt("x", 5, true).await?, Err(FenceError::NoTable)));
        try_join_all((0..5).map(|_| create_fences(&pool))).await?;

        attempt("x", 5, true).await??;
        attempt("x", 5, true).await??;
        attempt("x", 9, false).await??;
        attempt("x", 7, true).await??;
        let stale = attempt("x", 6, true).await?;
        assert!(matches!(stale, Err(FenceError::Stale { highest, .. }) if highest.get() == 7), "{stale:?}");
        for other in ["X", "x ", &"x".repeat(512)] {
            attempt(other, 1, true).await??;
        }
        assert!(matches!(attempt(&"x".repeat(513), 1, true).await?, Err(FenceError::Name)));

        // A lower token that comes while a higher one is under way has to wait for the outcome.
        let mut higher = pool.begin().await?;
        fence(&mut higher, "x", Token::new(20)).await?;
        let commit = async {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            anyhow::Ok(higher.commit().await?)
        };
        let (lower, ()) = tokio::try_join!(attempt("x", 10, true), commit)?;
        match lower {
            Err(FenceError::Stale { .. }) => {}
            // A serializable transaction cannot see a row that is newer than itself.
            Err(FenceError::Database(error)) if error.to_string().contains("could not serialize") => {}
            other => panic!("{other:?}"),
        }
        Ok(())
    }
    with_pool!(&database.url(), test())
}

async fn write<DB: Fenced>(pool: Pool<DB>, token: Token) -> Result<()>
where
    for<'c> &'c mut DB::Connection: Executor<'c>,
{
    let mut transaction = pool.begin().await?;
    fence(&mut transaction, "ledger", token).await?;
    transaction.execute(sqlx::AssertSqlSafe(format!("INSERT INTO ledger VALUES ({token})"))).await?;
    Ok(transaction.commit().await?)
}

const HOLDER: &str = "TURNLOCK_TEST_HOLDER_OF";

/// In a process of its own: takes the lock, and writes when told to, without looking at its guard.
async fn be_the_holder(url: &str) -> Result<()> {
    let guard = builder(url)?.connect().await?.lock("ledger").await?;
    println!("\nholder: holding");
    std::io::stdin().read_line(&mut String::new())?;
    let outcome = with_pool!(url, write(guard.token()));
    println!("holder: {}", outcome.map_or_else(|error| error.to_string(), |()| "wrote".into()));
    Ok(())
}

/// The holder runs the SQLite case, which starts no server, whatever database it is given.
async fn a_stopped_holder_cannot_write_late(database: Database) -> Result<()> {
    if let Ok(url) = std::env::var(HOLDER) {
        return be_the_holder(&url).await;
    }
    let (url, locks) = (database.url(), database.client().await?);
    database.sql("CREATE TABLE ledger (token BIGINT)")?;
    if let Database::Postgres(_) = database {
        database.sql("GRANT ALL ON ledger TO turnlock")?;
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--exact", "fencing::a_stopped_holder_cannot_write_late::sqlite", "--nocapture"]);
    let mut holder = Process::spawn(command.env(HOLDER, &url).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let lines = BufReader::new(holder.take_stdout().context("no pipe")?).lines().map_while(Result::ok);
    let mut says = lines.filter_map(|line| Some(line.strip_prefix("holder: ")?.to_owned()));
    assert_eq!(says.next().as_deref(), Some("holding"));
    holder.pause()?;

    let guard = locks.lock("ledger").await?;
    with_pool!(&url, write(guard.token()))?;
    holder.resume()?;
    writeln!(holder.take_stdin().context("no pipe")?)?;
    let said = says.next().unwrap_or_default();
    assert!(said.contains("stale"), "{said}");
    assert_eq!(database.sql("SELECT token FROM ledger")?, guard.token().to_string());
    Ok(())
}
