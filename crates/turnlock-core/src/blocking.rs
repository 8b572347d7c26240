//! The same locks, for programs with no async runtime.
//!
//! Turnlock's background thread does the I/O, and each call blocks its own
//! thread. That works inside a runtime too, at the cost of blocking it.
//!
//! ```
//! use turnlock_core::{MemoryVoter, blocking::Locks};
//!
//! let locks = Locks::connect(turnlock_core::Locks::builder().voter(MemoryVoter::new()))?;
//! let guard = locks.lock("x").wait()?;
//! assert!(locks.try_lock("x").wait()?.is_none());
//! guard.release()?;
//! # Ok::<(), turnlock_core::Error>(())
//! ```

use std::time::Duration;

use futures_util::StreamExt;

use crate::engine::keeper;
use crate::request::{All, One, Request, Try};
use crate::{Builder, Error, Holder, LockInfo, Loss, Token};

/// Polls on this thread, with the keeper's timers and sockets.
fn wait<F: IntoFuture>(future: F) -> F::Output {
    // It started before any `Locks` was made, and if it cannot start, `connect` says so.
    let _context = keeper::runtime().map(|runtime| runtime.enter());
    // The budget of a task that this may be called from would never be renewed.
    pollster::block_on(tokio::task::coop::unconstrained(future.into_future()))
}

/// Marks a request that is finished with `wait`.
#[derive(Debug)]
pub enum Blocking {}

/// A blocking [`Locks`](crate::Locks). Each method does what its namesake there does, with the same errors.
#[derive(Clone, Debug)]
pub struct Locks(crate::Locks);

impl Locks {
    /// Connects with a builder's voters and options.
    ///
    /// # Errors
    ///
    /// As for [`Builder::connect`].
    pub fn connect(builder: Builder) -> Result<Self, Error> {
        keeper::runtime()?;
        wait(builder.connect()).map(Self)
    }

    /// See [`Locks::lock`](crate::Locks::lock).
    pub fn lock(&self, name: impl AsRef<str>) -> Request<One, Blocking> {
        self.0.lock(name).flavored()
    }

    /// See [`Locks::try_lock`](crate::Locks::try_lock).
    pub fn try_lock(&self, name: impl AsRef<str>) -> Request<Try, Blocking> {
        self.0.try_lock(name).flavored()
    }

    /// See [`Locks::lock_all`](crate::Locks::lock_all).
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Request<All, Blocking> {
        self.0.lock_all(names).flavored()
    }

    /// See [`Locks::lease`](crate::Locks::lease).
    pub fn lease(&self) -> Duration {
        self.0.lease()
    }

    /// See [`Locks::status`](crate::Locks::status).
    pub fn status(&self, name: impl AsRef<str>) -> Result<LockInfo, Error> {
        wait(self.0.status(name))
    }

    /// See [`Locks::list`](crate::Locks::list).
    pub fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<LockInfo>, Error> {
        wait(self.0.list(prefix))
    }

    /// See [`Locks::watch`](crate::Locks::watch).
    pub fn watch(&self, name: impl AsRef<str>) -> Watch {
        Watch(self.0.watch(name))
    }

    /// See [`Locks::revoke`](crate::Locks::revoke).
    pub fn revoke(&self, name: impl AsRef<str>) -> Result<Vec<Holder>, Error> {
        wait(self.0.revoke(name))
    }

    /// See [`Locks::close`](crate::Locks::close).
    pub fn close(&self) {
        wait(self.0.close());
    }
}

impl Request<One, Blocking> {
    /// Waits for the lock.
    ///
    /// # Errors
    ///
    /// As for awaiting a [`Request`].
    pub fn wait(self) -> Result<Guard, Error> {
        wait(self.flavored()).map(Guard)
    }

    /// Runs `work` under the lock, and releases it. Nothing can cancel `work`,
    /// so a long one should look at the guard as it goes.
    ///
    /// # Errors
    ///
    /// Those of the request, and `Lost` if the lock was lost before `work` ended.
    pub fn run<T>(self, work: impl FnOnce(&Guard) -> T) -> Result<T, Error> {
        let guard = self.wait()?;
        let value = work(&guard);
        wait(guard.0.release_after(value))
    }
}

impl Request<Try, Blocking> {
    /// Waits for the voters' answer.
    ///
    /// # Errors
    ///
    /// As for awaiting a [`Request`].
    pub fn wait(self) -> Result<Option<Guard>, Error> {
        Ok(wait(self.flavored())?.map(Guard))
    }
}

impl Request<All, Blocking> {
    /// Waits for all the locks.
    ///
    /// # Errors
    ///
    /// As for awaiting a [`Request`].
    pub fn wait(self) -> Result<Guards, Error> {
        wait(self.flavored()).map(Guards)
    }
}

/// A blocking [`Guard`](crate::Guard). Each method does what its namesake there does, with the same errors.
#[must_use = "dropping a guard releases its lock"]
#[derive(Debug)]
pub struct Guard(crate::Guard);

impl Guard {
    /// See [`Guard::name`](crate::Guard::name).
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// See [`Guard::token`](crate::Guard::token).
    pub fn token(&self) -> Token {
        self.0.token()
    }

    /// See [`Guard::is_held`](crate::Guard::is_held).
    pub fn is_held(&self) -> bool {
        self.0.is_held()
    }

    /// See [`Guard::remaining`](crate::Guard::remaining).
    pub fn remaining(&self) -> Duration {
        self.0.remaining()
    }

    /// See [`Guard::lost`](crate::Guard::lost).
    pub fn lost(&self) -> Loss {
        wait(self.0.lost())
    }

    /// See [`Guard::release`](crate::Guard::release).
    pub fn release(self) -> Result<(), Error> {
        wait(self.0.release())
    }
}

/// A blocking [`Guards`](crate::Guards), whose methods that do not wait it has too.
#[must_use = "dropping the guards releases their locks"]
#[derive(Debug)]
pub struct Guards(crate::Guards);

impl Guards {
    /// See [`Guards::lost`](crate::Guards::lost).
    pub fn lost(&self) -> Loss {
        wait(self.0.lost())
    }

    /// See [`Guards::release`](crate::Guards::release).
    pub fn release(self) -> Result<(), Error> {
        wait(self.0.release())
    }
}

impl std::ops::Deref for Guards {
    type Target = crate::Guards;

    fn deref(&self) -> &crate::Guards {
        &self.0
    }
}

/// A [`Watch`](crate::Watch) as an iterator.
#[derive(Debug)]
pub struct Watch(crate::Watch);

impl Iterator for Watch {
    type Item = Result<Vec<Holder>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        wait(self.0.next())
    }
}
