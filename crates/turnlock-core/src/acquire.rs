//! The future of one request, from its claim to its guard.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};
use tracing::Span;
use turnlock_protocol::client::{Failure, Patience, RequestId};
use turnlock_protocol::{ClientTime, Micros, Name, Terms};

use crate::engine::{State, closed};
use crate::error::readable;
use crate::mistake::Mistake;
use crate::{Error, ErrorKind, Guard, Locks, Token, observe};

/// A request's timeout, and when it began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<(ClientTime, Micros)>);

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>, locks: &Locks) -> Self {
        Self(timeout.map(|timeout| (locks.engine().config.clock.now(), timeout.into())))
    }

    /// The patience of a request that `waits` for other holders, or does not.
    pub(crate) fn patience(self, waits: bool) -> Patience {
        match (self.0, waits) {
            (Some((_, Micros::ZERO)), _) | (None, false) => Patience::Try,
            (Some(_), false) => Patience::TryWhenReady,
            (_, true) => Patience::Wait,
        }
    }

    /// When a wait ends. One attempt has bounds of its own.
    fn end(self) -> Option<ClientTime> {
        self.0.filter(|(_, timeout)| *timeout > Micros::ZERO).map(|(start, timeout)| start + timeout)
    }

    pub(crate) fn timed_out(self, name: &str) -> Error {
        let timeout = readable(self.0.map_or(Micros::ZERO, |(_, timeout)| timeout));
        Error::new(ErrorKind::TimedOut, format!("timed out after {timeout} waiting for the lock {name:?}"))
    }
}

#[derive(Debug)]
pub(crate) struct Acquire {
    locks: Locks,
    name: Name,
    terms: Result<Terms, Error>,
    patience: Patience,
    deadline: Deadline,
    sleep: Option<Pin<Box<Sleep>>>,
    /// The request under way, and when it was made.
    request: Option<(RequestId, ClientTime)>,
    span: Span,
}

enum Step {
    Granted { request: RequestId, token: Token, asked: ClientTime, now: ClientTime },
    Failed(Failure),
    Waiting(ClientTime),
}

impl Acquire {
    pub(crate) fn new(
        locks: Locks,
        name: Name,
        terms: Result<Terms, Error>,
        patience: Patience,
        deadline: Deadline,
    ) -> Self {
        let span = tracing::debug_span!(target: "turnlock", "acquire", name = &*name);
        Self { locks, name, terms, patience, deadline, sleep: None, request: None, span }
    }

    /// Makes the claim now rather than at the first poll, so that many can travel together.
    pub(crate) fn start(mut self) -> Self {
        if let Ok(terms) = &self.terms {
            self.request = self.locks.engine().with(|state, now| self.ask(terms, state, now));
        }
        self
    }

    fn ask(&self, terms: &Terms, state: &mut State, now: ClientTime) -> Option<(RequestId, ClientTime)> {
        if state.closed {
            return None;
        }
        self.locks.engine().watch_for(terms.lease, state);
        Some((state.client.request(self.name.clone(), terms.clone(), self.patience, now), now))
    }

    /// Returns the step, and the request that is still under way after it.
    fn step(
        &self,
        terms: &Terms,
        cx: &Context<'_>,
        state: &mut State,
        now: ClientTime,
    ) -> (Step, Option<(RequestId, ClientTime)>) {
        let mut under_way = self.request;
        loop {
            let Some((request, asked)) = under_way.take().or_else(|| self.ask(terms, state, now)) else {
                return (Step::Failed(Failure::Closed), None);
            };
            let failure = match state.client.poll_grant(request, cx.waker(), now) {
                Poll::Ready(Ok(Some(token))) => return (Step::Granted { request, token, asked, now }, None),
                // It had the lock and lost it before this task ran.
                Poll::Ready(Ok(None)) => None,
                Poll::Ready(Err(failure)) => Some(failure),
                Poll::Pending if self.deadline.end().is_none_or(|end| now < end) => {
                    return (Step::Waiting(now), Some((request, asked)));
                }
                Poll::Pending => Some(state.client.obstacle(request, now)),
            };
            state.client.finish(request, now);
            if let Some(failure) = failure {
                return (Step::Failed(failure), None);
            }
        }
    }

    fn poll_guard(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Guard>, Error>> {
        let (terms, engine) = (self.terms.as_ref().map_err(Error::clone)?, self.locks.engine());
        let step;
        (step, self.request) = engine.with(|state, now| self.step(terms, cx, state, now));
        Poll::Ready(match step {
            Step::Granted { request, token, asked, now } => {
                observe::acquired(&self.name, token, now.since(asked));
                Ok(Some(Guard::new(self.locks.clone(), self.name.clone(), request, token, now)))
            }
            Step::Failed(Failure::Busy) => Ok(None),
            Step::Failed(Failure::Closed) => Err(closed()),
            Step::Failed(failure) => Err(engine.explain(failure, &format!("{:?} was not taken", self.name))),
            Step::Waiting(now) => {
                if let Some(end) = self.deadline.end() {
                    let alarm = self.sleep.get_or_insert_with(|| Box::pin(sleep(end.since(now).into())));
                    ready!(alarm.as_mut().poll(cx));
                    self.sleep = None;
                    cx.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
        })
    }
}

impl Future for Acquire {
    /// `None` if the lock is busy.
    type Output = Result<Option<Guard>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let _entered = self.span.clone().entered();
        let outcome = ready!(self.poll_guard(cx));
        Poll::Ready(outcome.inspect_err(|error| observe::failed(&self.name, error)))
    }
}

impl Drop for Acquire {
    fn drop(&mut self) {
        if let Some((request, _)) = self.request
            && !Mistake::CancelKeepsClaim.is_made()
        {
            self.locks.engine().with(|state, now| state.client.finish(request, now));
        }
    }
}

/// The future of [`Locks::lock`]. [`Request`](crate::request::Request) has its errors and cancel safety.
#[must_use = "futures do nothing unless polled"]
#[derive(Debug)]
pub struct LockFuture(pub(crate) Acquire);

impl Future for LockFuture {
    type Output = Result<Guard, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let guard = ready!(Pin::new(&mut self.0).poll(cx))?;
        let Acquire { name, deadline, .. } = &self.0;
        Poll::Ready(
            guard.ok_or_else(|| deadline.timed_out(name)).inspect_err(|error| observe::failed(name, error)),
        )
    }
}

/// The future of [`Locks::try_lock`]. [`Request`](crate::request::Request) has its errors and cancel safety.
#[must_use = "futures do nothing unless polled"]
#[derive(Debug)]
pub struct TryLockFuture(pub(crate) Acquire);

impl Future for TryLockFuture {
    type Output = Result<Option<Guard>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let guard = ready!(Pin::new(&mut self.0).poll(cx))?;
        if guard.is_none() {
            observe::busy(&self.0.name);
        }
        Poll::Ready(Ok(guard))
    }
}
