//! A store does not grow with the names that it has seen.

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::conformance::Rig;
use crate::conformance::expect::eventually;

pub async fn names_that_came_and_went_leave_nothing_in_the_store(rig: Rig) -> Result<()> {
    let rig = rig.with_long_lease();
    let (locks, (doomed, line)) = (rig.client().await?, rig.faulty_client().await?);
    let cycle = async |name: String| locks.lock(&name).await?.release().await;
    cycle("first".into()).await?;
    let at_first = rig.store.records(rig.namespace())?;

    // Nobody will ever release these, or ask for them again.
    let _abandoned = doomed.lock_all((0..50).map(|number| format!("dead/{number}"))).await?;
    line.drop_everything();
    for wave in 0..20 {
        try_join_all((0..100).map(|number| cycle(format!("{wave}/{number}")))).await?;
    }
    eventually("the store is back to its first size", async || {
        // A store sweeps as it is used.
        cycle("first".into()).await?;
        Ok(rig.store.records(rig.namespace())? <= at_first)
    })
    .await
}
