//! Carries batches to one voter and answers back, and reconnects when that fails.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};
use turnlock_protocol::{Answer, Batch, ClientTime, Micros};

use super::alarm::Alarm;
use super::driver::Role;
use super::explain::silent;
use super::{Engine, State};
use crate::voter::Link;
use crate::{Error, ErrorKind, observe};

/// How often an idle link is probed, so that neither end nor a firewall forgets it.
const HEARTBEAT: Micros = Micros::millis(30_000);

/// The longest gap between attempts to connect, while nothing waits to be sent.
const IDLE_RETRY: Duration = Duration::from_secs(5);

const FIRST_PATIENCE: Micros = Micros::millis(2_000);
const MAX_PATIENCE: Micros = Micros::millis(5_000);

/// If it was this task that stalled, the answer is there and only has to be read.
const LAST_CHANCE: Micros = Micros::millis(20);

/// A batch under way.
type Flight<'a> = BoxFuture<'a, (Result<Answer, Error>, Batch)>;

pub(super) struct Courier<'a> {
    engine: &'a Arc<Engine>,
    role: Role,
    voter: usize,
    /// How long the last connection took to open, which bounds a round trip.
    handshake: Option<Micros>,
    /// When the attempt to connect began, or the batch was sent that failed.
    tried: ClientTime,
    /// Timeouts since the last answer to a real batch. Each doubles the patience.
    timeouts: u32,
    backoff: ExponentialBackoff,
}

fn backoff() -> ExponentialBackoff {
    let (least, most) = (Duration::from_millis(5), Duration::from_millis(250));
    ExponentialBuilder::new()
        .with_min_delay(least)
        .with_max_delay(most)
        .without_max_times()
        .with_jitter()
        .build()
}

impl<'a> Courier<'a> {
    pub(super) fn new(engine: &'a Arc<Engine>, role: Role, voter: usize) -> Self {
        Self {
            engine,
            role,
            voter,
            handshake: None,
            tried: ClientTime::default(),
            timeouts: 0,
            backoff: backoff(),
        }
    }

    pub(super) async fn run(mut self) -> Infallible {
        let address = self.engine.config.voters[self.voter].address();
        loop {
            let error = match self.connect().await {
                Ok(link) => {
                    observe::voter_up(&address);
                    self.carry(&*link).await
                }
                Err(error) => error,
            };
            let again = self.engine.with(|state, now| self.note_failure(&error, state, now));
            observe::voter_failed(&address, &error, again);
            self.pause().await;
        }
    }

    /// Opens a link, and tells the voter of every claim: it may have forgotten them.
    async fn connect(&mut self) -> Result<Box<dyn Link>, Error> {
        let engine = self.engine;
        let (probe, patience) = engine.with(|state, now| {
            // Mail must not wake a courier that cannot take it, whatever an earlier one left here.
            self.set_hungry(false, state);
            let least = if state.client.is_idle() { FIRST_PATIENCE } else { Micros::ZERO };
            (state.client.probe(now), self.patience(state).max(least))
        });
        self.tried = probe.sent;
        let open = async {
            let link = engine.config.voters[self.voter].connect(engine.listening_session(self.voter)).await?;
            let answer = link.exchange(&probe).await?;
            Ok((link, answer))
        };
        let (link, answer) = timeout(patience.into(), open).await.map_err(|_| self.timed_out(patience))??;
        engine.with(|state, now| {
            self.handshake = Some(now.since(probe.sent));
            self.note_answer(&probe, answer, state, now);
            state.client.resend(self.voter);
        });
        Ok(link)
    }

