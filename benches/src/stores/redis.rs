//! Redis in each set-up, with rslock and a bare `SET NX PX` loop.

use std::any::Any;

use anyhow::Result;
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo};
use rslock::LockManager;
use turnlock_testkit::servers::{RedisCluster, RedisServer, SentinelGroup};

use super::{Kind, Servers};
use crate::contender::{Contender, Locker, Lockers, Setup, TURNLOCK};
use crate::table::Bound::{self, AtLeast, AtMost};
use crate::workloads::Metric::{self, P50, P99, Rate};
use crate::workloads::Task;

pub(super) const ONE: Kind = Kind {
    name: "redis",
    start: || start("redis", 1),
    rivals: &[rslock(&rslock_targets(2.0)), SET_NX],
    flock_target: Some(3.0),
};

pub(super) const FIVE: Kind = Kind {
    name: "redlock",
    start: || start("redlock", 5),
    rivals: &[rslock(&rslock_targets(4.0))],
    flock_target: None,
};

/// Turnlock on one plain server is the rival of Turnlock on these.
pub(super) const SENTINEL: Kind = Kind {
    name: "sentinel",
    start: || SentinelGroup::start().and_then(|group| beside_one_server(group.url(), group)),
    rivals: &[ONE_REDIS],
    flock_target: None,
};

pub(super) const CLUSTER: Kind = Kind {
    name: "cluster",
    start: || RedisCluster::start(3, 1).and_then(|cluster| beside_one_server(cluster.url(), cluster)),
    ..SENTINEL
};

const ONE_REDIS: Contender = Contender {
    name: "one-redis",
    connect: |setup| {
        Box::pin(async {
            let url = format!("{}?grace={}ms", setup.rival_urls[0], setup.lease.as_millis());
            (TURNLOCK.connect)(&Setup { url, ..setup.clone() }).await
        })
    },
    targets: &[("solo", Rate, AtLeast(0.8))],
};

/// That server has a replica as well, since copying each write costs the same cores as the rest.
fn beside_one_server(url: String, servers: impl Any) -> Result<Servers> {
    let [primary, replica] = [RedisServer::start()?, RedisServer::start()?];
    replica.replicate(primary.address())?;
    Ok(Servers { url, rival_urls: vec![primary.url()], owner: Box::new((servers, primary, replica)) })
}

const fn rslock_targets(many: f64) -> [(&'static str, Metric, Bound); 8] {
    [
        ("solo", Rate, AtLeast(2.0)),
        ("solo-awaited", Rate, AtLeast(0.9)),
        ("hot", Rate, AtLeast(4.0)),
        ("hot", P99, AtMost(0.1)),
        ("hot-wide", Rate, AtLeast(10.0)),
        ("hot-thin", Rate, AtLeast(1.0)),
        ("hot-hold", P99, AtMost(0.1)),
        ("many", Rate, AtLeast(many)),
    ]
}

const fn rslock(targets: &'static [(&str, Metric, Bound)]) -> Contender {
    Contender { name: "rslock", connect: |setup| Box::pin(Rslock::connect(setup)), targets }
}

const SET_NX: Contender = Contender {
    name: "set-nx",
    connect: |setup| Box::pin(SetNx::connect(setup)),
    targets: &[("solo", P50, AtMost(1.3)), ("solo-awaited", P50, AtMost(1.3))],
};

fn start(scheme: &str, count: usize) -> Result<Servers> {
    let servers: Vec<_> = (0..count).map(|_| RedisServer::start()).collect::<Result<_>>()?;
    let addresses = Vec::from_iter(servers.iter().map(|server| server.address().to_string()));
    Ok(Servers {
        url: format!("{scheme}://{}", addresses.join(",")),
        rival_urls: servers.iter().map(RedisServer::url).collect(),
        owner: Box::new(servers),
    })
}

/// Turns off Nagle's algorithm, which the redis crate leaves on.
fn client(url: &str) -> Result<Client> {
    let tcp = TcpSettings::default().set_nodelay(true);
    Ok(Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?)
}

#[derive(Clone)]
struct Rslock(LockManager, Setup);

impl Rslock {
    async fn connect(setup: &Setup) -> Result<Lockers> {
        let clients = setup.rival_urls.iter().map(|url| client(url));
        let mut manager = LockManager::from_clients(clients.collect::<Result<_>>()?);
        manager.set_retry(u32::MAX, setup.retry_delay);
        // It connects on first use, which should not fall in the round.
        manager.query_redis_for_key_value(b"connect").await?;
        Ok(setup.share(Self(manager, setup.clone())))
    }
}

#[async_trait]
impl Locker for Rslock {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let Self(manager, setup) = self;
        let lock = manager.lock(name, setup.lease).await?;
        task.inside(None).await?;
        manager.unlock(&lock).await;
        Ok(())
    }
}

/// The least that can be called a lock: it does not even check whose key it deletes.
#[derive(Clone)]
struct SetNx(MultiplexedConnection, Setup);

impl SetNx {
    async fn connect(setup: &Setup) -> Result<Lockers> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let client = client(&setup.rival_urls[0])?;
        let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(setup.share(Self(connection, setup.clone())))
    }
}

#[async_trait]
impl Locker for SetNx {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let Self(connection, setup) = self;
        let mut set = redis::cmd("SET");
        set.arg((name, task.id(), "NX", "PX", setup.lease.as_millis() as u64));
        while !set.query_async::<bool>(connection).await? {
            setup.back_off().await;
        }
        task.inside(None).await?;
        Ok(redis::cmd("DEL").arg(name).exec_async(connection).await?)
    }
}
