//! A timer for a deadline that keeps moving.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};
use turnlock_protocol::ClientTime;

/// Resetting a timer for each lock would cost more than the lock. This one is
/// moved only to an earlier time, and otherwise goes off early, to no effect.
pub(super) struct Alarm {
    sleep: Pin<Box<Sleep>>,
    pub(super) set_for: Option<ClientTime>,
}

impl Alarm {
    pub(super) fn new() -> Self {
        Self { sleep: Box::pin(sleep(Duration::ZERO)), set_for: None }
    }

    /// Ready if `due` has come. Otherwise the task is woken by then.
    pub(super) fn poll(&mut self, due: ClientTime, now: ClientTime, cx: &mut Context<'_>) -> Poll<()> {
        if now >= due {
            return Poll::Ready(());
        }
        if self.set_for.is_none_or(|set_for| due < set_for) || self.sleep.is_elapsed() {
            self.set_for = Some(due);
            self.sleep.as_mut().reset(Instant::now() + due.since(now).into());
        }
        if self.sleep.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
