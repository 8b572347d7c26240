//! Clients with different voter lists could win disjoint majorities, so they must agree.

use anyhow::Result;
use tokio::time::sleep;
use turnlock::ErrorKind::Misconfigured;
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::expect::{eventually, fails, fails_naming, stays_held};

use super::{GRACE, redlock_url, servers, two_clients, url};

#[tokio::test(flavor = "multi_thread")]
async fn the_order_and_form_of_the_list_do_not_matter() -> Result<()> {
    let [a, b, c] = servers()?;
    let locks = turnlock::connect(&redlock_url([&a, &b, &c])).await?;
    let _guard = locks.lock("x").await?;
    for same in [redlock_url([&c, &a, &b]), format!("{}  {}\n{}\n", b.url(), url(&a), c.url())] {
        assert!(turnlock::connect(&same).await?.try_lock("x").await?.is_none());
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn another_list_or_grace_is_refused_and_harms_no_holder() -> Result<()> {
    let [a, b, c, d, e] = servers()?;
    let [locks, rival] = two_clients(&redlock_url([&a, &b, &c])).await?;
    let guard = locks.lock("x").await?;
    let other_grace = redlock_url([&a, &b, &c]).replace("grace=", "grace=1");
    // The second list has one voter in common with the first, and a majority without it.
    for (other, cause) in [(url(&a), "voters"), (redlock_url([&c, &d, &e]), "voters"), (other_grace, "grace")]
    {
        let outcome = async { turnlock::connect(&other).await?.try_lock("x").await }.await;
        fails_naming(Misconfigured, cause, outcome)?;
    }
    stays_held(&guard, &rival, GRACE * 3 / 2).await
}

#[tokio::test(flavor = "multi_thread")]
async fn one_voter_is_not_counted_twice() -> Result<()> {
    let [a, b] = servers()?;
    let alias = Proxy::start(a.address())?;
    let by_alias = format!("{} redis://{} {}", url(&a), alias.address(), b.url());
    for twice in [redlock_url([&a, &a, &b]), by_alias] {
        let outcome = async { turnlock::connect(&twice).await?.try_lock("x").await }.await;
        fails_naming(Misconfigured, &a.address().to_string(), outcome)?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_set_allows_other_spellings() -> Result<()> {
    let [a, b, c] = servers()?;
    let alias = Proxy::start(a.address())?;
    let direct = redlock_url([&a, &b, &c]) + "&set=main";
    let indirect = direct.replace(&a.address().to_string(), &alias.address().to_string());
    let _guard = turnlock::connect(&direct).await?.lock("x").await?;
    assert!(turnlock::connect(&indirect).await?.try_lock("x").await?.is_none());
    fails(Misconfigured, turnlock::connect(&direct.replace("main", "other")).await).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_is_replaced_after_a_quiet_grace_and_tokens_go_on_rising() -> Result<()> {
    let [a, b, c] = servers()?;
    let old = turnlock::connect(&url(&a)).await?;
    let token = old.lock("x").await?.token();
    let grown = redlock_url([&a, &b, &c]);
    // A client that keeps trying must not keep the old settings alive.
    eventually("the new list is accepted", async || Ok(turnlock::connect(&grown).await.is_ok())).await?;
    assert!(turnlock::connect(&grown).await?.lock("x").await?.token() > token);
    fails(Misconfigured, old.lock("y").await).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_is_not_replaced_while_one_of_the_new_voters_is_down() -> Result<()> {
    let [a, b, mut c] = servers()?;
    turnlock::connect(&url(&a)).await?.close().await;
    c.kill();
    sleep(GRACE * 3 / 2).await;
    let grown = redlock_url([&a, &b, &c]);
    fails_naming(Misconfigured, "voters are up", turnlock::connect(&grown).await)?;
    c.restart_empty()?;
    assert!(turnlock::connect(&grown).await?.try_lock("x").await?.is_some());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_is_no_part_of_a_quorum() -> Result<()> {
    // Each process has its own, so two could each win theirs and one server.
    let [a, b] = servers()?;
    let outcome = turnlock::connect(&format!("memory:// {} {}", url(&a), b.url())).await;
    fails_naming(Misconfigured, "memory", outcome).map(drop)
}
