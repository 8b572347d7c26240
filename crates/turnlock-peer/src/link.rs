//! The client's side: a voter that is reached over the transport.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use turnlock_core::voter::protocol::voter::Listing;
use turnlock_core::voter::protocol::{Answer, Batch, ClientId, Name};
use turnlock_core::voter::{Link, Nature, Page, Session, Voter, async_trait};
use turnlock_core::{Error, ErrorKind, Finding};
use turnlock_transport::discovery::Rendezvous;
use turnlock_transport::{Address, Client, Keys, Transport};

use crate::explain::{explain, misconfigured, unreachable};
use crate::wire::{Asker, Hello, Notices, Question, Refusal, Reply, Request, Seat, Wire};
use crate::{Peer, limits};

/// How long one attempt to connect looks for a numbered voter.
const SEARCH: Duration = Duration::from_millis(750);

/// One voter of a cluster of peers. [`Peers::voters`](crate::Peers::voters) makes them.
#[derive(Clone)]
pub struct PeerVoter {
    pub(crate) target: Target,
    pub(crate) transport: Transport,
    pub(crate) keys: Keys<Wire>,
    /// Keeps this process's voter running.
    pub(crate) embedded: Option<Arc<Peer>>,
}

#[derive(Clone)]
pub(crate) enum Target {
    Listed(Address),
    Numbered(Rendezvous, Seat),
}

impl Target {
    pub(crate) fn is_ipv6(&self) -> bool {
        match self {
            Self::Listed(address) => address.ip().is_some_and(|ip| ip.to_canonical().is_ipv6()),
            Self::Numbered(place, _) => place.wildcard().is_ipv6(),
        }
    }
}

impl fmt::Debug for PeerVoter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PeerVoter").field(&self.address()).finish()
    }
}

impl PeerVoter {
    async fn find(&self, place: Rendezvous, seat: Seat) -> Result<Address, Error> {
        let question = Question { number: Some(seat.number), asker: Asker::Client };
        let answer = place.ask(&self.keys, &question, SEARCH).await;
        let Some((mut from, listens)): Option<(_, SocketAddr)> =
            answer.map_err(|it| explain(it, self.transport))?
        else {
            return Err(unreachable(format!(
                "it did not answer discovery at {place}; check that it runs on this network with the same \
                 secret and version. Where UDP is blocked, list the voters and use transport=tcp"
            )));
        };
        from.set_port(listens.port());
        Ok(if listens.ip().is_unspecified() { from } else { listens }.into())
    }
}

#[async_trait]
impl Voter for PeerVoter {
    fn address(&self) -> String {
        match &self.target {
            Target::Listed(address) => address.to_string(),
            Target::Numbered(_, seat) => seat.to_string(),
        }
    }

    fn nature(&self) -> Nature {
        if self.embedded.is_some() { Nature::Embedded } else { Nature::Server }
    }

    async fn connect(&self, session: Session) -> Result<Box<dyn Link>, Error> {
        let Session { namespace, client: id, inbox, .. } = session;
        let (address, expected) = match self.target {
            Target::Listed(ref address) => (address.clone(), None),
            Target::Numbered(place, seat) => (self.find(place, seat).await?, Some(seat)),
        };
        let hello = Hello { namespace, client: id, wants_pushes: inbox.is_some() };
        let on_push = move |notices: Notices| {
            if let Some(inbox) = &inbox {
                inbox.deliver(notices.unpack(id));
            }
        };
        let transport = self.transport;
        let client = Client::connect(transport, &address, &self.keys, on_push).await;
        let link = PeerLink { client: client.map_err(|fault| explain(fault, transport))?, id, transport };
        let Reply::Welcome(seat) = link.call(Request::Hello(hello)).await? else { return Err(out_of_turn()) };
        // Discovery only says where to look: anybody could have relayed the answer.
        if expected.is_some_and(|expected| seat != Some(expected)) {
            let found = seat.map_or("a listed voter".into(), |seat| seat.to_string());
            return Err(misconfigured(format!(
                "{address} says that it is {found}; give every peer the same voters="
            )));
        }
        Ok(Box::new(link))
    }
}

struct PeerLink {
    client: Client<Wire>,
    id: ClientId,
    transport: Transport,
}

impl PeerLink {
    async fn call(&self, request: Request) -> Result<Reply, Error> {
        match self.client.call(&request).await.map_err(|fault| explain(fault, self.transport))? {
            Reply::Refused(refusal) => Err(refusal.into()),
            reply => Ok(reply),
        }
    }

    async fn page(&self, request: Request) -> Result<Page, Error> {
        let Reply::Page { listings, next } = self.call(request).await? else { return Err(out_of_turn()) };
        Ok(Page { listings: listings.into_iter().map(Listing::from).collect(), next })
    }
}

#[async_trait]
impl Link for PeerLink {
    async fn exchange(&self, batch: &Batch) -> Result<Answer, Error> {
        match self.call(Request::Exchange(batch.into())).await? {
            Reply::Answer(answer) => Ok(answer.unpack(self.id)),
            _ => Err(out_of_turn()),
        }
    }

    fn width(&self) -> usize {
        2
    }

    async fn status(&self, name: &Name) -> Result<Option<Listing>, Error> {
        Ok(self.page(Request::Status(name.clone())).await?.listings.pop())
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, Error> {
        self.page(Request::List { prefix: prefix.into(), cursor: cursor.map(Into::into) }).await
    }

    async fn check(&self) -> Result<Vec<Finding>, Error> {
        let Reply::Stats(stats) = self.call(Request::Stats).await? else { return Err(out_of_turn()) };
        let strangers = match stats.strangers() {
            None => Finding::ok("strangers", "nothing has been turned away"),
            Some(detail) => Finding::warning(
                "strangers",
                detail,
                "none of it had any effect; if a peer sent it, check that peer's secret, version and URL",
            ),
        };
        Ok(vec![Finding::ok("peer", format!("{stats}, over {}", self.transport)), strangers])
    }
}

fn out_of_turn() -> Error {
    unreachable("the voter's reply does not fit the request")
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid => misconfigured(
                "the voter found a request out of bounds; run the same version of turnlock on every peer",
            ),
            Refusal::TooManyNamespaces => Self::new(
                ErrorKind::Refused,
                format!(
                    "the voter has {} namespaces in use, which is its limit; use fewer",
                    limits::NAMESPACES
                ),
            ),
            Refusal::Alone => unreachable("the voter hears no other voter; start the others, on its network"),
            Refusal::Twin(twin) => misconfigured(format!(
                "the voter at {} has the same number; stop one of the two, or give it a number of its own",
                twin.ip()
            )),
        }
    }
}
