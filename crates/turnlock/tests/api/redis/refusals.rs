//! Servers that answer, but say no. That is never "busy", and never shows a password.

use std::time::Duration;

use anyhow::Result;
use turnlock::ErrorKind::{Misconfigured, Refused, Unreachable};
use turnlock::Severity;
use turnlock_testkit::conformance::Load;
use turnlock_testkit::conformance::expect::{WAKE_UP, eventually, fails_naming, queued, spawn, within};
use turnlock_testkit::servers::{Port, RedisServer};
use turnlock_testkit::wait;

use super::{GRACE, redlock_url, servers, two_clients, url};

const PASSWORD: &str = "hunter2";

type Change = fn(&RedisServer) -> Result<()>;

/// Once broken, the server is reported as refusing for `cause`. Once mended, it works again.
async fn is_reported(cause: &str, break_it: Change, mend_it: Change) -> Result<()> {
    let server = RedisServer::start()?;
    let locks = turnlock::connect(&url(&server)).await?;
    break_it(&server)?;
    fails_naming(Refused, cause, locks.try_lock("x").await)?;
    fails_naming(Refused, cause, within(WAKE_UP, "refusing", locks.lock("x")).await?)?;
    mend_it(&server)?;
    // An old refusal must not fail a new request.
    assert!(locks.lock("x").timeout(GRACE * 5).await?.is_held());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn out_of_memory() -> Result<()> {
    is_reported(
        "memory",
        |server| server.command(&["CONFIG", "SET", "maxmemory", "1"]),
        |server| server.command(&["CONFIG", "SET", "maxmemory", "0"]),
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_save() -> Result<()> {
    let fail_to_save: Change = |server| {
        // No file can be renamed over a folder, not even by root.
        std::fs::create_dir(server.dir().join("dump.rdb"))?;
        server.command(&["CONFIG", "SET", "save", "3600 1"])?;
        server.command(&["BGSAVE"])?;
        wait::until("the save has failed", || Ok(server.info("rdb_last_bgsave_status")? == "err"))
    };
    is_reported("disk", fail_to_save, |server| server.command(&["CONFIG", "SET", "save", ""])).await
}

#[tokio::test(flavor = "multi_thread")]
async fn too_few_replicas() -> Result<()> {
    is_reported(
        "replicas",
        |server| server.command(&["CONFIG", "SET", "min-replicas-to-write", "1"]),
        |server| server.command(&["CONFIG", "SET", "min-replicas-to-write", "0"]),
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_only_replica() -> Result<()> {
    let [primary, replica] = servers()?;
    replica.replicate(primary.address())?;
    fails_naming(Misconfigured, "replica", turnlock::connect(&url(&replica)).await).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writable_replica_is_no_voter_either() -> Result<()> {
    // Its clients would hold locks that the primary's clients never hear of.
    let (primary, replica) =
        (RedisServer::start()?, RedisServer::with_config(&[("replica-read-only", "no")])?);
    replica.replicate(primary.address())?;
    fails_naming(Misconfigured, "replica", turnlock::connect(&url(&replica)).await).map(drop)
}

/// The URL of a new user, who may do all but what `denied` takes away.
fn url_of_user(server: &RedisServer, denied: &str) -> Result<String> {
    server.command(&["ACL", "SETUSER", "app", "on", &format!(">{PASSWORD}"), "~*", "&*", "+@all", denied])?;
    Ok(format!("redis://app:{PASSWORD}@{}?grace={GRACE:?}", server.address()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_permission_is_named() -> Result<()> {
    let server = RedisServer::start()?;
    for (denied, cause) in [("-@scripting", "eval"), ("-info", "info"), ("resetkeys", "key")] {
        let url = url_of_user(&server, denied)?;
        let message = fails_naming(Refused, cause, turnlock::connect(&url).await)?;
        assert!(!message.contains(PASSWORD), "{message}");
        assert!(!turnlock::builder(&url)?.check().await?.works(), "the check misses {denied}");
    }
    Ok(())
}

async fn polling_takes_over(denied: &str) -> Result<()> {
    let server = RedisServer::start()?;
    let url = url_of_user(&server, denied)?;
    let [holder, locks] = two_clients(&url).await?;
    let guard = holder.lock("x").await?;
    let waiter = spawn(locks.lock("x"));
    queued(&holder, "x", 1).await?;
    guard.release().await?;
    assert!(within(WAKE_UP, "entering by polling", waiter).await???.is_held());
    let load = Load::exclusive(&[holder, locks], 2);
    load.progress(2).await?;
    load.finish().await?;

    let report = turnlock::builder(&url)?.check().await?;
    let warns = report.voters[0].findings.iter().any(|finding| finding.severity == Severity::Warning);
    assert!(report.works() && warns, "{report:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn polling_takes_over_without_channels() -> Result<()> {
    polling_takes_over("resetchannels").await
}

#[tokio::test(flavor = "multi_thread")]
async fn polling_takes_over_without_the_pubsub_commands() -> Result<()> {
    polling_takes_over("-@pubsub").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_or_missing_password_is_named_and_never_shown() -> Result<()> {
    let server = RedisServer::with_config(&[("requirepass", "p@ss/w:rd, ü")])?;
    for credentials in ["", ":hunter2@", "app:hunter2@"] {
        let url = format!("redis://{credentials}{}", server.address());
        let outcome = within(Duration::ZERO, "refusing", turnlock::connect(&url)).await?;
        let builder = turnlock::builder(&url)?;
        let shown = format!("{outcome:?} {builder:?} {:?}", turnlock::builder(&url)?.check().await);
        assert!(!shown.contains(PASSWORD), "{shown}");
        fails_naming(Refused, "password", outcome)?;
    }

    let url = format!("redis://:p%40ss%2Fw%3Ard%2C%20%C3%BC@{}?grace={GRACE:?}", server.address());
    let locks = turnlock::connect(&url).await?;
    let shown = format!("{locks:?} {:?}", locks.lock("x").await?);
    assert!(!shown.contains("p@ss") && !shown.contains("p%40ss"), "{shown}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_down_is_named_without_its_password() -> Result<()> {
    let port = Port::reserve()?;
    let outcome = turnlock::connect(&format!("redis://app:{PASSWORD}@{}", port.address())).await;
    let message = fails_naming(Unreachable, &port.address().to_string(), outcome)?;
    assert!(message.to_lowercase().contains("refused") && !message.contains(PASSWORD), "{message}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusing_minority_is_outvoted_and_a_majority_is_not() -> Result<()> {
    let servers = servers::<3>()?;
    let locks = turnlock::connect(&redlock_url(&servers)).await?;
    servers[0].command(&["CONFIG", "SET", "maxmemory", "1"])?;
    locks.lock("x").await?.release().await?;
    servers[1].command(&["CONFIG", "SET", "maxmemory", "1"])?;
    fails_naming(Refused, "memory", locks.try_lock("x").await)?;
    servers[0].command(&["CONFIG", "SET", "maxmemory", "0"])?;
    eventually("it works again", async || Ok(matches!(locks.try_lock("x").await, Ok(Some(_))))).await
}
