//! What an application and its administrator see of turnlock in their database.

use anyhow::Result;
use futures_util::future::try_join_all;
use sqlx::pool::PoolOptions;
use turnlock_core::voter::protocol::Op;
use turnlock_core::{Locks, Mode};
use turnlock_sql::{MySqlVoter, PostgresVoter, SqliteVoter};
use turnlock_testkit::conformance::expect::{eventually, queued, spawn, stays_held};

use crate::caller::{Caller, claim, session};
use crate::database::{Database, LEASE, builder};
use crate::servers::voter;

on_each!([sqlite, postgres, mysql]:
    the_tables_are_made_once_under_a_race
    the_view_shows_who_holds_what
    an_exhausted_pool_costs_no_lock
    a_list_has_every_name_with_the_prefix
);
on_each!([postgres, mysql]: a_client_keeps_to_a_few_connections time_zones_do_not_change_a_lease);

async fn the_tables_are_made_once_under_a_race(database: Database) -> Result<()> {
    // The engine would hide any failure by trying again. Only a slow disk under SQLite is borne here.
    let connect = async |_| {
        eventually("the first commit is over", async || {
            match voter(&database.url())?.connect(session(None)).await {
                Err(error) if error.to_string().contains("in a long write") => Ok(false),
                link => Ok(link.map(|_| true)?),
            }
        })
        .await
    };
    try_join_all((0..12).map(connect)).await?;
    assert_eq!(database.sql("SELECT * FROM turnlock_schema")?, "1");
    let report = builder(&database.url())?.check().await?;
    let findings = &report.voters[0].findings;
    for check in ["version", "rights", "wake-ups"] {
        assert!(
            findings.iter().any(|finding| finding.check == check && finding.fix.is_none()),
            "{findings:?}"
        );
    }
    assert!(report.works() && findings.iter().all(|finding| finding.check != "view"), "{findings:?}");
    Ok(())
}

async fn the_view_shows_who_holds_what(database: Database) -> Result<()> {
    let (locks, rival) = (database.client().await?, database.client().await?);
    let name = "it's é; --";
    let guard = locks.lock(name).label("worker é").await?;
    let waiter = spawn(rival.lock(name));
    queued(&locks, name, 1).await?;
    let _odd = locks.lock("odd\0").label("\0 \\u0000 \\\0").await?;
    locks.lock("released").await?.release().await?;

    let rows = database.sql(
        "SELECT name, status, holder, token FROM turnlock_locks WHERE name LIKE 'it%' ORDER BY status",
    )?;
    let holder = &locks.status(name).await?.holders[0];
    let process = format!("{}:{}", holder.host, holder.pid);
    let held = format!("{name}\theld\tworker é on {process}\t{}", guard.token());
    assert_eq!(rows.trim_end_matches("NULL"), format!("{held}\n{name}\twaiting\t{process}\t"));
    assert_eq!(database.sql("SELECT count(holder), count(expires_at) FROM turnlock_locks")?, "3\t3");
    waiter.abort();
    Ok(())
}

async fn an_exhausted_pool_costs_no_lock(database: Database) -> Result<()> {
    async fn exhausted<DB: sqlx::Database>(url: &str) -> Result<(sqlx::Pool<DB>, Box<dyn Send>)> {
        let pool = PoolOptions::<DB>::new().max_connections(1).connect(url).await?;
        let only = pool.acquire().await?;
        Ok((pool, Box::new(only)))
    }
    let (rival, url) = (database.client().await?, database.url());
    let locks = Locks::builder().lease(LEASE).grace(LEASE);
    let (locks, _only) = match database {
        Database::Sqlite(_) => {
            let (pool, only) = exhausted::<sqlx::Sqlite>(&url).await?;
            (locks.voter(SqliteVoter::from_options(&pool.connect_options())?), only)
        }
        Database::Postgres(_) => {
            let (pool, only) = exhausted::<sqlx::Postgres>(&url).await?;
            (locks.voter(PostgresVoter::from_options(&pool.connect_options())), only)
        }
        Database::MySql(_) => {
            let (pool, only) = exhausted::<sqlx::MySql>(&url).await?;
            (locks.voter(MySqlVoter::from_options(&pool.connect_options())), only)
        }
    };
    let guard = locks.connect().await?.lock("x").await?;
    stays_held(&guard, &rival, LEASE * 3 / 2).await
}

async fn a_list_has_every_name_with_the_prefix(database: Database) -> Result<()> {
    let (mut caller, count) = (Caller::new(&database, 0, None).await?, 2100);
    let names = (0..count)
        .map(|number| format!("a%/{number}"))
        .chain(["a%", "ab/1", "a%0", "a%/\u{10ffff}"].map(String::from));
    let claim = Op::Claim(claim(1, Mode::Exclusive));
    for names in names.collect::<Vec<_>>().chunks(512) {
        caller.send(names.iter().map(|name| (&**name, claim.clone()))).await?;
    }
    let (mut listed, mut cursor) = (std::collections::BTreeSet::new(), None);
    loop {
        let page = caller.link.list("a%/", cursor.as_deref()).await?;
        listed.extend(page.listings.into_iter().map(|listing| listing.name));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(listed.len(), count + 1);
    Ok(())
}

async fn a_client_keeps_to_a_few_connections(database: Database) -> Result<()> {
    let (holder, locks) = (database.client().await?, database.client().await?);
    let names = || (0..50).map(|number| number.to_string());
    let guards = holder.lock_all(names()).await?;
    let waiters: Vec<_> = names().map(|name| spawn(locks.lock(&name))).collect();
    queued(&holder, "49", 1).await?;
    let count = match database {
        Database::Postgres(_) => {
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = 'turnlock'"
        }
        _ => {
            "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND user = 'turnlock'"
        }
    };
    let at_most = async |most| Ok(database.sql(count)?.parse::<u32>()? <= most);
    // On a loaded machine a client's keeper steps in, with two more.
    eventually("each client has four connections at most", async || at_most(8).await).await?;
    guards.release().await?;
    try_join_all(waiters).await?.into_iter().try_for_each(|guard| guard.map(drop))?;
    tokio::join!(holder.close(), locks.close());
    eventually("all are closed", async || at_most(0).await).await
}

/// The shared servers are in odd zones already.
async fn time_zones_do_not_change_a_lease(database: Database) -> Result<()> {
    let (zone, left) = match database {
        Database::Postgres(_) => {
            ("options[TimeZone]=Pacific/Kiritimati", "extract(epoch FROM expires_at - clock_timestamp())")
        }
        _ => ("timezone=%2B13:00", "TIMESTAMPDIFF(MICROSECOND, NOW(6), expires_at) / 1000000"),
    };
    let (east, plain) =
        (builder(&format!("{}?{zone}", database.url()))?.connect().await?, database.client().await?);
    let (first, second) = (east.lock("first").await?, plain.lock("second").await?);
    let lefts = database.sql(&format!("SELECT {left} FROM turnlock_locks"))?;
    let within_lease =
        |left: &&str| left.parse().is_ok_and(|left: f64| left > 0.0 && left < LEASE.as_secs_f64() + 1.0);
    assert_eq!(lefts.lines().filter(within_lease).count(), 2, "{lefts}");
    tokio::try_join!(stays_held(&first, &plain, LEASE * 3 / 2), stays_held(&second, &east, LEASE * 3 / 2))
        .map(drop)
}
