//! Takes each call to the node that has its hash.
//!
//! A hash whose node has failed is down: calls on it fail at once, and so hold up no others,
//! while a task looks for the node that has it now.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::{OptionFuture, join, join_all};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use turnlock_core::voter::Session;
use turnlock_core::{Error, ErrorKind};

use super::hashes;
use super::map::{Map, beside};
use super::nodes::Nodes;
use crate::address::Address;
use crate::error::{Fault, at, unreachable};
use crate::node;
use crate::table::Table;

const MAX_REDIRECTS: usize = 5;

/// How long a node has to answer a new connection, over and above its distance.
const PATIENCE: Duration = Duration::from_secs(1);

/// The same, when a client that may have locks to renew is waiting.
const HASTE: Duration = Duration::from_millis(30);

/// The terms of a hash. If a migration is broken off, the source may start the hash anew, and the
/// copy that was served at the target must not be trusted when that node comes to own the slot.
const OWNED: u64 = 1;
const IMPORTED: u64 = 2;

pub(super) struct Route {
    pub(super) address: Address,
    pub(super) table: Table,
}

type Routes = [Result<Arc<Route>, Error>; hashes::COUNT];

pub(super) struct Router {
    nodes: Nodes,
    routes: watch::Sender<Routes>,
}

impl Router {
    /// Connects to the owners on `map`, which took `distance` to get. Dropping the tasks stops the mending.
    pub(super) async fn start(
        nodes: Nodes,
        map: Map,
        distance: Duration,
        hasty: bool,
    ) -> (Arc<Self>, JoinSet<()>) {
        let routes = std::array::from_fn(|_| Err(unreachable("a shard has not answered")));
        let router = Arc::new(Self { nodes, routes: watch::Sender::new(routes) });
        let (mut tasks, (done, first_try)) = (JoinSet::new(), oneshot::channel());
        let (mender, patience) = (router.clone(), PATIENCE + 8 * distance);
        tasks.spawn(async move {
            mender.follow(&map, patience).await;
            _ = done.send(());
            mender.mend(patience).await;
        });
        let most_are_up = async {
            _ = router.routes.subscribe().wait_for(has_majority).await;
            sleep(HASTE + distance).await;
        };
        tokio::select! {
            _ = first_try => {}
            () = most_are_up, if hasty => {}
        }
        (router, tasks)
    }

    pub(super) fn session(&self) -> &Session {
        &self.nodes.session
    }

    pub(super) fn route(&self, hash: usize) -> Result<Arc<Route>, Error> {
        self.routes.borrow()[hash].clone()
    }

