//! `plain_key=true`, beside the classic clients that a fleet moves over from.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rslock::LockManager;
use tokio::time::sleep;
use turnlock::Locks;
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::expect::{WAKE_UP, eventually, fails_naming, spawn, stays_held, within};
use turnlock_testkit::process::Process;
use turnlock_testkit::servers::RedisServer;

use super::{GRACE, redlock_url, servers};

const TTL: Duration = Duration::from_secs(60);

async fn clients(servers: &[RedisServer]) -> Result<(Locks, LockManager)> {
    let mut classic = LockManager::new(Vec::from_iter(servers.iter().map(RedisServer::url)));
    classic.set_retry(1, Duration::from_millis(1));
    Ok((turnlock::connect(redlock_url(servers) + "&plain_key=true").await?, classic))
}

async fn each_keeps_the_other_out(servers: &[RedisServer]) -> Result<()> {
    let (locks, classic) = clients(servers).await?;
    let theirs = within(GRACE, "rslock", classic.acquire_no_guard("x", TTL)).await??;
    assert!(locks.try_lock("x").await?.is_none());
    let waiter = spawn(locks.lock("x"));
    sleep(GRACE * 3 / 2).await;
    assert!(!waiter.is_finished());
    classic.unlock(&theirs).await;
    let guard = within(WAKE_UP, "entering after a classic client", waiter).await???;

    // Past the first lease, so the key has been renewed.
    stays_held(&guard, &locks, GRACE * 3 / 2).await?;
    assert!(classic.lock("x", TTL).await.is_err());
    guard.release().await?;
    within(
        Duration::ZERO,
        "freeing the key",
        eventually("it is free", async || Ok(classic.lock("x", TTL).await.is_ok())),
    )
    .await?
}

#[tokio::test(flavor = "multi_thread")]
async fn rslock_and_turnlock_keep_each_other_out_of_one_server() -> Result<()> {
    each_keeps_the_other_out(&servers::<1>()?).await
}

#[tokio::test(flavor = "multi_thread")]
async fn rslock_and_turnlock_keep_each_other_out_of_five_servers() -> Result<()> {
    each_keeps_the_other_out(&servers::<5>()?).await
}

#[tokio::test(flavor = "multi_thread")]
async fn contending_with_rslock_never_makes_two_holders() -> Result<()> {
    let servers = servers::<5>()?;
    let ((locks, classic), occupied) = (clients(&servers).await?, AtomicBool::new(false));
    let inside = async || {
        ensure!(!occupied.swap(true, SeqCst), "two holders");
        sleep(Duration::from_millis(2)).await;
        occupied.store(false, SeqCst);
        Ok(())
    };
    let ours = async || {
        for _ in 0..50 {
            locks.lock("x").run(async |_| inside().await).await??;
            sleep(Duration::from_millis(5)).await;
        }
        anyhow::Ok(())
    };
    let theirs = async || {
        for _ in 0..50 {
            let lock = classic.acquire_no_guard("x", TTL).await?;
            inside().await?;
            classic.unlock(&lock).await;
            sleep(Duration::from_millis(5)).await;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(ours(), ours(), theirs(), theirs()).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_off_holder_has_lost_its_lock_before_a_classic_client_enters() -> Result<()> {
    let servers = servers::<1>()?;
    let (proxy, (_, classic)) = (Proxy::start(servers[0].address())?, clients(&servers).await?);
    let locks =
        turnlock::connect(format!("redis://{}?grace={GRACE:?}&plain_key=true", proxy.address())).await?;
    let guard = locks.lock("x").await?;
    proxy.drop_everything();
    within(GRACE, "the key's expiry", classic.acquire_no_guard("x", TTL)).await??;
    assert!(!guard.is_held());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_the_acl_denies_costs_no_other_lock() -> Result<()> {
    let [server] = servers()?;
    server.command(&["ACL", "SETUSER", "default", "resetkeys", "~turnlock:*", "~jobs/*"])?;
    let [locks, rival] = super::two_clients(&(super::url(&server) + "&plain_key=true")).await?;
    let guard = locks.lock("jobs/a").await?;
    fails_naming(turnlock::ErrorKind::Refused, "permission", locks.lock("other").await)?;
    stays_held(&guard, &rival, GRACE * 2).await
}

/// Tries the lock at each line of input, or else releases it, and prints whether it has it.
const PYTHON: &str = "
import redis, sys
lock = redis.Redis.from_url(sys.argv[1]).lock('x', timeout=60)
for line in sys.stdin:
    lock.release() if lock.owned() else lock.acquire(blocking=False)
    print(lock.owned(), flush=True)
";

#[tokio::test(flavor = "multi_thread")]
async fn redis_py_and_turnlock_keep_each_other_out() -> Result<()> {
    let servers = servers::<1>()?;
    let (locks, _) = clients(&servers).await?;
    // The system's own interpreter is the one that has the package python3-redis.
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", PYTHON, &servers[0].url()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = Process::spawn(&mut python)?;
    let (mut orders, output) = python.take_stdin().zip(python.take_stdout()).context("no pipes")?;
    let mut answers = BufReader::new(output).lines();
    let mut toggle = || -> Result<bool> {
        writeln!(orders)?;
        Ok(answers.next().context("Python has ended; `cargo xtask test --install` installs redis-py")??
            == "True")
    };

    assert!(toggle()?);
    assert!(locks.try_lock("x").await?.is_none());
    assert!(!toggle()?);
    let guard = locks.lock("x").timeout(GRACE).await?;
    assert!(!toggle()?);
    guard.release().await?;
    assert!(toggle()?);
    Ok(())
}
