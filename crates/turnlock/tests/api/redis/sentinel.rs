//! A primary that sentinels watch.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::task::block_in_place;
use turnlock::ErrorKind::{Misconfigured, Unreachable};
use turnlock::voter::Voter;
use turnlock::{RedisVoter, Severity};
use turnlock_testkit::conformance::expect::{
    WAKE_UP, fails_naming, queued, spawn, stays_held, took_over, within,
};
use turnlock_testkit::conformance::{Load, Store};
use turnlock_testkit::servers::{Certificates, RedisServer, SentinelGroup};
use turnlock_testkit::{Proxy, conformance};

use super::{GRACE, finding, two_clients};

conformance!(suite: Shared => locks, processes, servers);

struct Shared(&'static SentinelGroup);

impl Store for Shared {
    fn start() -> Result<Self> {
        static GROUP: LazyLock<Result<SentinelGroup>> = LazyLock::new(SentinelGroup::start);
        GROUP.as_ref().map(Self).map_err(|error| anyhow!("{error:?}"))
    }

    fn voter(address: &str) -> Result<impl Voter> {
        Ok(RedisVoter::from_url(address)?)
    }

    fn addresses(&self) -> Vec<String> {
        vec![self.0.url()]
    }

    /// The client finds its own way to the primary, past any proxy.
    fn tcp_server(_: &str) -> Option<SocketAddr> {
        None
    }
}

fn url(group: &SentinelGroup) -> String {
    format!("{}?grace={GRACE:?}", group.url())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_lost_writes_is_followed_with_rising_tokens() -> Result<()> {
    let mut group = SentinelGroup::start()?;
    let clients = two_clients(&url(&group)).await?;
    let load = Load::exclusive(&clients, 2);
    load.progress(5).await?;
    group.servers[1].fall_behind()?;
    load.progress(5).await?;

    group.hurry()?;
    group.servers[0].kill();
    block_in_place(|| group.await_primary(1))?;
    within(GRACE + WAKE_UP, "following the failover", load.progress(1)).await??;
    load.finish().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_keeps_its_lock_through_a_planned_failover() -> Result<()> {
    let group = SentinelGroup::start()?;
    let [locks, rival] = two_clients(&format!("{}?grace=8s", group.url())).await?;
    let guard = locks.lock("x").await?;
    block_in_place(|| group.fail_over(1))?;
    stays_held(&guard, &rival, Duration::from_secs(10)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_primary_cut_off_from_the_sentinels_does_not_grant_beside_its_successor() -> Result<()> {
    let group = SentinelGroup::start()?;
    let mut clients = Vec::from(two_clients(&url(&group)).await?);
    let mut load = Load::exclusive(&clients, 2);
    load.progress(5).await?;

    group.hurry()?;
    group.servers[1].fall_behind()?;
    group.hide(0, true)?;
    block_in_place(|| group.await_primary(1))?;
    // This one never knew the old primary.
    clients.push(turnlock::connect(&url(&group)).await?);
    load.add(&clients[2], turnlock::Mode::Exclusive);
    load.progress(20).await?;
    assert_eq!(group.servers[0].info("role")?, "master", "it still takes writes");
    load.finish().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_that_hears_no_majority_of_sentinels_loses_its_lock() -> Result<()> {
    let group = SentinelGroup::start()?;
    let [locks, rival] = two_clients(&url(&group)).await?;
    let guard = locks.lock("x").await?;
    let waiter = spawn(rival.lock("x"));
    queued(&locks, "x", 1).await?;

    group.sentinels[0].pause()?;
    stays_held(&guard, &locks, GRACE * 3 / 2).await?;
    // The other two could be failing over, though the primary answers.
    group.sentinels[1].pause()?;
    within(GRACE, "the loss", guard.lost()).await?;
    fails_naming(Unreachable, "sentinels", turnlock::connect(&url(&group)).await)?;
    assert!(!waiter.is_finished());
    group.sentinels[1].resume()?;
    took_over(&waiter.await??, &guard)
}

#[tokio::test(flavor = "multi_thread")]
async fn one_listed_sentinel_leads_to_the_others() -> Result<()> {
    let mut group = SentinelGroup::start()?;
    let one = format!("redis+sentinel://{}/locks?grace={GRACE:?}", group.sentinels[0].address());
    let (locks, rival) = (turnlock::connect(&one).await?, turnlock::connect(&url(&group)).await?);
    let guard = locks.lock("x").await?;
    assert_eq!(finding(&one, "sentinels").await?.severity, Severity::Ok);
    group.sentinels[0].kill();
    stays_held(&guard, &rival, GRACE * 3 / 2).await?;
    assert_eq!(finding(&url(&group), "sentinels").await?.severity, Severity::Warning);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_reaches_the_sentinels_and_the_primary() -> Result<()> {
    let tls = Certificates::new()?;
    let group = SentinelGroup::with_tls(Some(&tls))?;
    let load = Load::exclusive(&two_clients(&format!("{}&{}", url(&group), tls.options())).await?, 1);
    load.progress(5).await?;
    load.finish().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_url_is_told_what_to_write() -> Result<()> {
    let (group, plain) = (SentinelGroup::start()?, RedisServer::start()?);
    let sentinel = group.sentinels[0].address();
    let alias = Proxy::start(sentinel)?;
    for (url, fix) in [
        (format!("redis://{sentinel}"), format!("redis+sentinel://{sentinel}/SERVICE")),
        (group.url().replace("/locks", "/lock"), r#"one of ["locks"]"#.into()),
        (format!("redis+sentinel://{}/locks", plain.address()), plain.url()),
    ] {
        fails_naming(Misconfigured, &fix, turnlock::connect(&url).await)?;
    }
    let twice = finding(&format!("redis+sentinel://{sentinel},{}/locks", alias.address()), "sentinels").await;
    let said = format!("{twice:?}");
    assert!(said.contains("same sentinel; list it once"), "{said}");
    Ok(())
}
