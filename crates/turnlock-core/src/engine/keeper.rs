//! The process's one background thread, which steps in for a runtime that is blocked or gone.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, timeout};
use turnlock_protocol::{ClientTime, Micros};

use super::driver::{Role, drive};
use super::{Engine, State, exit};
use crate::mistake::Mistake;
use crate::{Error, ErrorKind, host, observe};

/// The longest gap between two looks at an engine that has claims.
const LOOK: Micros = Micros::millis(50);

/// How long the keeper's links outlast their use, and its watch an engine's last claim.
const LINGER: Duration = Duration::from_secs(2);

static RUNTIME: OnceLock<Handle> = OnceLock::new();

/// The keeper's runtime. The first call starts the thread.
pub(crate) fn runtime() -> Result<&'static Handle, Error> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if let Some(handle) = RUNTIME.get() {
        return Ok(handle);
    }
    let start = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("turnlock".into())
            .spawn(move || runtime.block_on(pending::<()>()))?;
        std::io::Result::Ok(handle)
    };
    let refused = |error| Error::new(ErrorKind::Refused, format!("cannot start the renewal thread: {error}"));
    let handle = start().map_err(refused)?;
    exit::flush_at_exit();
    Ok(RUNTIME.get_or_init(|| handle))
}

pub(super) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    if let Some(runtime) = RUNTIME.get() {
        host::spawn(runtime, task);
    }
}

impl Engine {
    /// Has the keeper watch, closely enough for `lease`.
    pub(crate) fn watch_for(self: &Arc<Self>, lease: Micros, state: &mut State) {
        if state.watched.is_some_and(|shortest| shortest <= lease) {
            return;
        }
        if state.watched.replace(lease).is_some() {
            self.alert.notify_one();
        } else {
            exit::enrol(self);
            spawn(watch(self.clone()));
        }
    }

    /// Gives the keeper the work at once, with whatever the caller's runtime had under way.
    pub(super) fn hand_to_keeper(&self) {
        let mut state = self.state.lock();
        (0..self.config.voters.len()).for_each(|voter| state.client.resend(voter));
        state.stalled = true;
        self.alert.notify_one();
    }
}

/// The home driver's count of polls, if it had been woken and had not yet run at the last look.
type Unserved = Option<u64>;

impl State {
    /// Notes whether the home driver has stalled. Returns the gap until the next look.
    fn look(&mut self, unserved: &mut Unserved, now: ClientTime) -> Micros {
        let gap = self.watched.map_or(LOOK, |lease| lease.part(10).min(LOOK));
        let home = &self.drivers[Role::Home as usize];
        let before = std::mem::replace(unserved, home.waker.is_none().then_some(home.polls));
        let overdue = self.client.next_tick().is_some_and(|tick| now.since(tick) > gap);
        self.stalled |= overdue || (before.is_some() && before == *unserved);
        gap
    }
}

async fn watch(engine: Arc<Engine>) {
    let (mut unserved, mut driver) = (None, None);
    let (mut last_claim, mut last_stall) = (Instant::now(), Instant::now());
    loop {
        let look = engine.with(|state, now| {
            if !state.client.is_idle() {
                last_claim = Instant::now();
            } else if state.closed || last_claim.elapsed() > LINGER {
                state.watched = None;
                return None;
            }
            let gap = state.look(&mut unserved, now);
            Some((gap, state.stalled))
        });
        let Some((gap, stalled)) = look else { break };
        if stalled && !Mistake::NoKeeper.is_made() {
            last_stall = Instant::now();
            driver.get_or_insert_with(|| {
                observe::keeper_steps_in();
                Box::pin(drive(&engine, Role::Keeper))
            });
        } else if last_stall.elapsed() > LINGER {
            driver = None;
        }
        let pause = timeout(gap.into(), engine.alert.notified());
        match &mut driver {
            Some(driving) => tokio::select! {
                biased;
                _ = pause => {}
                () = driving => driver = None,
            },
            None => _ = pause.await,
        }
    }
}
