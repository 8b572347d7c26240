//! The ways to reach a server: TLS, users, databases and sockets.

use anyhow::{Context, Result};
use turnlock::ErrorKind::{Refused, Unreachable};
use turnlock::Severity;
use turnlock_testkit::conformance::Load;
use turnlock_testkit::conformance::expect::{fails_naming, queued, spawn};
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{Certificates, RedisCluster, RedisServer, SentinelGroup};

use super::{GRACE, servers, two_clients};

/// Every call works, and `doctor` has no complaint about rights or wake-ups.
async fn works(url: &str) -> Result<()> {
    let url = format!("{url}{}grace={GRACE:?}", if url.contains('?') { '&' } else { '?' });
    let clients = two_clients(&url).await?;
    let guard = clients[0].lock("x").await?;
    let waiter = spawn(clients[1].lock("x"));
    queued(&clients[0], "x", 1).await?;
    assert_eq!(clients[1].list("").await?.len(), 1);
    clients[1].revoke("x").await?;
    guard.lost().await;
    drop(guard);
    waiter.await??.release().await?;
    let load = Load::exclusive(&clients, 1);
    load.progress(5).await?;
    load.finish().await?;

    let report = turnlock::builder(&url)?.check().await?;
    let mut findings = report.voters.iter().flat_map(|voter| &voter.findings);
    let pushed = findings.any(|it| it.check == "wake-ups" && it.severity == Severity::Ok);
    assert!(report.works() && pushed, "{report:?}");
    Ok(())
}

/// Makes the user `locks` with the rights that the manual gives in these rows of its table.
fn add_user(server: &RedisServer, rows: &[&str]) -> Result<()> {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/redis.md"))?;
    let mut command = vec!["ACL", "SETUSER", "locks", "on", ">secret", "resetchannels"];
    let manual = manual.replace(r"\|", "|");
    for row in rows {
        let (_, rest) = manual.split_once(&format!("| {row} | `")).context("no such row")?;
        command.extend(rest.split('`').next().unwrap_or_default().split(' '));
    }
    server.command(&command)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_smallest_acl_works() -> Result<()> {
    let server = RedisServer::start()?;
    add_user(&server, &["always"])?;
    works(&format!("redis://locks:secret@{}", server.address())).await?;
    add_user(&server, &["always", "a database number"])?;
    works(&format!("redis://locks:secret@{}/3", server.address())).await?;
    add_user(&server, &["always", "`plain_key`"])?;
    works(&format!("redis://locks:secret@{}?plain_key=true&namespace=plain", server.address())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_acl_for_a_cluster_works_during_a_migration() -> Result<()> {
    let cluster = RedisCluster::start(2, 0)?;
    cluster.nodes.iter().try_for_each(|node| add_user(node, &["always", "a Cluster"]))?;
    let url = cluster.url().replace("://", "://locks:secret@");
    works(&url).await?;
    cluster.used_slots(0)?.into_iter().try_for_each(|slot| cluster.migrate(slot, 0, 1, 0..2))?;
    let locks = turnlock::connect(&format!("{url}?grace={GRACE:?}")).await?;
    Ok(locks.lock_all((0..100).map(|number| number.to_string())).await?.release().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_acl_for_sentinels_works() -> Result<()> {
    let group = SentinelGroup::start()?;
    add_user(&group.servers[0], &["always"])?;
    group.sentinels.iter().try_for_each(|sentinel| add_user(sentinel, &["at the sentinels"]))?;
    let url = group.url().replace("://", "://locks:secret@") + "?sentinel_user=locks&sentinel_password=";
    works(&format!("{url}secret")).await?;
    let message =
        fails_naming(Refused, "sentinel_password", turnlock::connect(&format!("{url}hunter2")).await)?;
    assert!(!message.contains("hunter2"), "{message}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn databases_keep_locks_apart() -> Result<()> {
    let server = RedisServer::start()?;
    let url = |db| format!("{}/{db}?grace={GRACE:?}", server.url());
    let (one, two) = tokio::try_join!(turnlock::connect(url(1)), turnlock::connect(url(2)))?;
    let _guard = one.lock("x").await?;
    assert!(two.try_lock("x").await?.is_some());
    assert!(turnlock::connect(url(1)).await?.try_lock("x").await?.is_none());
    fails_naming(turnlock::ErrorKind::Misconfigured, "database", turnlock::connect(url(99)).await).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_unix_socket_works() -> Result<()> {
    let dir = ScratchDir::new()?;
    let socket = dir.path().join("redis.sock").display().to_string();
    let _server = RedisServer::with_config(&[("unixsocket", &socket), ("requirepass", "p@ss")])?;
    works(&format!("redis+unix://{socket}?pass=p%40ss&db=2")).await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_redlock_server_may_have_its_own_credentials() -> Result<()> {
    let [a, b, c] = servers()?;
    add_user(&a, &["always"])?;
    b.command(&["CONFIG", "SET", "requirepass", "b,b"])?;
    c.command(&["CONFIG", "SET", "requirepass", "c"])?;
    let url = format!("redlock://locks:secret@{},:b%2Cb@{},:c@{}", a.address(), b.address(), c.address());
    works(&url).await?;
    let report = turnlock::builder(format!("{url}?grace={GRACE:?}"))?.check().await?;
    assert!(report.findings.iter().all(|finding| finding.severity == Severity::Ok), "{report:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_works_with_a_private_authority_and_a_client_certificate() -> Result<()> {
    let tls = Certificates::new()?;
    let server = RedisServer::with_tls(Some(&tls), &[])?;
    // As an editor on Windows saves it.
    let saved = format!("\u{feff}{}", std::fs::read_to_string(tls.path("ca.pem"))?.replace('\n', "\r\n"));
    std::fs::write(tls.path("saved.pem"), saved)?;
    works(&format!("rediss://{}?{}", server.public_address(), tls.options().replace("ca.pem", "saved.pem")))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_certificate_is_named() -> Result<()> {
    let (tls, other) = (Certificates::new()?, Certificates::new()?);
    let server = RedisServer::with_tls(Some(&tls), &[])?;
    let (at, options) = (server.public_address(), tls.options());
    let stranger = options.replace(&tls.path("ca.pem"), &other.path("ca.pem"));
    let other_name = format!("rediss://localhost:{}?{options}", at.port());
    for url in [format!("rediss://{at}?{stranger}"), other_name] {
        fails_naming(Refused, "ca_file=", turnlock::connect(&url).await)?;
    }
    // The server's alert and its hanging up race each other.
    let (anonymous, plain) = tokio::join!(
        turnlock::connect(format!("rediss://{at}?ca_file={}", tls.path("ca.pem"))),
        turnlock::connect(format!("redis://{at}")),
    );
    assert!(format!("{anonymous:?}").contains("cert_file="), "{anonymous:?}");
    fails_naming(Unreachable, "rediss://", plain).map(drop)
}
