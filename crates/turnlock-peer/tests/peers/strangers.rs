//! Bad input at a live voter, on each transport.

use std::io::Write;
use std::net::{TcpStream, UdpSocket};

use anyhow::Result;
use tokio::time::timeout;
use turnlock_core::{ErrorKind, Severity};
use turnlock_peer::Secret;
use turnlock_testkit::conformance::Store;
use turnlock_testkit::conformance::expect::{eventually, fails_naming, stays_held};
use turnlock_testkit::wait::PATIENCE;
use turnlock_transport::{Client, Error, Keys, Listener, Protocol, limits};

use crate::cluster::{Cluster, LEASE, SECRET, builder};

on_each_transport!(
    strangers_are_told_and_counted_and_disturb_no_holder,
    an_oversized_frame_or_another_version_disturbs_no_holder,
    a_voter_of_another_version_is_named,
);

/// A program that has the secret, and puts no limit on its requests.
struct Foreign<const VERSION: u8>;

impl<const VERSION: u8> Protocol for Foreign<VERSION> {
    const VERSION: u8 = VERSION;
    const REQUEST_LIMIT: usize = usize::MAX;
    /// A tag and a name.
    type Request = (u8, String);
    /// What a refusal looks like.
    type Reply = (u8, u8);
    type Push = ();
}

impl<const VERSION: u8> Foreign<VERSION> {
    fn keys() -> Result<Keys<Self>> {
        Ok(Keys::new(Some(&Secret::new(SECRET)?)))
    }
}

/// A well-formed request for a name's status, of `size` bytes with its tag and length.
fn request(size: usize) -> (u8, String) {
    (2, "x".repeat(size - 4))
}

async fn strangers_are_told_and_counted_and_disturb_no_holder<const UDP: bool>() -> Result<()> {
    let cluster = Cluster::<UDP>::start()?;
    let [locks, rival] = [cluster.client().await?, cluster.client().await?];
    let guard = locks.lock("x").await?;

    let secret = Secret::generate();
    // The refusals of the others may end an attempt before voter 0 has seen it.
    for peers in [cluster.peers()?, Cluster::<UDP>::peers_at([cluster.address(0)])?] {
        let outsider = builder(peers.secret(secret.clone()))?.connect().await;
        assert!(!fails_naming(ErrorKind::Refused, "another secret", outsider)?.contains(secret.expose()));
    }
    let other_cluster = builder(Cluster::<UDP>::peers_at([cluster.address(0)])?)?.connect().await;
    fails_naming(ErrorKind::Misconfigured, "voter", other_cluster)?;
    let garbage = b"GET / HTTP/1.1\r\n\r\n";
    if UDP {
        UdpSocket::bind("127.0.0.1:0")?.send_to(garbage, cluster.address(0))?;
    } else {
        TcpStream::connect(cluster.address(0))?.write_all(garbage)?;
    }

    stays_held(&guard, &rival, LEASE).await?;
    let stats = cluster.stats(0)?;
    assert!(
        stats.traffic.wrong_secret > 0 && stats.mismatches > 0 && stats.traffic.malformed == 1,
        "{stats:?}"
    );
    let report = builder(cluster.peers()?)?.check().await?;
    let warning = report.voters[0].findings.iter().find(|finding| finding.severity == Severity::Warning);
    assert!(report.works() && warning.is_some_and(|it| it.detail.contains("1 malformed")), "{report:?}");
    Ok(())
}

async fn an_oversized_frame_or_another_version_disturbs_no_holder<const UDP: bool>() -> Result<()> {
    let (cluster, transport) = (Cluster::<UDP>::start()?, Cluster::<UDP>::TRANSPORT);
    let [locks, rival] = [cluster.client().await?, cluster.client().await?];
    let guard = locks.lock("x").await?;
    for voter in 0..3 {
        let address = cluster.address(voter).into();
        let client = Client::connect(transport, &address, &Foreign::<1>::keys()?, drop).await?;
        timeout(PATIENCE, client.call(&request(limits::REQUEST))).await??;
        assert!(timeout(PATIENCE, client.call(&request(limits::REQUEST + 1))).await?.is_err());

        let newer = Client::connect(transport, &address, &Foreign::<2>::keys()?, drop).await;
        assert!(matches!(newer, Err(Error::Version { .. })));
        eventually("both are counted", async || {
            cluster.stats(voter).map(|it| it.traffic.malformed == 1 && it.traffic.wrong_version > 0)
        })
        .await?;
    }
    stays_held(&guard, &rival, LEASE).await?;
    Ok(guard.release().await?)
}

async fn a_voter_of_another_version_is_named<const UDP: bool>() -> Result<()> {
    let listener =
        Listener::bind(Cluster::<UDP>::TRANSPORT, &"127.0.0.1:0".parse()?, &Foreign::<2>::keys()?)?;
    let (peers, _server) = (Cluster::<UDP>::peers_at([listener.address()])?, listener.start()?);
    let message = fails_naming(ErrorKind::Misconfigured, "same version", builder(peers)?.connect().await)?;
    assert!(message.contains("wire format 1.2, and this one 1.1"), "{message}");
    Ok(())
}
