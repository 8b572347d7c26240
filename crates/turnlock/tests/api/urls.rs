//! URLs as people type and save them. No mistake in one is ignored, or shows its password.

use std::time::Duration;

use anyhow::{Context, Result};
use turnlock::ErrorKind::Misconfigured;
use turnlock_testkit::conformance::expect::fails_naming;

/// Insists that each URL is refused before anything is sent, for the cause beside it.
fn are_refused(cases: &[(&str, &str)]) -> Result<()> {
    for (url, cause) in cases {
        let message =
            fails_naming(Misconfigured, cause, turnlock::builder(url)).context(format!("{url:?}"))?;
        assert!(!message.contains("hunter") && !message.contains('\x1b'), "{url:?}: {message}");
    }
    Ok(())
}

#[tokio::test]
async fn case_and_stray_white_space_do_not_matter() -> Result<()> {
    let _guard = turnlock::connect("memory://?namespace=typed").await?.lock("x").await?;
    for url in ["MEMORY://?namespace=typed", "  Memory://?namespace=typed\r\n", "memory://?namespace=typed&"]
    {
        assert!(turnlock::connect(url).await?.try_lock("x").await?.is_none(), "{url:?}");
    }
    Ok(())
}

#[tokio::test]
async fn durations_have_units_and_the_lease_follows_the_grace() -> Result<()> {
    let leases = [("", 10_000), ("?lease=500ms", 500), ("?lease=2m", 120_000), ("?grace=1s", 1000)];
    for (options, millis) in leases {
        let locks = turnlock::connect(&format!("memory://{options}")).await?;
        assert_eq!(locks.lease(), Duration::from_millis(millis), "{options}");
    }
    Ok(())
}

#[test]
fn a_url_without_a_known_scheme_is_refused() -> Result<()> {
    are_refused(&[
        ("", "URL"),
        (" \n", "URL"),
        ("127.0.0.1:1", "://"),
        ("app:hunter2@127.0.0.1:1", "://"),
        ("reddis://app:hunter2@127.0.0.1:1", "reddis"),
        ("\x1b[2J://127.0.0.1:1", "://"),
    ])
}

#[test]
fn a_bad_option_is_refused() -> Result<()> {
    are_refused(&[
        ("memory://?leese=1s", "option"),
        ("memory://?lease=10", "lease"),
        ("memory://?lease=", "lease"),
        ("memory://?lease", "lease"),
        ("memory://?grace=-1s", "grace"),
        ("memory://?lease=1s&lease=2s", "lease"),
        ("memory://?set=a,redis://:hunter2@127.0.0.1:1", "separated by spaces"),
        ("sqlite:///a.db,redis://:hunter2@127.0.0.1:1", "separated by spaces"),
    ])
}

#[tokio::test]
async fn an_option_out_of_range_is_refused() {
    let long = format!("namespace={}", "n".repeat(65));
    for option in
        ["lease=0s", "lease=3years", "grace=0s", "namespace=", "namespace=a%20b", "namespace={a}", &long]
    {
        let (key, _) = option.split_once('=').unwrap();
        let error = turnlock::connect(&format!("memory://?{option}")).await.expect_err(option);
        assert!(error.to_string().contains(key), "{option}: {error}");
    }
}

#[cfg(feature = "redis")]
#[test]
fn a_bad_redis_url_is_refused() -> Result<()> {
    are_refused(&[
        ("redis://:hunter2@127.0.0.1:1?leese=1s", "leese"),
        ("redis://:hunter2@127.0.0.1:99999", "port"),
        ("redis://:hunter2@127.0.0.1:1/first", "database"),
        ("redis://127.0.0.1:1?password=hunter2", "password"),
        ("redlock://", "host"),
        ("redlock://:hunter2@127.0.0.1:1,127.0.0.1:port,127.0.0.1:3", "port"),
        ("redis://127.0.0.1:1?grace=1s redis://127.0.0.1:2?grace=2s redis://127.0.0.1:3", "grace"),
        // Passwords that should have been percent-encoded.
        ("redis://app:hunter/hunter@127.0.0.1:1", ""),
        ("redis://app:hunter?hunter@127.0.0.1:1", ""),
        ("redis://app:hunter#hunter@127.0.0.1:1", ""),
    ])
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn every_spelling_of_a_redis_url_reaches_the_same_locks() -> Result<()> {
    let server = turnlock_testkit::servers::RedisServer::start()?;
    let at = server.address();
    let _guard = turnlock::connect(&format!("redis://{at}?grace=2s")).await?.lock("x").await?;
    for url in [
        format!("REDIS://{at}/?grace=2s\n"),
        format!("valkey://{at}/0?grace=2000ms"),
        format!("redis://{at}?protocol=resp3&grace=2s&lease=1s"),
        format!("redlock://{at}?grace=2s"),
    ] {
        assert!(turnlock::connect(&url).await?.try_lock("x").await?.is_none(), "{url:?}");
    }
    let other_database = turnlock::connect(&format!("redis://{at}/1?grace=1s")).await?;
    assert!(other_database.try_lock("x").await?.is_some());
    Ok(())
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_sqlite_url_names_a_file() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let url = format!("SQLite://{}/my%20locks.db?lease=1m\n", dir.path().display());
    let _guard = turnlock::connect(&url).await?.lock("x").await?;
    assert!(dir.path().join("my locks.db").exists());
    assert!(turnlock::connect(&url).await?.try_lock("x").await?.is_none());
    Ok(())
}
