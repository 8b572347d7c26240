//! The 800 increments on each store, with its fault half-way.

use anyhow::Result;
use turnlock_testkit::process::ScratchDir;
use turnlock_testkit::servers::{
    MySqlServer, PgBouncer, PostgresServer, RedisCluster, RedisServer, SentinelGroup,
};
use turnlock_testkit::{Proxy, wait};

use crate::increments;

/// Short enough to wait out twice, and long enough that a loaded machine loses no lock.
const OPTIONS: &str = "?grace=4s";

#[test]
fn sqlite() -> Result<()> {
    let dir = ScratchDir::new()?;
    increments::run(&format!("sqlite://{}/locks.db", dir.path().display()), || Ok(()))
}

#[test]
fn one_redis_restarted_empty() -> Result<()> {
    let mut server = RedisServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart_empty())
}

#[test]
fn five_redis_of_which_two_are_killed() -> Result<()> {
    let mut servers = (0..5).map(|_| RedisServer::start()).collect::<Result<Vec<_>>>()?;
    let addresses: Vec<_> = servers.iter().map(|server| server.address().to_string()).collect();
    increments::run(&format!("redlock://{}{OPTIONS}", addresses.join(",")), || {
        servers[..2].iter_mut().for_each(RedisServer::kill);
        Ok(())
    })
}

#[test]
fn sentinel_across_a_failover_that_lost_writes() -> Result<()> {
    let mut group = SentinelGroup::start()?;
    increments::run(&(group.url() + OPTIONS), || {
        // The sentinels promote no replica that has been out of touch for long.
        group.servers[1].fall_behind()?;
        let written = || Ok::<_, anyhow::Error>(group.servers[0].info("master_repl_offset")?.parse::<u64>()?);
        let enough = written()? + 5000;
        wait::until("the replica has missed some turns", || Ok(written()? > enough))?;
        group.hurry()?;
        group.servers[0].kill();
        group.await_primary(1)
    })
}

#[test]
fn cluster_across_a_reshard() -> Result<()> {
    let cluster = RedisCluster::start(2, 0)?;
    increments::run(&(cluster.url() + OPTIONS), || cluster.reshard(0, 1).and_then(|()| cluster.reshard(1, 0)))
}

#[test]
fn cluster_across_a_failover_that_lost_writes() -> Result<()> {
    let mut cluster = RedisCluster::start(3, 1)?;
    cluster.nodes[3..].iter().try_for_each(RedisServer::fall_behind)?;
    increments::run(&(cluster.url() + OPTIONS), || {
        let shard = cluster.node_with_field("counter")?;
        cluster.nodes[shard].kill();
        cluster.take_over(3 + shard)
    })
}

#[test]
fn postgres_across_a_crash() -> Result<()> {
    let mut server = PostgresServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart())
}

#[test]
fn postgres_across_a_promotion() -> Result<()> {
    let mut primary = PostgresServer::start()?;
    let standby = primary.standby()?;
    let proxy = Proxy::start(primary.address())?;
    increments::run(&(primary.url_at(proxy.address()) + OPTIONS), || {
        primary.kill();
        standby.promote()?;
        proxy.move_to(standby.address());
        Ok(())
    })
}

#[test]
fn postgres_through_pgbouncer() -> Result<()> {
    let server = PostgresServer::start()?;
    let bouncer = PgBouncer::start(&server)?;
    increments::run(&(bouncer.url() + OPTIONS), || Ok(()))
}

#[test]
fn mariadb_across_a_restart() -> Result<()> {
    let mut server = MySqlServer::start()?;
    increments::run(&(server.url() + OPTIONS), || server.restart())
}
