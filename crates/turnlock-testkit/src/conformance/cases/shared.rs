//! Shared locks: readers overlap, and a writer gets its turn.

use anyhow::Result;
use turnlock_core::Mode;

use super::order::hear_the_voters;
use crate::conformance::expect::{queued, spawn, took_over};
use crate::conformance::{Load, Rig};

pub async fn readers_overlap_and_exclude_a_writer(rig: Rig) -> Result<()> {
    let [one, two, writer] = rig.clients().await?;
    let mut readers = Vec::new();
    for locks in [&one, &one, &two] {
        readers.push(locks.lock("x").shared().await?);
    }
    let highest = readers.iter().map(|reader| reader.token().get()).max();
    for reader in readers {
        assert!(writer.try_lock("x").await?.is_none());
        reader.release().await?;
    }
    let guard = writer.lock("x").await?;
    assert!(Some(guard.token().get()) > highest);
    assert!(one.try_lock("x").shared().await?.is_none());
    Ok(())
}

pub async fn later_readers_queue_behind_a_waiting_writer(rig: Rig) -> Result<()> {
    let [early, writer, late] = rig.clients().await?;
    let reader = early.lock("x").shared().await?;
    let writing = spawn(writer.lock("x"));
    queued(&early, "x", 1).await?;
    hear_the_voters(&late).await?;
    let reading = [(); 2].map(|()| spawn(late.lock("x").shared()));
    queued(&early, "x", 3).await?;

    drop(reader);
    let guard = writing.await??;
    assert!(reading.iter().all(|task| !task.is_finished()));
    drop(guard);
    let [first, second] = reading;
    let (first, second) = (first.await??, second.await??);
    assert!(first.is_held() && second.is_held());
    Ok(())
}

pub async fn readers_and_writers_all_get_their_turns(rig: Rig) -> Result<()> {
    let clients = rig.clients::<3>().await?;
    let mut load = Load::exclusive(&clients[..2], 1);
    for locks in clients.iter().chain(&clients) {
        load.add(locks, Mode::Shared);
    }
    load.progress(15).await?;
    load.finish().await.map(drop)
}

pub async fn a_dead_reader_gives_way_to_a_writer(rig: Rig) -> Result<()> {
    let ((doomed, line), writer) = (rig.faulty_client().await?, rig.client().await?);
    let reader = doomed.lock("x").shared().await?;
    line.drop_everything();
    took_over(&writer.lock("x").await?, &reader)
}
