//! Clauses 1 and 2: one holder at a time, and rising tokens.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use turnlock_core::{ErrorKind, Mode};

use crate::conformance::expect::{answered, fails, spawn};
use crate::conformance::storm::Storm;
use crate::conformance::{History, Load, Rig};

pub async fn contending_guards_never_overlap(rig: Rig) -> Result<()> {
    let load = Load::exclusive(&rig.clients::<4>().await?, 4);
    load.progress(15).await?;
    load.finish().await.map(drop)
}

pub async fn a_storm_of_faults_breaks_no_promise(rig: Rig) -> Result<()> {
    let mut storm = Storm::gather(&rig).await?;
    storm.blow(120).await;
    storm.pass().await
}

pub async fn a_lock_is_not_reentrant(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    let guard = locks.lock("x").await?;
    assert!(locks.try_lock("x").await?.is_none());
    fails(ErrorKind::TimedOut, answered(|| locks.lock("x").timeout(Duration::from_millis(300))).await)?;
    assert!(guard.is_held());
    Ok(())
}

pub async fn tokens_rise_from_one_client_to_its_successor(rig: Rig) -> Result<()> {
    let history = History::default();
    for _ in 0..5 {
        let locks = rig.client().await?;
        history.hold(&locks.lock("x").await?, Mode::Exclusive).await;
        locks.close().await;
    }
    assert_eq!(history.spans().len(), 5);
    history.check()
}

pub async fn similar_names_are_separate_locks(rig: Rig) -> Result<()> {
    let [locks, rival] = rig.clients().await?;
    let long = ["a", "b"].map(|end| "n".repeat(500) + end);
    let mut names = vec!["a", "A", "a ", " a", "é", "e", "e\u{301}", "{x}y", "{x}z", "x", "a:b"];
    names.extend(["a:", "a\0", "a\0b", "a\r\n", "*", "%", "_", "'", "\"", "1", "01", "1.0", "🔒"]);
    names.extend(long.iter().map(String::as_str));

    let mut guards = Vec::new();
    for &name in &names {
        let guard = locks.try_lock(name).await?.with_context(|| format!("{name:?} is busy"))?;
        assert_eq!(guard.name(), name);
        guards.push(guard);
    }
    for &name in &names {
        assert!(rival.try_lock(name).await?.is_none(), "{name:?} has two holders");
    }
    let listed: Vec<_> = rival.list("").await?.into_iter().map(|lock| lock.name).collect();
    names.sort_unstable();
    assert_eq!(listed, names);
    Ok(())
}

pub async fn namespaces_are_separate(rig: Rig) -> Result<()> {
    let elsewhere = rig.builder()?.namespace(format!("{}b", rig.namespace())).connect();
    let (locks, elsewhere) = tokio::join!(rig.client(), elsewhere);
    let (locks, elsewhere) = (locks?, elsewhere?);
    let _guard = locks.lock("x").await?;
    assert!(elsewhere.list("").await?.is_empty());
    assert!(elsewhere.try_lock("x").await?.is_some());
    Ok(())
}

pub async fn twenty_clients_start_at_once_on_an_empty_store(rig: Rig) -> Result<()> {
    let history = History::default();
    let mut tasks = Vec::new();
    for _ in 0..20 {
        let (builder, history) = (rig.builder()?, history.clone());
        tasks.push(spawn(async move {
            let guard = builder.connect().await?.lock("x").await?;
            history.hold(&guard, Mode::Exclusive).await;
            // A second set-up would have wiped this claim.
            guard.release().await
        }));
    }
    try_join_all(tasks).await?.into_iter().collect::<Result<(), _>>()?;
    assert_eq!(history.spans().len(), 20);
    history.check()
}