    /// Makes `call` where `hash` is.
    pub(super) async fn call<T, F>(&self, hash: usize, call: impl Fn(Arc<Route>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut route = self.route(hash)?;
        for _ in 0..MAX_REDIRECTS {
            match call(route.clone()).await {
                Ok(value) => return Ok(value),
                Err(Fault::Elsewhere { address, ask }) => {
                    route = Box::pin(self.redirect(hash, beside(&route.address, address), ask)).await?;
                }
                Err(Fault::Failed(error)) => {
                    let error = at(&route.address, &error);
                    if error.kind() == ErrorKind::Unreachable {
                        self.take_down(hash, &route, &error);
                    }
                    return Err(error);
                }
            }
        }
        Err(unreachable("the nodes do not agree on which has a slot"))
    }

    /// The same, for a caller that has nothing else to do and can wait a while for a hash that is down.
    pub(super) async fn insist<T, F>(&self, hash: usize, call: impl Fn(Arc<Route>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut routes = self.routes.subscribe();
        _ = timeout(PATIENCE, routes.wait_for(|routes| routes[hash].is_ok())).await;
        self.call(hash, call).await
    }

    async fn redirect(&self, hash: usize, address: Address, ask: bool) -> Result<Arc<Route>, Error> {
        if !ask {
            // If that node is silent, this hash alone waits for it.
            self.set(hash, Err(at(&address, &unreachable("it has not answered"))));
            let route = self.open(hash, address, PATIENCE).await;
            self.set(hash, route.clone());
            return route;
        }
        // Never remembered: only the source can tell that it has no copy, and will make none.
        let node = timeout(PATIENCE, self.nodes.get(&address)).await.unwrap_or_else(|_| Err(silent()));
        let (node, key) = (node.map_err(|error| at(&address, &error))?, hashes::key(hash, self.session()));
        let table = Table { node, key, term: IMPORTED, asking: true, plain_key: false };
        Ok(Arc::new(Route { address, table }))
    }

    async fn open(&self, hash: usize, address: Address, patience: Duration) -> Result<Arc<Route>, Error> {
        let (session, key) = (self.session(), hashes::key(hash, self.session()));
        let open = async {
            let node = self.nodes.get(&address).await?;
            let subscribe = session.inbox.as_ref().map(|_| node.subscribe(node::channel(&key, session)));
            // A node whose writes are paused answers all but scripts, and would hold up whole batches.
            _ = join(OptionFuture::from(subscribe), node.send(redis::cmd("EVAL").arg("return").arg(0))).await;
            Ok(node)
        };
        let node = timeout(patience, open).await.unwrap_or_else(|_| Err(silent())).map_err(|error| {
            self.nodes.keep(|other| *other != address);
            at(&address, &error)
        })?;
        let table = Table { node, key, term: OWNED, asking: false, plain_key: false };
        Ok(Arc::new(Route { address, table }))
    }

    fn set(&self, hash: usize, route: Result<Arc<Route>, Error>) {
        self.routes.send_modify(|routes| routes[hash] = route);
    }

    /// Takes down all the hashes at the node of a route that has failed, unless that is old news.
    fn take_down(&self, hash: usize, failed: &Arc<Route>, error: &Error) {
        if failed.table.asking || self.route(hash).is_ok_and(|route| Arc::ptr_eq(&route, failed)) {
            self.nodes.keep(|address| *address != failed.address);
            self.routes.send_modify(|routes| {
                let is_there = |route: &&mut Result<Arc<Route>, _>| {
                    route.as_ref().is_ok_and(|it| it.address == failed.address)
                };
                routes.iter_mut().filter(is_there).for_each(|route| *route = Err(error.clone()));
            });
        }
    }

    /// Tries the owner on `map` of each hash that is down.
    async fn follow(&self, map: &Map, patience: Duration) {
        let down = (0..hashes::COUNT).filter(|&hash| self.route(hash).is_err());
        join_all(down.map(|hash| async move {
            let route = match map.owners[hash].clone() {
                Some(owner) => self.open(hash, owner, patience).await,
                None => Err(unreachable(format!("no node serves slot {}", hashes::slot(hash)))),
            };
            if self.route(hash).is_err() {
                self.set(hash, route);
            }
        }))
        .await;
        let routes = self.routes.borrow();
        self.nodes.keep(|address| routes.iter().flatten().any(|route| route.address == *address));
    }

    async fn mend(&self, patience: Duration) {
        let (least, most) = (Duration::from_millis(10), Duration::from_millis(200));
        let backoff = ExponentialBuilder::new().with_min_delay(least).with_max_delay(most);
        let backoff = backoff.without_max_times().with_jitter();
        let (mut routes, mut pauses) = (self.routes.subscribe(), backoff.build());
        loop {
            let calm = Instant::now();
            _ = routes.wait_for(|routes| routes.iter().any(Result::is_err)).await;
            if calm.elapsed() > PATIENCE {
                pauses = backoff.build();
            }
            sleep(pauses.next().unwrap_or(most)).await;
            if let Ok(Ok(map)) = timeout(patience, self.nodes.map()).await {
                self.follow(&map, patience).await;
            }
        }
    }

    /// Fails, with the error of one that is down, unless most hashes are up.
    pub(super) fn check_majority(&self) -> Result<(), Error> {
        let routes = self.routes.borrow();
        let fault = routes.iter().find_map(|route| route.as_ref().err()).filter(|_| !has_majority(&routes));
        fault.cloned().map_or(Ok(()), Err)
    }
}

fn has_majority(routes: &Routes) -> bool {
    routes.iter().flatten().count() > hashes::COUNT / 2
}

fn silent() -> Error {
    unreachable("no answer in time")
}
