//! The backends: their servers, and what can befall them.

mod cluster;
mod peers;
mod redis;
mod sentinel;
mod sql;

use std::fmt;
use std::net::SocketAddr;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use turnlock::voter::Voter;
use turnlock::{Builder, Locks, MySqlVoter, PostgresVoter, SqliteVoter};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Kind {
    Sqlite,
    Redis,
    Redlock,
    Sentinel,
    Cluster,
    Postgres,
    Mysql,
    PeersTcp,
    PeersUdp,
}

impl Kind {
    pub(crate) fn start(self) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Sqlite => Box::new(sql::Sqlite::start()?),
            Self::Redis => Box::new(redis::Servers::start(1)?),
            Self::Redlock => Box::new(redis::Servers::start(5)?),
            Self::Sentinel => Box::new(sentinel::Group::start()?),
            Self::Cluster => Box::new(cluster::Shards::start()?),
            Self::Postgres => Box::new(sql::postgres()?),
            Self::Mysql => Box::new(sql::mysql()?),
            Self::PeersTcp => Box::new(peers::Voters::start("tcp")?),
            Self::PeersUdp => Box::new(peers::Voters::start("udp")?),
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no kind is hidden").get_name())
    }
}

/// A fault's name, and how to inflict it on a `T`.
pub(crate) type Harm<T> = (&'static str, fn(&mut T, &mut Rng) -> Result<()>);

pub(crate) trait Store: Harms {
    fn url(&self) -> String;

    /// The servers in the URL that a proxy can stand before.
    fn tcp_servers(&self) -> Vec<SocketAddr> {
        Vec::new()
    }

    /// Ends the last fault, and returns once the servers answer.
    fn heal(&mut self) -> Result<()>;

    /// How many rows, fields, or names and claims the voters have in all.
    fn records(&self) -> Result<usize>;

    /// The most connections that a client needs for one link to each voter.
    fn connections(&self) -> usize;
}

/// A backend's faults, by number.
pub(crate) trait Harms {
    fn harms(&self) -> Vec<&'static str>;

    fn harm(&mut self, number: usize, rng: &mut Rng) -> Result<()>;
}

/// The same, as a table.
trait Table: Sized + 'static {
    const HARMS: &[Harm<Self>];
}

impl<T: Table> Harms for T {
    fn harms(&self) -> Vec<&'static str> {
        T::HARMS.iter().map(|harm| harm.0).collect()
    }

    fn harm(&mut self, number: usize, rng: &mut Rng) -> Result<()> {
        T::HARMS[number].1(self, rng)
    }
}

pub(crate) fn voters(url: &str) -> Result<Vec<Box<dyn Voter>>> {
    fn boxed(voters: impl IntoIterator<Item = impl Voter>) -> Vec<Box<dyn Voter>> {
        voters.into_iter().map(|voter| Box::new(voter) as _).collect()
    }
    Ok(match url.split(':').next() {
        Some("sqlite") => boxed([SqliteVoter::from_url(url)?]),
        Some("postgres") => boxed([PostgresVoter::from_url(url)?]),
        Some("mysql") => boxed([MySqlVoter::from_url(url)?]),
        Some("peers") => boxed(turnlock::peers::voters(url)?),
        _ => boxed(turnlock_redis::voters(url)?),
    })
}

/// Clients with proxies of their own spell the addresses differently, so the voters have a name.
pub(crate) const SET: &str = "chaos";

pub(crate) fn builder(url: &str) -> Result<Builder> {
    Ok(voters(url)?.into_iter().fold(Locks::builder().set(SET), Builder::voter))
}

/// Runs `work` on a runtime of its own.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// One of `all`, or now and then each with a chance of a half and at least one.
fn some<'a, T>(all: &'a mut [T], rng: &mut Rng) -> Vec<&'a mut T> {
    let (one, several) = (rng.usize(..all.len()), rng.bool());
    let chosen = all.iter_mut().enumerate().filter(|(at, _)| *at == one || (several && rng.bool()));
    chosen.map(|(_, it)| it).collect()
}
