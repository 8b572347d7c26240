//! Following who holds a lock.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::time::sleep;
use turnlock_protocol::{Name, Ticket, Token};

use crate::{Error, ErrorKind, Holder, Locks};

const POLL: Duration = Duration::from_millis(250);

/// The stream of [`Locks::watch`].
///
/// It reads the lock four times a second, so a shorter hold may go unseen. An
/// outage gives one error, and the holders again when it is over. The stream ends
/// only after a `Closed` or an `InvalidInput` error.
///
/// # Cancel safety
///
/// Dropping a call to `next` loses no item.
#[must_use = "streams do nothing unless polled"]
pub struct Watch(BoxStream<'static, Result<Vec<Holder>, Error>>);

/// What makes an item news.
type Gist = Result<Vec<(Ticket, Token, bool)>, ErrorKind>;

fn gist(holders: &Result<Vec<Holder>, Error>) -> Gist {
    let each = |holder: &Holder| (holder.ticket, holder.token, holder.revoked);
    holders.as_ref().map(|holders| holders.iter().map(each).collect()).map_err(Error::kind)
}

impl Watch {
    pub(crate) fn new(locks: Locks, name: Name) -> Self {
        let next = |(locks, name, shown): (Locks, Name, Option<Gist>)| async move {
            loop {
                match shown {
                    Some(Err(ErrorKind::Closed | ErrorKind::InvalidInput)) => return None,
                    Some(_) => sleep(POLL).await,
                    None => {}
                }
                let holders = super::status(&locks, name.clone()).await.map(|lock| lock.holders);
                let gist = Some(gist(&holders));
                if gist != shown {
                    return Some((holders, (locks, name, gist)));
                }
            }
        };
        Self(stream::unfold((locks, name, None), next).fuse().boxed())
    }
}

impl Stream for Watch {
    type Item = Result<Vec<Holder>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
