//! Discovery, packet loss and partitions, between processes on hosts of their own.

mod network;
mod worker;

use std::fs;

use anyhow::Result;
use turnlock_testkit::process::{Process, ScratchDir};
use turnlock_testkit::wait;

use self::network::Network;
use self::worker::{Journal, work_if_asked};
use crate::cluster::LEASE;

const NAMES: [&str; 3] = ["a", "b", "c"];

const LISTED: &str = "peers://10.77.0.1:7400,10.77.0.2:7400,10.77.0.3:7400";

const EVERYTHING: Option<&str> = Some("");
const ONE_IN_FIVE: Option<&str> = Some("numgen random mod 100 < 20");

/// Three hosts that each run a writer with a voter in it, and a spare one.
struct Lan {
    writers: Vec<Process>,
    journal: Journal,
    network: Network,
}

impl Lan {
    fn new() -> Result<Self> {
        work_if_asked();
        Ok(Self { writers: Vec::new(), journal: Journal::new()?, network: Network::new(4)? })
    }

    /// Starts the writers that are not running. `{}` in `url` stands for a writer's number.
    fn start_writers(&mut self, url: &str) -> Result<()> {
        for (at, name) in NAMES.iter().enumerate().skip(self.writers.len()) {
            let url = url.replace("{}", &(at + 1).to_string());
            self.writers.push(self.journal.writer(&self.network.hosts[at], name, &url)?);
        }
        self.journal.progress(&NAMES)
    }

    /// Cuts the third host off. The other two must go on without it, and it must not enter.
    fn assert_cut_off(&self, incoming: Option<&str>, outgoing: Option<&str>) -> Result<()> {
        self.network.hosts[2].drop_packets(incoming, outgoing)?;
        self.journal.progress(&NAMES[..2])?;
        let start = self.journal.writers()?.len();
        std::thread::sleep(LEASE * 4 / 3);
        self.journal.progress(&NAMES[..2])?;
        assert!(!self.journal.writers()?[start..].contains(&NAMES[2].into()));
        Ok(())
    }

    fn check(&self, url: &str) -> Result<String> {
        self.journal.check(&self.network.hosts[3], url)
    }
}

fn take_turns_through_loss_a_death_and_a_partition(transport: &str) -> Result<()> {
    let mut lan = Lan::new()?;
    let url = format!("peers://?discover=7400&voters=3&number={{}}&transport={transport}");
    lan.network.hosts.iter().try_for_each(|host| host.drop_packets(ONE_IN_FIVE, None))?;
    lan.start_writers(&url)?;

    lan.journal.hang(NAMES[2])?;
    lan.writers.pop();
    lan.journal.progress(&NAMES[..2])?;
    lan.start_writers(&url)?;

    lan.assert_cut_off(EVERYTHING, EVERYTHING)?;
    lan.network.hosts[2].drop_packets(ONE_IN_FIVE, None)?;
    lan.journal.progress(&NAMES)
}

#[test]
fn udp_peers_take_turns_through_loss_a_death_and_a_partition() -> Result<()> {
    take_turns_through_loss_a_death_and_a_partition("udp")
}

#[test]
fn tcp_peers_take_turns_through_loss_a_death_and_a_partition() -> Result<()> {
    take_turns_through_loss_a_death_and_a_partition("tcp")
}

fn the_minority_of_a_one_way_partition_never_enters(transport: &str) -> Result<()> {
    let mut lan = Lan::new()?;
    lan.start_writers(&format!("{LISTED}?listen=0.0.0.0:7400&transport={transport}"))?;
    for (incoming, outgoing) in [(EVERYTHING, None), (None, EVERYTHING)] {
        lan.assert_cut_off(incoming, outgoing)?;
        lan.network.hosts[2].drop_packets(None, None)?;
        lan.journal.progress(&NAMES)?;
    }
    Ok(())
}

#[test]
fn the_minority_of_a_one_way_partition_never_enters_on_udp() -> Result<()> {
    the_minority_of_a_one_way_partition_never_enters("udp")
}

#[test]
fn the_minority_of_a_one_way_partition_never_enters_on_tcp() -> Result<()> {
    the_minority_of_a_one_way_partition_never_enters("tcp")
}

