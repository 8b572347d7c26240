//! One end of an authenticated connection, whatever carries it.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker, ready};

use bytes::BytesMut;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, frames, limits};

/// Moves a stream of bytes each way. Dropping it tells the other end.
pub(crate) trait Carrier: Send {
    /// Takes what it can from `outgoing`, and has `cx` woken when there is more to do.
    fn send(&mut self, cx: &mut Context<'_>, outgoing: &mut BytesMut) -> Result<(), Error>;

    /// Reads once from the network, which may or may not add to `incoming`.
    fn poll_receive(&mut self, cx: &mut Context<'_>, incoming: &mut BytesMut) -> Poll<Result<(), Error>>;
}

/// What a server sends.
#[derive(Serialize, Deserialize)]
pub(crate) enum Served<R, P> {
    Reply(R),
    Push(P),
}

/// One task receives. Any task sends, straight to the socket: waking the receiving task to
/// do it would add a hop to every round trip.
pub(crate) struct Connection(Mutex<Result<Open, Error>>);

struct Open {
    carrier: Box<dyn Carrier>,
    incoming: BytesMut,
    outgoing: BytesMut,
    /// The receiving task, which also finishes what a sender could not.
    receiver: Waker,
}

impl Connection {
    pub(crate) fn new(carrier: Box<dyn Carrier>) -> Self {
        let (incoming, outgoing) = Default::default();
        Self(Mutex::new(Ok(Open { carrier, incoming, outgoing, receiver: Waker::noop().clone() })))
    }

    /// Leaves a message to go with the next that is sent, or when there is nothing to receive.
    pub(crate) fn queue(&self, encoded: &[u8]) -> Result<(), Error> {
        self.with(|open| open.queue(encoded))
    }

    pub(crate) fn send(&self, encoded: &[u8]) -> Result<(), Error> {
        self.with(|open| open.queue(encoded).and_then(|()| open.flush()))
    }

    pub(crate) async fn receive<T: DeserializeOwned>(&self, limit: usize) -> Result<T, Error> {
        poll_fn(|cx| {
            let polled = self.with(|open| match open.poll_receive(cx, limit) {
                Poll::Ready(message) => message.map(Poll::Ready),
                Poll::Pending => Ok(Poll::Pending),
            });
            polled.map_or_else(|error| Poll::Ready(Err(error)), |message| message.map(Ok))
        })
        .await
    }

    /// Why the connection ended.
    pub(crate) fn error(&self) -> Error {
        self.0.lock().as_ref().err().cloned().unwrap_or(Error::Closed)
    }

    pub(crate) fn close(&self) {
        _ = self.with(|_| Err::<(), _>(Error::Closed));
    }

    /// Any error ends the connection.
    fn with<T>(&self, act: impl FnOnce(&mut Open) -> Result<T, Error>) -> Result<T, Error> {
        let mut state = self.0.lock();
        let result = act(state.as_mut().map_err(|error| error.clone())?);
        if let Err(error) = &result
            && let Ok(open) = std::mem::replace(&mut *state, Err(error.clone()))
        {
            drop(state);
            open.receiver.wake();
        }
        result
    }
}

impl Open {
    fn queue(&mut self, encoded: &[u8]) -> Result<(), Error> {
        if self.outgoing.len() > limits::BACKLOG {
            return Err(Error::Backlog);
        }
        frames::put(encoded, &mut self.outgoing);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.carrier.send(&mut Context::from_waker(&self.receiver), &mut self.outgoing)?;
        frames::shrink(&mut self.outgoing);
        Ok(())
    }

    fn poll_receive<T: DeserializeOwned>(
        &mut self,
        cx: &mut Context<'_>,
        limit: usize,
    ) -> Poll<Result<T, Error>> {
        self.receiver.clone_from(cx.waker());
        loop {
            if let Some(message) = frames::take(&mut self.incoming, limit)? {
                return Poll::Ready(Ok(message));
            }
            self.flush()?;
            ready!(self.carrier.poll_receive(cx, &mut self.incoming))?;
        }
    }
}
