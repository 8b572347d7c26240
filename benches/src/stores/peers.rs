//! Three peers on each transport.

use anyhow::Result;
use turnlock_testkit::servers::PeerCluster;

use super::etcd::{ETCD, EtcdCluster};
use super::{Kind, Servers};

pub(super) const TCP: Kind =
    Kind { name: "peers-tcp", start: || start("tcp"), rivals: &[ETCD], flock_target: None };

pub(super) const UDP: Kind = Kind { name: "peers-udp", start: || start("udp"), ..TCP };

fn start(transport: &'static str) -> Result<Servers> {
    let peers = PeerCluster::start(crate::command::turnlock("", &[])?.get_program().as_ref(), transport)?;
    let etcd = EtcdCluster::shared()?;
    Ok(Servers { url: peers.url(), rival_urls: vec![etcd.leader()?], owner: Box::new((peers, etcd)) })
}
