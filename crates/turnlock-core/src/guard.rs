//! A held lock.

use std::fmt;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use turnlock_protocol::client::{Client, RequestId};
use turnlock_protocol::{ClientTime, Micros, Name};

use crate::{Error, ErrorKind, Locks, Loss, Token, observe};

/// A lock, which is renewed for as long as this lives, and released when it is dropped.
///
/// Dropping it never blocks: the release is queued, and a normal exit of the
/// process waits up to a second for that queue.
#[must_use = "dropping a guard releases its lock"]
pub struct Guard {
    locks: Locks,
    name: Name,
    request: RequestId,
    token: Token,
    since: ClientTime,
    /// Lets any number of tasks wait in `lost`, on the one waker that the client keeps.
    bell: OnceLock<Arc<Bell>>,
    loss_reported: AtomicBool,
    released: bool,
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl Guard {
    pub(crate) fn new(locks: Locks, name: Name, request: RequestId, token: Token, since: ClientTime) -> Self {
        let (bell, loss_reported) = Default::default();
        Self { locks, name, request, token, since, bell, loss_reported, released: false }
    }

    /// The lock's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The fencing token. A resource that refuses tokens below the highest it
    /// has seen is safe even from a holder that was paused past its lease.
    pub fn token(&self) -> Token {
        self.token
    }

    /// Whether the lock is held, by this process's own clock. Once false, it stays false.
    pub fn is_held(&self) -> bool {
        self.check(None).is_ok()
    }

    /// How long the lock is sure to be held, even if no renewal succeeds. Zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.check(None).unwrap_or_default().into()
    }

    /// Waits until the lock is lost, which is before anyone else can be granted it.
    ///
    /// # Cancel safety
    ///
    /// It only waits, and may be called again.
    pub async fn lost(&self) -> Loss {
        let bell = self.bell.get_or_init(Arc::default);
        loop {
            let rung = bell.0.notified();
            match self.check(Some(&bell.clone().into())) {
                Ok(_) => rung.await,
                Err(loss) => return loss,
            }
        }
    }

    /// Releases the lock, and waits until a majority has removed the claim or
    /// the next task of this process has the lock.
    ///
    /// # Errors
    ///
    /// `Lost` if the lock had been lost. `Unreachable` or `Refused` if no majority
    /// confirms within 3 s; the lock is then free when its lease ends, at the latest.
    ///
    /// # Cancel safety
    ///
    /// The lock is released even if the future is dropped.
    pub async fn release(mut self) -> Result<(), Error> {
        let held = self.let_go();
        self.confirm(held).await
    }

    /// Releases after work that gave `value`, which stands unless the lock was lost.
    pub(crate) async fn release_after<T>(self, value: T) -> Result<T, Error> {
        match self.release().await {
            Err(error) if error.kind() == ErrorKind::Lost => Err(error),
            _ => Ok(value),
        }
    }

    /// Queues the release. Returns whether the lock was held until then.
    pub(crate) fn let_go(&mut self) -> Result<(), Loss> {
        self.released = true;
        self.end(Client::release)
    }

    pub(crate) async fn confirm(&self, held: Result<(), Loss>) -> Result<(), Error> {
        let engine = self.locks.engine();
        let confirmed = if held == Err(Loss::Expired) {
            Ok(())
        } else {
            poll_fn(|cx| engine.with(|state, _| state.client.poll_release(self.request, cx.waker()))).await
        };
        held.map_err(|loss| self.lost_error(loss))?;
        confirmed.map_err(|failure| {
            engine.explain(failure, &format!("{:?} may stay locked until its lease ends", self.name))
        })
    }

    pub(crate) fn lost_error(&self, loss: Loss) -> Error {
        Error::new(ErrorKind::Lost, format!("the lock {:?} was lost: {loss}", self.name))
    }

    fn check(&self, listener: Option<&Waker>) -> Result<Micros, Loss> {
        let remaining = self.locks.engine().with(|state, now| {
            listener.inspect(|waker| state.client.listen(self.request, waker));
            state.client.remaining(self.request, now)
        });
        remaining.inspect_err(|&loss| self.report(loss))
    }

    fn end(&self, end: fn(&mut Client, RequestId, ClientTime)) -> Result<(), Loss> {
        let (remaining, now) = self.locks.engine().with(|state, now| {
            let remaining = state.client.remaining(self.request, now);
            end(&mut state.client, self.request, now);
            (remaining, now)
        });
        observe::released(&self.name, self.token, now.since(self.since));
        remaining.map(drop).inspect_err(|&loss| self.report(loss))
    }

    fn report(&self, loss: Loss) {
        if !self.loss_reported.swap(true, Relaxed) {
            observe::lost(&self.name, self.token, loss);
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.released {
            self.locks.engine().with(|state, now| state.client.finish(self.request, now));
        } else {
            _ = self.end(Client::finish);
        }
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("name", &self.name).field("token", &self.token.get()).finish()
    }
}
