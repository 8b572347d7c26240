//! A quorum of PostgreSQL, MariaDB and Redis.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use turnlock::RedisVoter;
use turnlock::sql::{MySqlVoter, PostgresVoter};
use turnlock::voter::Voter;
use turnlock_testkit::conformance;
use turnlock_testkit::conformance::expect::{eventually, stays_held};
use turnlock_testkit::conformance::{Load, Store};
use turnlock_testkit::servers::{MySqlServer, PostgresServer, RedisServer};

conformance!(suite: Shared => locks, processes, servers);

struct Servers {
    postgres: PostgresServer,
    mariadb: MySqlServer,
    redis: RedisServer,
}

impl Servers {
    fn start() -> Result<Self> {
        Ok(Self {
            postgres: PostgresServer::with_config(&[("max_connections", "400")])?,
            mariadb: MySqlServer::with_config(&[("max-connections", "800")])?,
            redis: RedisServer::start()?,
        })
    }

    fn urls(&self) -> Vec<String> {
        vec![self.postgres.url(), self.mariadb.url(), self.redis.url()]
    }
}

/// SQL servers are slow to start, so all cases use the same ones.
struct Shared(&'static Servers);

impl Store for Shared {
    fn start() -> Result<Self> {
        static SERVERS: LazyLock<Result<Servers>> = LazyLock::new(Servers::start);
        SERVERS.as_ref().map(Self).map_err(|error| anyhow!("{error:?}"))
    }

    fn voter(url: &str) -> Result<impl Voter> {
        let voter: Box<dyn Voter> = match url.split(':').next() {
            Some("postgres") => Box::new(PostgresVoter::from_url(url)?),
            Some("mysql") => Box::new(MySqlVoter::from_url(url)?),
            _ => Box::new(RedisVoter::from_url(url)?),
        };
        Ok(voter)
    }

    fn addresses(&self) -> Vec<String> {
        self.0.urls()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn locks_survive_the_loss_of_any_one_store() -> Result<()> {
    const GRACE: Duration = Duration::from_secs(3);
    let mut servers = Servers::start()?;
    let urls = servers.urls();
    let url = format!("{}?grace={GRACE:?}", urls.join(" "));
    let clients = [turnlock::connect(&url).await?, turnlock::connect(&url).await?];
    let guard = clients[0].lock("held").await?;
    let load = Load::exclusive(&clients, 2);

    type Change<T> = fn(&mut Servers) -> T;
    let outages: [(Change<()>, Change<Result<()>>); 3] = [
        (|it| it.postgres.kill(), |it| it.postgres.restart()),
        (|it| it.mariadb.kill(), |it| it.mariadb.restart()),
        (|it| it.redis.kill(), |it| it.redis.restart_empty()),
    ];
    for (kill, restart) in outages {
        // A store that is still in its grace has no vote for the holder yet.
        eventually("every store votes", async || {
            let report = turnlock::builder(&url)?.check().await?;
            let findings = report.voters.iter().flat_map(|voter| &voter.findings);
            Ok(findings.filter(|it| it.check == "grace" && it.fix.is_none()).count() == urls.len())
        })
        .await?;
        stays_held(&guard, &clients[1], GRACE / 2).await?;

        kill(&mut servers);
        stays_held(&guard, &clients[1], GRACE).await?;
        load.progress(5).await?;
        restart(&mut servers)?;
    }
    load.finish().await?;
    Ok(guard.release().await?)
}
