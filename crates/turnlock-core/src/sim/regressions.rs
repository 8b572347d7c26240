//! What the simulation has found, as scripts: a seed tells its story only until the code changes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;
use turnlock_protocol::{ClientId, ClientTime, Notice, Stamp, Standing, Ticket};

use super::host::{Host, Thread};
use super::journal::Journal;
use super::link::Backend;
use super::stage::LEASE;
use crate::{ErrorKind, Locks};

/// One process, and one voter on a sound network.
struct Pair {
    journal: Arc<Journal>,
    backend: Arc<Backend>,
    host: Arc<Host>,
    locks: Locks,
}

async fn pair() -> Pair {
    fastrand::seed(0);
    let journal = Arc::new(Journal::new(false));
    let (backend, host) = (Backend::start(1, false, None, journal.clone()), Host::new(0, journal.clone()));
    backend.network.lock().heal();
    let locks = host.clone().spawn(Thread::Home, backend.builder().connect()).await.unwrap().unwrap();
    Pair { journal, backend, host, locks }
}

#[tokio::test(start_paused = true)]
async fn a_keeper_that_steps_in_again_does_not_spin_while_it_connects() {
    let Pair { journal, host, locks, .. } = pair().await;
    let guard = host.clone().spawn(Thread::Home, locks.lock("x").into_future()).await.unwrap().unwrap();
    for _ in 0..2 {
        host.stop(Thread::Home, journal.now() + 2 * LEASE);
        // Long enough for the keeper to drop its links.
        sleep(Duration::from_secs(4)).await;
    }
    assert_eq!(journal.violation(), None);
    assert!(guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_still_reported_as_one_once_the_voter_has_gone_silent() {
    let Pair { backend, host, locks, .. } = pair().await;
    let late_task = async move {
        let mut request = locks.lock("x").into_future();
        assert!((&mut request).now_or_never().is_none());
        for kind in [ErrorKind::Refused, ErrorKind::Unreachable] {
            *backend.outage.lock() = Some(kind);
            sleep(Duration::from_secs(6)).await;
        }
        request.await
    };
    let error = host.spawn(Thread::Home, late_task).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
}

#[tokio::test(start_paused = true)]
async fn the_keeper_notices_a_second_stall_that_begins_with_a_batch_under_way() {
    let Pair { journal, host, locks, .. } = pair().await;
    let guard = host.clone().spawn(Thread::Home, locks.lock("x").into_future()).await.unwrap().unwrap();
    host.stop(Thread::Home, journal.now() + LEASE);
    sleep(Duration::from_micros(2 * LEASE)).await;

    host.clone().spawn(Thread::Home, locks.lock("y").into_future());
    sleep(Duration::from_millis(1)).await;
    host.stop(Thread::Home, journal.now() + 3 * LEASE);
    sleep(Duration::from_micros(2 * LEASE)).await;
    assert!(guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_comes_after_closing_leaves_nothing_behind() {
    let Pair { locks, .. } = pair().await;
    locks.close().await;
    let ticket = Ticket { stamp: Stamp(1), client: ClientId(0) };
    let notice = Notice { name: "x".into(), ticket, sent: ClientTime(0), standing: Standing::Revoked };
    locks.engine().inbox(0).deliver(vec![notice]);
    assert!(locks.engine().with(|state, _| state.client.is_idle()));
}
