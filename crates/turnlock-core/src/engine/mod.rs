//! The engine: the protocol's [`Client`] behind a mutex, and the tasks that drive it.
//!
//! Requests and guards change the client in place, on their own thread. One
//! *driver* task on the caller's runtime carries its batches and keeps its time.
//! If that runtime stalls, the *keeper* thread runs a second driver.

mod alarm;
mod courier;
mod driver;
mod exit;
mod explain;
pub(crate) mod keeper;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use tokio::time::timeout;
use turnlock_protocol::client::Client;
use turnlock_protocol::{ClientId, ClientTime, Micros, Settings};

use self::driver::Driver;
pub(crate) use self::driver::spawn;
pub(crate) use self::explain::{closed, silent, too_few};
use crate::Error;
use crate::host::{Clock, client_id, this_process};
use crate::voter::{Inbox, Session, Voter};

/// How long a flush waits for a majority to remove the released claims.
const FLUSH: Duration = Duration::from_secs(1);

/// How long anything waits for the rest of the voters, once a majority has answered.
pub(crate) const STRAGGLERS: Duration = Duration::from_millis(25);

/// A builder's choices, checked.
pub(crate) struct Config {
    pub(crate) voters: Vec<Box<dyn Voter>>,
    pub(crate) namespace: Arc<str>,
    pub(crate) settings: Settings,
    pub(crate) lease: Duration,
    pub(crate) clock: Clock,
}

impl Config {
    pub(crate) fn majority(&self) -> usize {
        self.voters.len() / 2 + 1
    }
}

pub(crate) struct Engine {
    pub(crate) config: Config,
    id: ClientId,
    state: Mutex<State>,
    /// Has the keeper look at this engine now.
    alert: Notify,
}

pub(crate) struct State {
    pub(crate) client: Client,
    /// No request is accepted, and the drivers end with the last claim.
    pub(crate) closed: bool,
    /// Probes may replace settings that nobody uses.
    replacing: bool,
    now: ClientTime,
    news: Vec<News>,
    drivers: [Driver; 2],
    /// The keeper's driver has the work, until the caller's runs again.
    stalled: bool,
    /// The shortest lease in use, while the keeper is watching.
    watched: Option<Micros>,
    /// Tasks in [`Engine::until`].
    observers: Vec<Waker>,
}

/// What the roster does not keep about one voter.
#[derive(Clone, Default)]
struct News {
    heard: ClientTime,
    fault: Option<Error>,
    /// The last fault that was an answer.
    refusal: Option<Error>,
    probe_wanted: bool,
}

impl Engine {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        let (id, voters) = (client_id(), config.voters.len());
        let state = State {
            client: Client::new(id, this_process(), config.settings, voters),
            closed: false,
            replacing: false,
            now: ClientTime::default(),
            news: vec![News::default(); voters],
            drivers: Default::default(),
            stalled: false,
            watched: None,
            observers: Vec::new(),
        };
        Arc::new(Self { config, id, state: Mutex::new(state), alert: Notify::new() })
    }

    /// Changes the state, and then wakes whoever has work because of that.
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State, ClientTime) -> T) -> T {
        let mut state = self.state.lock();
        // Read under the lock, so that the client never sees time fall.
        state.now = state.now.max(self.config.clock.now());
        let now = state.now;
        let result = change(&mut state, now);
        let mut wakers: SmallVec<[Waker; 4]> = state.client.woken().collect();
        wakers.extend(state.driver_to_wake());
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    /// Waits until `test` gives something. It runs again at each news of a voter.
    pub(crate) async fn until<T>(&self, mut test: impl FnMut(&mut State, ClientTime) -> Option<T>) -> T {
        poll_fn(|cx| {
            self.with(|state, now| {
                let found = test(state, now);
                if found.is_none() && !state.observers.iter().any(|waker| waker.will_wake(cx.waker())) {
                    state.observers.push(cx.waker().clone());
                }
                found.map_or(Poll::Pending, Poll::Ready)
            })
        })
        .await
    }

    /// Waits a bounded time for the releases that are under way.
    pub(crate) async fn flush(&self) {
        let majority = self.until(|state, _| (state.client.leaving().blocking == 0).then_some(()));
        _ = timeout(FLUSH, majority).await;
        let rest = self.until(|state, _| (state.client.leaving().lingering == 0).then_some(()));
        _ = timeout(STRAGGLERS, rest).await;
    }

    /// The session of a link that takes no pushes.
    pub(crate) fn session(&self) -> Session {
        let Config { namespace, clock, .. } = &self.config;
        Session { namespace: namespace.clone(), client: self.id, clock: clock.clone(), inbox: None }
    }

    /// The session of a link that takes `voter`'s pushes.
    pub(crate) fn listening_session(self: &Arc<Self>, voter: usize) -> Session {
        Session { inbox: Some(self.inbox(voter)), ..self.session() }
    }

    /// Where `voter`'s pushes go.
    pub(crate) fn inbox(self: &Arc<Self>, voter: usize) -> Inbox {
        let engine = Arc::downgrade(self);
        Inbox::new(move |notices| {
            let Some(engine) = engine.upgrade() else { return };
            engine.with(|state, now| {
                // With the drivers gone, nobody would send the release that a stray notice asks for.
                if !state.is_finished() {
                    notices.into_iter().for_each(|notice| state.client.pushed(voter, notice, now));
                }
            });
        })
    }
}

impl State {
    /// Asks every voter to take this client's settings in place of ones that nobody uses.
    pub(crate) fn replace_settings(&mut self) {
        self.replacing = true;
        self.news.iter_mut().for_each(|news| news.probe_wanted = true);
    }

    fn is_finished(&self) -> bool {
        self.closed && self.client.is_idle()
    }
}
