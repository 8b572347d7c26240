//! What outlasts a crash or a reboot, beyond what the conformance suite asks.

use std::time::Duration;

use anyhow::Result;
use turnlock_testkit::conformance::expect::eventually;
use turnlock_testkit::servers::PostgresServer;

use crate::database::{Database, builder};

const HOUR: Duration = Duration::from_secs(3600);

on_each!([sqlite]: a_reboot_voids_claims_and_keeps_cooldowns_and_tokens);

async fn a_reboot_voids_claims_and_keeps_cooldowns_and_tokens(database: Database) -> Result<()> {
    let before = database.client().await?;
    drop(before.lock("cooled").cooldown(HOUR).await?);
    let _held = before.lock("held").lease(HOUR).await?;
    database.sql("CREATE TABLE old AS SELECT floor FROM turnlock_markers")?;
    // A power cut will lose the commits that hold this token.
    let lost = before.lock("lost").await?;
    let token = lost.token();
    lost.release().await?;
    database.sql(
        "BEGIN IMMEDIATE; DELETE FROM turnlock_queues WHERE name = CAST('lost' AS BLOB);
         UPDATE turnlock_markers SET run = 'an earlier boot', floor = (SELECT floor FROM old); COMMIT",
    )?;

    let after = database.client().await?;
    assert!(after.try_lock("held").await?.is_some());
    assert!(after.lock("lost").await?.token() > token);
    assert!(after.try_lock("cooled").await?.is_none());
    assert!(after.status("cooled").await?.cooldown.is_some_and(|left| left > HOUR / 2 && left <= HOUR));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cooldown_outlasts_a_crash_and_a_promotion_of_postgres() -> Result<()> {
    let mut primary = PostgresServer::start()?;
    let standby = primary.standby()?;
    let locks = builder(&primary.url())?.connect().await?;
    locks.lock("daily").cooldown(HOUR).await?.release().await?;
    locks.close().await;
    let copied =
        async || Ok(standby.sql("SELECT count(*) FROM turnlock_cooldowns").is_ok_and(|count| count == "1"));
    eventually("the standby has caught up", copied).await?;

    primary.restart()?;
    standby.promote()?;
    let check = async |server: &PostgresServer| {
        let locks = builder(&server.url())?.connect().await?;
        assert!(locks.try_lock("daily").await?.is_none());
        assert!(locks.try_lock("other").await?.is_some());
        anyhow::Ok(())
    };
    tokio::try_join!(check(&primary), check(&standby)).map(drop)
}
