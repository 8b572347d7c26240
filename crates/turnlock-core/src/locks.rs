//! The handle that applications hold.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use turnlock_protocol::client::Failure;

use crate::engine::Engine;
use crate::inspect::{self, Readers};
use crate::request::{All, One, Request, Try};
use crate::{Builder, Error, Holder, LockInfo, Watch};

/// A client of one namespace. Clones share its connections.
///
/// It stays connected until it is closed, or its last clone, request and guard are dropped.
#[derive(Clone)]
pub struct Locks(Arc<Shared>);

struct Shared {
    engine: Arc<Engine>,
    readers: Readers,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.with(|state, _| state.closed = true);
    }
}

impl Locks {
    /// A builder with no voters yet.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Waits for the lock `name`, in the order of asking, and rides out outages.
    ///
    /// Locks are not re-entrant: a task that asks for one it holds waits for itself.
    pub fn lock(&self, name: impl AsRef<str>) -> Request<One> {
        Request::new(self, One(name.as_ref().into()))
    }

    /// Takes the lock `name` if nobody else has or wants it, and otherwise gives `None`.
    pub fn try_lock(&self, name: impl AsRef<str>) -> Request<Try> {
        Request::new(self, Try(name.as_ref().into()))
    }

    /// Waits for all of `names`, and gives all or none. No order of names can deadlock.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Request<All> {
        Request::new(self, All::new(names))
    }

    /// The lease of requests that name none.
    pub fn lease(&self) -> Duration {
        self.engine().config.lease
    }

    /// Who holds and waits for the lock `name`.
    ///
    /// This is a view for people, and may be out of date at once. Only a guard says that a lock is held.
    ///
    /// # Errors
    ///
    /// `Unreachable` or `Refused` if no majority answers; `InvalidInput`; `Closed`.
    ///
    /// # Cancel safety
    ///
    /// It only reads.
    pub async fn status(&self, name: impl AsRef<str>) -> Result<LockInfo, Error> {
        inspect::status(self, name.as_ref().into()).await
    }

    /// The [`status`](Self::status) of every lock in use whose name begins with `prefix`, by name.
    ///
    /// # Errors
    ///
    /// `Unreachable` or `Refused` if no majority answers; `Closed`.
    ///
    /// # Cancel safety
    ///
    /// It only reads.
    pub async fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<LockInfo>, Error> {
        inspect::list(self, prefix.as_ref().into()).await
    }

    /// A stream of the holders of `name`: as they are now, and then after each change.
    pub fn watch(&self, name: impl AsRef<str>) -> Watch {
        Watch::new(self.clone(), name.as_ref().into())
    }

    /// Takes the lock `name` from its holders, and returns who they were.
    ///
    /// They are told at once, or at their next renewal where the store cannot push to them, and
    /// their leases are renewed no more. The lock moves on when they drop their guards or those
    /// leases end, so there are never two holders.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status). After an error the holders may or may not be revoked.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the holders may or may not be revoked.
    pub async fn revoke(&self, name: impl AsRef<str>) -> Result<Vec<Holder>, Error> {
        inspect::revoke(self, name.as_ref().into()).await
    }

    /// Ends every wait, refuses new requests on every clone, and waits up to a second for
    /// queued releases. Live guards stay held; the connections close with the last of them.
    ///
    /// # Cancel safety
    ///
    /// Once the future has been polled, the locks are closed and the releases go on.
    pub async fn close(&self) {
        self.engine().with(|state, now| {
            state.closed = true;
            state.client.fail_waiting(Failure::Closed, now, now);
        });
        self.readers().disconnect();
        self.engine().flush().await;
    }

    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self(Arc::new(Shared { readers: Readers::new(&engine), engine }))
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    pub(crate) fn readers(&self) -> &Readers {
        &self.0.readers
    }
}

impl fmt::Debug for Locks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.engine().config;
        let voters: Vec<_> = config.voters.iter().map(|voter| voter.address()).collect();
        f.debug_struct("Locks").field("voters", &voters).field("namespace", &config.namespace).finish()
    }
}
