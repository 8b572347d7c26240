//! The task that keeps the client's time, and runs a courier for each voter.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;
use turnlock_protocol::ClientTime;

use super::alarm::Alarm;
use super::courier::Courier;
use super::{Engine, State};
use crate::host;

/// Whose runtime a driver is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Home,
    Keeper,
}

/// What others need to know of a driver.
#[derive(Default)]
pub(super) struct Driver {
    /// Taken to wake it, so `None` means that it has work to do.
    pub(super) waker: Option<Waker>,
    /// When it wakes by itself.
    due: Option<ClientTime>,
    /// The voters whose couriers wait for something to send, a bit each.
    pub(super) hungry: u64,
    pub(super) polls: u64,
}

impl State {
    /// The driver that has the work.
    pub(super) fn role(&self) -> Role {
        if self.stalled { Role::Keeper } else { Role::Home }
    }

    fn note_running(&mut self, role: Role) {
        self.stalled &= role == Role::Keeper;
    }

    pub(super) fn has_mail(&self, voter: usize) -> bool {
        self.client.has_unsent(voter) || self.news[voter].probe_wanted
    }

    pub(super) fn driver_to_wake(&mut self) -> Option<Waker> {
        let role = self.role() as usize;
        let driver = &self.drivers[role];
        driver.waker.as_ref()?;
        let mail = (0..self.news.len()).any(|voter| driver.hungry >> voter & 1 == 1 && self.has_mail(voter));
        let earlier = self.client.next_tick().is_some_and(|tick| driver.due.is_none_or(|due| tick < due));
        let wanted = mail || earlier || self.is_finished();
        self.drivers[role].waker.take_if(|_| wanted)
    }
}

/// Starts the driver on the caller's runtime.
pub(crate) fn spawn(engine: &Arc<Engine>, runtime: &Handle) {
    struct Home(Arc<Engine>);
    impl Drop for Home {
        fn drop(&mut self) {
            self.0.hand_to_keeper();
        }
    }
    let home = Home(engine.clone());
    host::spawn(runtime, async move { drive(&home.0, Role::Home).await });
}

/// Drives the client until it is closed and has no claim left.
pub(super) async fn drive(engine: &Arc<Engine>, role: Role) {
    let voters = 0..engine.config.voters.len();
    let mut couriers: Vec<_> =
        voters.map(|voter| Box::pin(Courier::new(engine, role, voter).run())).collect();
    let mut alarm = Alarm::new();
    poll_fn(|cx| {
        engine.with(|state, now| {
            state.note_running(role);
            let driver = &mut state.drivers[role as usize];
            (driver.waker, driver.polls) = (None, driver.polls + 1);
            // The keeper knows a stall by the ticks that are overdue, so its idle driver must leave them.
            if state.role() == role {
                state.client.tick(now);
            }
        });
        for courier in &mut couriers {
            _ = courier.as_mut().poll(cx);
        }
        rest(engine, role, &mut alarm, cx)
    })
    .await;
}

/// Leaves the driver's waker, after which `Engine::with` wakes it for any work that came meanwhile.
fn rest(engine: &Engine, role: Role, alarm: &mut Alarm, cx: &mut Context<'_>) -> Poll<()> {
    let (tick, now, finished) = engine.with(|state, now| {
        // The keeper may have stepped in during this poll. A paused clock would not wait for it.
        state.note_running(role);
        let tick = state.client.next_tick().filter(|_| state.role() == role);
        let pending = alarm.set_for.filter(|&set_for| set_for > now);
        let driver = &mut state.drivers[role as usize];
        (driver.waker, driver.due) = (Some(cx.waker().clone()), pending.into_iter().chain(tick).min());
        (driver.due, now, state.is_finished())
    });
    if tick.is_some_and(|tick| alarm.poll(tick, now, cx).is_ready()) {
        cx.waker().wake_by_ref();
    }
    if finished { Poll::Ready(()) } else { Poll::Pending }
}
