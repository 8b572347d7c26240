//! The voter, which knows where its server is.

use std::fmt;

use redis::{ConnectionAddr, ConnectionInfo};
use turnlock_core::Error;
use turnlock_core::voter::{Link, Session, Voter, async_trait};

use crate::error::misconfigured;
use crate::single::SingleLink;

/// One Redis or Valkey server that votes.
#[derive(Clone)]
pub struct RedisVoter {
    info: ConnectionInfo,
}

impl RedisVoter {
    /// A voter with these connection settings, such as those of the application's own
    /// [`redis::Client`]. It opens connections of its own.
    pub fn new(info: ConnectionInfo) -> Self {
        Self { info }
    }

    /// The voter at a `redis://`, `rediss://`, `valkey://` or `redis+unix://` URL.
    ///
    /// # Errors
    ///
    /// `Misconfigured` if the URL is malformed, has an unknown option, or names several voters.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        let one: Result<[Self; 1], _> = crate::voters(url)?.try_into();
        one.map(|[voter]| voter).map_err(|_| misconfigured("this URL names several voters; use `voters`"))
    }
}

#[async_trait]
impl Voter for RedisVoter {
    fn address(&self) -> String {
        let scheme = if let ConnectionAddr::Unix(_) = self.info.addr() { "redis+unix" } else { "redis" };
        match self.info.redis_settings().db() {
            0 => format!("{scheme}://{}", self.info.addr()),
            db => format!("{scheme}://{}/{db}", self.info.addr()),
        }
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        Ok(Box::new(SingleLink::open(&self.info, session).await?))
    }
}

impl fmt::Debug for RedisVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisVoter").field(&self.address()).finish()
    }
}
