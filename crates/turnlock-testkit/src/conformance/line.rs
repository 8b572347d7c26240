//! One client's way to the voters, which a case can break.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use turnlock_core::voter::Voter;

use super::faulty::{Faults, Faulty, Wire};
use crate::Proxy;

/// One client's way to its voters. The faults are those of [`Proxy`]: real where a voter is a TCP server, and acted out elsewhere.
#[derive(Clone, Default)]
pub struct Line {
    routes: Vec<Arc<Route>>,
}

struct Route {
    proxy: Option<Proxy>,
    wire: Arc<Wire>,
}

impl Line {
    /// The voter at `address`, which may name a TCP `server`, reached over this line.
    pub(super) fn route(
        &mut self,
        address: &str,
        server: Option<SocketAddr>,
        voter: fn(&str) -> Result<Box<dyn Voter>>,
    ) -> Result<Faulty> {
        let Some(server) = server else { return Ok(self.faulty(voter(address)?)) };
        let voter = voter(&self.detour(address, server)?)?;
        Ok(Faulty::new(voter, Arc::clone(&self.routes[self.routes.len() - 1].wire)))
    }

    /// `url`, with a proxy of this line's in the place of `server`.
    pub fn detour(&mut self, url: &str, server: SocketAddr) -> Result<String> {
        let proxy = Proxy::start(server)?;
        let url = url.replace(&server.to_string(), &proxy.address().to_string());
        self.routes.push(Arc::new(Route { proxy: Some(proxy), wire: Arc::default() }));
        Ok(url)
    }

    /// `voter`, in a wrapper that acts out this line's faults.
    pub fn wrap(&mut self, voter: Box<dyn Voter>) -> impl Voter + use<> {
        self.faulty(voter)
    }

    fn faulty(&mut self, voter: Box<dyn Voter>) -> Faulty {
        let wire = Arc::<Wire>::default();
        self.routes.push(Arc::new(Route { proxy: None, wire: Arc::clone(&wire) }));
        Faulty::new(voter, wire)
    }

    /// The part of this line that leads to one voter, counting round them.
    pub fn to_one(&self, voter: usize) -> Self {
        Self { routes: vec![Arc::clone(&self.routes[voter % self.routes.len()])] }
    }

    /// See [`Proxy::drop_everything`].
    pub fn drop_everything(&self) {
        self.inject(Proxy::drop_everything, |faults| faults.dropping = true);
    }

    /// See [`Proxy::delay_replies`].
    pub fn delay_replies(&self, delay: Duration) {
        self.inject(|proxy| proxy.delay_replies(delay), |faults| faults.reply_delay = delay);
    }

    /// See [`Proxy::swallow_replies`].
    pub fn swallow_replies(&self) {
        self.inject(Proxy::swallow_replies, |faults| faults.swallowing = true);
    }

    /// See [`Proxy::refuse`].
    pub fn refuse(&self) {
        self.inject(Proxy::refuse, |faults| faults.refusing = true);
    }

    /// See [`Proxy::silence_connections`].
    pub fn silence_connections(&self) {
        self.inject(Proxy::silence_connections, |faults| faults.generation += 1);
    }

    /// See [`Proxy::heal`].
    pub fn heal(&self) {
        self.inject(Proxy::heal, Faults::heal);
    }

    /// Drops what the voters push, for good. A proxy cannot tell a push from a reply.
    pub(super) fn drop_wake_ups(&self) {
        for route in &self.routes {
            route.wire.change(|faults| faults.dropping_pushes = true);
        }
    }

    /// When the client tried to connect to the first voter.
    pub(super) fn attempts(&self) -> Vec<Instant> {
        self.routes[0].wire.attempts()
    }

    fn inject(&self, real: impl Fn(&Proxy), acted: impl Fn(&mut Faults)) {
        for route in &self.routes {
            match &route.proxy {
                Some(proxy) => real(proxy),
                None => route.wire.change(&acted),
            }
        }
    }
}
