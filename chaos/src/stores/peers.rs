//! Three `turnlock peer` processes.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use turnlock::VoterReport;
use turnlock_testkit::servers::{PeerCluster, Server};

use super::{Harm, Store, Table, block_on, builder, some};

pub(super) struct Voters(PeerCluster);

impl Voters {
    pub(super) fn start(transport: &'static str) -> Result<Self> {
        let turnlock = std::env::current_exe()?.with_file_name("turnlock");
        ensure!(turnlock.exists(), "{} is missing; `cargo xtask` builds it", turnlock.display());
        PeerCluster::start(&turnlock, transport).map(Self)
    }
}

impl Table for Voters {
    const HARMS: &[Harm<Self>] = &[
        ("kill", |it, rng| {
            some(&mut it.0.voters, rng).into_iter().for_each(Server::kill);
            Ok(())
        }),
        ("stop", |it, rng| {
            some(&mut it.0.voters, rng).into_iter().try_for_each(|voter| voter.process()?.pause())
        }),
        ("restart", |it, rng| it.0.restart(rng.usize(..3))),
        ("restart-all", |it, _| (0..3).try_for_each(|voter| it.0.restart(voter))),
    ];
}

impl Store for Voters {
    fn url(&self) -> String {
        self.0.url()
    }

    fn tcp_servers(&self) -> Vec<SocketAddr> {
        self.0.voters.iter().map(Server::address).filter(|_| self.url().contains("transport=tcp")).collect()
    }

    fn heal(&mut self) -> Result<()> {
        (0..3).try_for_each(|voter| match self.0.voters[voter].process() {
            Ok(process) => process.resume(),
            Err(_) => self.0.restart(voter),
        })
    }

    fn records(&self) -> Result<usize> {
        let report = block_on(async { Ok(builder(&self.url())?.namespace("census").check().await?) })?;
        let sizes =
            report.voters.iter().map(|voter| size(voter).with_context(|| format!("no size in {voter:?}")));
        sizes.sum()
    }

    fn connections(&self) -> usize {
        self.0.voters.len()
    }
}

/// A voter's names and claims in all its namespaces, as `turnlock doctor` shows them.
fn size(voter: &VoterReport) -> Option<usize> {
    let stats = &voter.findings.iter().find(|finding| finding.check == "peer")?.detail;
    let count = |key| stats.split(", ").find_map(|part| part.strip_prefix(key))?.parse::<usize>().ok();
    Some(count("names: ")? + count("claims: ")?)
}