#[test]
fn voters_and_plain_clients_find_each_other_at_any_kind_of_address() -> Result<()> {
    for place in ["10.77.0.255:7400", "239.77.0.1:7400", "[ff02::7400]:7400"] {
        let (mut lan, url) = (Lan::new()?, format!("peers://?discover={place}&voters=3&transport=udp"));
        let _client = lan.journal.writer(&lan.network.hosts[3], "client", &url)?;
        lan.start_writers(&format!("{url}&number={{}}"))?;
        lan.journal.progress(&["client"])?;
    }
    Ok(())
}

#[test]
fn listed_voters_take_turns_over_ipv6() -> Result<()> {
    for transport in ["tcp", "udp"] {
        let (mut lan, voters) = (Lan::new()?, "[fd77::1]:7400,[fd77::2]:7400,[fd77::3]:7400");
        lan.network.add_ipv6_addresses()?;
        lan.start_writers(&format!("peers://{voters}?listen=[::]:7400&transport={transport}"))?;
    }
    Ok(())
}

fn a_voter_that_moves_is_found_by_its_name(transport: &str) -> Result<()> {
    let (mut lan, dir) = (Lan::new()?, ScratchDir::new()?);
    let hosts = dir.path().join("hosts");
    let put_c_at =
        |at: u8| fs::write(&hosts, format!("10.77.0.1 a.test\n10.77.0.2 b.test\n10.77.0.{at} c.test\n"));
    put_c_at(3)?;
    lan.network.hosts.iter().try_for_each(|host| host.use_hosts_file(&hosts))?;
    let url =
        format!("peers://a.test:7400,b.test:7400,c.test:7400?listen=0.0.0.0:7400&transport={transport}");
    lan.start_writers(&url)?;

    // With the first voter gone, the second writer has no majority without the one that moved.
    let _second = lan.writers.remove(1);
    lan.writers.clear();
    put_c_at(4)?;
    let _moved = lan.journal.writer(&lan.network.hosts[3], NAMES[2], &url)?;
    lan.journal.progress(&NAMES[1..])
}

#[test]
fn a_tcp_voter_that_moves_is_found_by_its_name() -> Result<()> {
    a_voter_that_moves_is_found_by_its_name("tcp")
}

#[test]
fn a_udp_voter_that_moves_is_found_by_its_name() -> Result<()> {
    a_voter_that_moves_is_found_by_its_name("udp")
}

#[test]
fn two_voters_with_one_number_are_an_error() -> Result<()> {
    let (mut lan, url) = (Lan::new()?, "peers://?discover=7400&voters=3");
    let twin = format!("{url}&number=2");
    lan.start_writers(&format!("{url}&number={{}}"))?;
    let newcomer = lan.check(&twin)?;
    assert!(newcomer.starts_with("failed: cannot start voter 2 of 3: the voter at 10.77.0.2"), "{newcomer}");
    assert!(lan.check("peers://?discover=7400&voters=5")?.contains("the same voters="));

    // One that starts behind a partition serves nobody, and is found when that heals.
    let spare = &lan.network.hosts[3];
    spare.drop_packets(EVERYTHING, EVERYTHING)?;
    let hidden = lan.journal.writer(spare, "twin", &twin)?;
    wait::until("it waits for others", || Ok(lan.check(url)?.contains("hears no other voter")))?;
    spare.drop_packets(None, None)?;
    for host in &lan.network.hosts[1..] {
        wait::until("it stands aside", || Ok(lan.journal.check(host, url)?.contains("has the same number")))?;
    }
    lan.journal.progress(&NAMES)?;

    // The second voter is needed again, and serves again.
    hidden.kill();
    lan.writers.pop();
    wait::until("it is back", || Ok(!lan.check(url)?.contains("has the same number")))?;
    lan.journal.progress(&NAMES[..2])
}

#[test]
fn blocked_udp_points_to_tcp() -> Result<()> {
    let mut lan = Lan::new()?;
    lan.start_writers(&format!("{LISTED}?listen=10.77.0.{{}}:7400&transport=udp"))?;
    let udp = Some("meta l4proto udp");
    for (incoming, outgoing) in [(udp, None), (None, udp)] {
        lan.network.hosts[3].drop_packets(incoming, outgoing)?;
        for url in [&format!("{LISTED}?transport=udp"), "peers://?discover=7401&voters=3"] {
            let report = lan.check(url)?;
            assert!(report.contains("transport=tcp"), "{report}");
        }
    }
    Ok(())
}