    /// Exchanges batches until the link fails.
    async fn carry(&mut self, link: &dyn Link) -> Error {
        let (mut flights, width) = (VecDeque::<Flight>::new(), link.width());
        let (mut alarm, mut last_chance) = (Alarm::new(), None);
        // The last answer, or the sending of a batch on a link that had none under way.
        let mut progress = self.engine.config.clock.now();
        poll_fn(|cx| {
            let mut at = 0;
            loop {
                let mut landed = None;
                while let Some(flight) = flights.get_mut(at).filter(|_| landed.is_none()) {
                    match flight.as_mut().poll(cx) {
                        Poll::Ready((Ok(answer), batch)) => {
                            landed = flights.remove(at).map(|_| (batch, answer))
                        }
                        Poll::Ready((Err(error), batch)) => {
                            self.tried = batch.sent;
                            return Poll::Ready(error);
                        }
                        Poll::Pending => at += 1,
                    }
                }
                let (next, patience, now) = self.engine.with(|state, now| {
                    if let Some((batch, answer)) = landed {
                        (progress, last_chance) = (now, None);
                        (self.timeouts, self.backoff) = (0, backoff());
                        self.note_answer(&batch, answer, state, now);
                    }
                    state.news[self.voter].probe_wanted |= now.since(progress) >= HEARTBEAT;
                    (self.next_batch(flights.len() < width, state, now), self.patience(state), now)
                });
                if let Some(mut batch) = next {
                    progress = if flights.is_empty() { now } else { progress };
                    flights.push_back(Box::pin(async { (link.exchange_reachable(&mut batch).await, batch) }));
                }
                if at < flights.len() {
                    continue;
                }
                let limit = if flights.is_empty() { HEARTBEAT } else { patience };
                std::task::ready!(alarm.poll(last_chance.unwrap_or(progress + limit), now, cx));
                if flights.is_empty() {
                    // A heartbeat is due, and is the other driver's to send.
                    progress = now;
                } else if last_chance.replace(now + LAST_CHANCE).is_some() {
                    return Poll::Ready(self.timed_out(patience));
                }
            }
        })
        .await
    }

    fn next_batch(&self, has_room: bool, state: &mut State, now: ClientTime) -> Option<Batch> {
        self.set_hungry(has_room, state);
        if !has_room || state.role() != self.role {
            return None;
        }
        let probe_wanted = std::mem::take(&mut state.news[self.voter].probe_wanted);
        state.client.next_batch(self.voter, now).or_else(|| {
            let replace = || state.replacing && state.client.roster().may_replace();
            probe_wanted.then(|| Batch { replace: replace(), ..state.client.probe(now) })
        })
    }

    /// Waits before the next attempt: briefly if there is something to send.
    async fn pause(&mut self) {
        let lease = self.engine.with(|state, _| self.lease(state));
        sleep(self.backoff.next().unwrap_or_default().min(lease.part(4).into())).await;
        let wanted = poll_fn(|_| {
            self.engine.with(|state, _| {
                let heard = state.news.iter().filter(|news| news.heard > ClientTime::default()).count();
                let connecting = heard < state.client.roster().majority();
                let wanted = connecting || !state.client.is_idle() || state.has_mail(self.voter);
                self.set_hungry(!wanted, state);
                if wanted { Poll::Ready(()) } else { Poll::Pending }
            })
        });
        _ = timeout(IDLE_RETRY, wanted).await;
    }

    fn set_hungry(&self, hungry: bool, state: &mut State) {
        let bits = &mut state.drivers[self.role as usize].hungry;
        *bits = *bits & !(1 << self.voter) | u64::from(hungry) << self.voter;
    }

    fn lease(&self, state: &State) -> Micros {
        state.watched.unwrap_or(self.engine.config.lease.into())
    }

    /// How long a link may be silent: little enough to reconnect and renew within the lease.
    fn patience(&self, state: &State) -> Micros {
        let lease = self.lease(state);
        let for_lease = lease.part(8).max(lease.part(3).min(Micros::millis(250))).min(FIRST_PATIENCE);
        let for_distance = self.handshake.map_or(0, |handshake| 3 * handshake.0);
        Micros(for_lease.0.max(for_distance) << self.timeouts.min(8)).min(MAX_PATIENCE)
    }

    fn timed_out(&mut self, patience: Micros) -> Error {
        self.timeouts += 1;
        silent(patience.into())
    }

    fn note_answer(&self, batch: &Batch, answer: Answer, state: &mut State, now: ClientTime) {
        state.client.answered(self.voter, batch, answer, now);
        state.news[self.voter].heard = now;
        state.observers.drain(..).for_each(Waker::wake);
    }

    /// Returns whether the voter had already failed.
    fn note_failure(&self, error: &Error, state: &mut State, now: ClientTime) -> bool {
        let again = super::explain::is_out(state.client.roster().health()[self.voter]);
        self.set_hungry(false, state);
        let (news, refusing) = (&mut state.news[self.voter], error.kind() != ErrorKind::Unreachable);
        news.fault = Some(error.clone());
        if refusing {
            news.refusal = Some(error.clone());
        }
        state.client.failed(self.voter, refusing, self.tried, now);
        state.observers.drain(..).for_each(Waker::wake);
        again
    }
}
