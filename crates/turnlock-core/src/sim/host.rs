//! A simulated process: a clock that drifts, and two threads that can be stopped.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, ready};

use fastrand::Rng;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::sleep_until;
use turnlock_protocol::ClientTime;

use super::journal::Journal;
use super::stage::network::Drifting;
use super::stage::referee::Violation;
use crate::engine::keeper;

pub(super) const FOR_EVER: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) enum Thread {
    Home,
    Keeper,
}

tokio::task_local! {
    static CURRENT: (Arc<Host>, Thread);
}

impl Thread {
    pub(super) fn current() -> Self {
        CURRENT.with(|&(_, thread)| thread)
    }
}

#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) index: usize,
    journal: Arc<Journal>,
    clock: Drifting,
    stopped_until: [AtomicU64; 2],
    tasks: AtomicU64,
}

impl Host {
    pub(super) fn new(index: usize, journal: Arc<Journal>) -> Arc<Self> {
        let (stopped_until, tasks) = Default::default();
        Arc::new(Self { index, journal, clock: Drifting::new(&mut Rng::new()), stopped_until, tasks })
    }

    /// The host of the running task.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(|(host, _)| host.clone()).ok()
    }

    pub(crate) fn now(&self) -> ClientTime {
        ClientTime(self.clock.read(self.journal.now()))
    }

    pub(super) fn stop(&self, thread: Thread, until: u64) {
        self.journal.note(format_args!("host {} stops {thread:?} until {}", self.index, until / 1000));
        self.stopped_until[thread as usize].fetch_max(until, Relaxed);
    }

    pub(super) fn stopped_until(&self, thread: Thread) -> u64 {
        self.stopped_until[thread as usize].load(Relaxed)
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.tasks.load(Relaxed) > 0
    }

    /// Runs `task` on the thread that stands for `runtime`.
    pub(crate) fn spawn_as_on(
        self: Arc<Self>,
        runtime: &Handle,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let is_keeper = keeper::runtime().is_ok_and(|keeper| std::ptr::eq(keeper, runtime));
        self.spawn(if is_keeper { Thread::Keeper } else { Thread::Home }, task);
    }

    pub(super) fn spawn<T: Send + 'static>(
        self: Arc<Self>,
        thread: Thread,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tasks.fetch_add(1, Relaxed);
        tokio::spawn(CURRENT.scope((self.clone(), thread), async move {
            let output = self.schedule(thread, task).await;
            self.tasks.fetch_sub(1, Relaxed);
            output
        }))
    }

    /// Polls `task` only while its thread runs, and now and then lets others go first.
    async fn schedule<T>(&self, thread: Thread, task: impl Future<Output = T>) -> T {
        let (mut task, mut stop) = (pin!(task), pin!(sleep_until(self.journal.instant(0))));
        poll_fn(|cx| {
            let (now, until) = (self.journal.now(), self.stopped_until(thread));
            self.journal.count_poll(now);
            if until == FOR_EVER || self.journal.violation().is_some() {
                return Poll::Pending;
            } else if now < until {
                stop.as_mut().reset(self.journal.instant(until));
                ready!(stop.as_mut().poll(cx));
            } else if fastrand::u8(..8) == 0 {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let polled = catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(cx)));
            self.journal.require(polled.is_ok(), Violation::Panic);
            polled.unwrap_or(Poll::Pending)
        })
        .await
    }
}
