//! Several locks, taken and released together.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use turnlock_protocol::client::Patience;
use turnlock_protocol::{Name, Terms};

use crate::acquire::{Acquire, Deadline, LockFuture};
use crate::mistake::Mistake;
use crate::{Error, ErrorKind, Guard, Locks, Loss, limits};

/// The locks of a [`Locks::lock_all`], each with its own token. Dropping this releases them all.
#[must_use = "dropping the guards releases their locks"]
#[derive(Debug)]
pub struct Guards(Vec<Guard>);

impl Guards {
    /// The guards, in the order of their names.
    pub fn iter(&self) -> std::slice::Iter<'_, Guard> {
        self.0.iter()
    }

    /// The guard of one name.
    pub fn get(&self, name: &str) -> Option<&Guard> {
        self.0.binary_search_by(|guard| guard.name().cmp(name)).ok().map(|at| &self.0[at])
    }

    /// How many different names are locked.
    #[expect(clippy::len_without_is_empty, reason = "there is always at least one")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether every lock is held.
    pub fn is_held(&self) -> bool {
        self.iter().all(Guard::is_held)
    }

    /// Waits until any of the locks is lost.
    ///
    /// # Cancel safety
    ///
    /// It only waits, and may be called again.
    pub async fn lost(&self) -> Loss {
        let mut losses: FuturesUnordered<_> = self.iter().map(Guard::lost).collect();
        losses.next().await.unwrap_or(Loss::Expired)
    }

    /// Releases every lock, as [`Guard::release`] does one.
    ///
    /// # Errors
    ///
    /// `Lost` if any had been lost; otherwise as for [`Guard::release`].
    ///
    /// # Cancel safety
    ///
    /// The locks are released even if the future is dropped.
    pub async fn release(mut self) -> Result<(), Error> {
        let held: Vec<_> = self.0.iter_mut().map(Guard::let_go).collect();
        let mut outcome = Ok(());
        for (guard, held) in self.iter().zip(held) {
            match guard.confirm(held).await {
                Err(error) if outcome.is_ok() || error.kind() == ErrorKind::Lost => outcome = Err(error),
                _ => {}
            }
        }
        outcome
    }
}

impl<'a> IntoIterator for &'a Guards {
    type Item = &'a Guard;
    type IntoIter = std::slice::Iter<'a, Guard>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Takes the names in sorted order, and waits only for the lowest that it lacks, so
/// no cycle of waits can form. Runs of names are tried together, to save round trips.
pub(crate) async fn acquire(
    locks: &Locks,
    mut names: Vec<Name>,
    terms: Terms,
    deadline: Deadline,
) -> Result<Guards, Error> {
    limits::check_count("the number of names in `lock_all`", names.len(), limits::NAMES)?;
    names.iter().try_for_each(|name| limits::check_name(name))?;
    if !Mistake::UnsortedNames.is_made() {
        names.sort_unstable();
    }
    names.dedup();
    let request = |name: &Name, patience| {
        Acquire::new(locks.clone(), name.clone(), Ok(terms.clone()), patience, deadline)
    };
    let waiting = deadline.patience(true);
    let trying = if waiting == Patience::Wait { Patience::TryWhenReady } else { Patience::Try };

    let mut held = Vec::with_capacity(names.len());
    let mut run = names.len();
    while held.len() < names.len() {
        let before = held.len();
        let tries: Vec<_> =
            names[before..].iter().take(run).map(|name| request(name, trying).start()).collect();
        for attempt in tries {
            let Some(guard) = attempt.await? else { break };
            held.push(guard);
        }
        let won = held.len() - before;
        if let Some(busy) = names.get(held.len()).filter(|_| won < run) {
            held.push(LockFuture(request(busy, waiting)).await?);
        }
        // Tries that are thrown away cost at most twice those that won, so the work stays linear.
        run = 2 * won + 1;
        // An early lock may have been lost during the wait for a later one.
        if held.len() == names.len() && !Mistake::NoSecondLook.is_made() {
            held.truncate(held.iter().position(|guard| !guard.is_held()).unwrap_or(held.len()));
        }
    }
    Ok(Guards(held))
}
