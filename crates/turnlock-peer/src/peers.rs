//! The description of a cluster, and this process's part in it.

use std::sync::Arc;

use turnlock_core::Error;
use turnlock_transport::discovery::Rendezvous;
use turnlock_transport::{Address, Keys, Secret, Transport};

use crate::explain::{SET_A_SECRET, misconfigured};
use crate::link::{PeerVoter, Target};
use crate::wire::Seat;
use crate::{Peer, limits};

/// A cluster's voters, and how to reach them: the typed form of a `peers://` URL.
#[derive(Clone, Debug)]
#[must_use]
pub struct Peers {
    members: Members,
    transport: Transport,
    secret: Option<Secret>,
    listen: Option<Address>,
    number: Option<usize>,
}

#[derive(Clone, Debug)]
enum Members {
    Listed(Vec<Address>),
    Numbered(Rendezvous, usize),
}

impl Peers {
    /// The voters at these addresses.
    pub fn listed(addresses: impl IntoIterator<Item = Address>) -> Self {
        Self::new(Members::Listed(addresses.into_iter().collect()))
    }

    /// The voters numbered `1..=voters` that answer at `place`.
    pub fn discover(place: Rendezvous, voters: usize) -> Self {
        Self::new(Members::Numbered(place, voters))
    }

    fn new(members: Members) -> Self {
        Self { members, transport: Transport::default(), secret: None, listen: None, number: None }
    }

    /// What carries the messages: TCP, unless this says otherwise. All peers must agree.
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// What all peers share. Without it, only loopback addresses may be used.
    pub fn secret(self, secret: Secret) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Makes this process the listed voter that is reached at `address`. With discovery, it
    /// fixes the address of the voter, which is otherwise any free port.
    pub fn listen(self, address: Address) -> Self {
        Self { listen: Some(address), ..self }
    }

    /// Makes this process the discovered voter with this number.
    pub fn number(self, number: usize) -> Self {
        Self { number: Some(number), ..self }
    }

    /// The voters, each to be given to [`Builder::voter`](turnlock_core::Builder::voter).
    ///
    /// If this process is one of them, it is started as by [`serve`](Self::serve), and runs until
    /// these voters and the locks made from them are dropped.
    ///
    /// # Errors
    ///
    /// As for `serve`, but this process need not be a voter.
    pub fn voters(self) -> Result<Vec<PeerVoter>, Error> {
        let targets = self.targets()?;
        let peer = targets.iter().any(|target| self.is_ours(target)).then(|| self.serve()).transpose()?;
        let (peer, keys) = (peer.map(Arc::new), Keys::new(self.secret.as_ref()));
        let voter = |target| PeerVoter {
            embedded: peer.clone().filter(|_| self.is_ours(&target)),
            target,
            transport: self.transport,
            keys: keys.clone(),
        };
        Ok(targets.into_iter().map(voter).collect())
    }

    /// Starts this process's voter, on a thread of its own, with no client.
    ///
    /// A numbered voter first asks whether its number is taken, which blocks for a quarter of a second.
    ///
    /// # Errors
    ///
    /// `Misconfigured`, if the options do not fit together, the address cannot be bound, or
    /// another voter has this number.
    pub fn serve(&self) -> Result<Peer, Error> {
        let (address, seat) = match (self.targets()?.into_iter().find(|it| self.is_ours(it)), &self.listen) {
            (Some(Target::Numbered(place, seat)), listen) => {
                (listen.clone().unwrap_or(place.wildcard().into()), Some((place, seat)))
            }
            (Some(Target::Listed(_)), Some(listen)) => (listen.clone(), None),
            _ => {
                return Err(misconfigured(
                    "to be a voter, give listen=HOST:PORT, or with discover=, number=N",
                ));
            }
        };
        Peer::start(self.transport, &address, Keys::new(self.secret.as_ref()), seat)
    }

    /// A listener on all interfaces cannot tell which name is its own, so its port decides.
    fn is_ours(&self, target: &Target) -> bool {
        match target {
            Target::Listed(address) => self.listen.as_ref().is_some_and(|ours| ours.port() == address.port()),
            Target::Numbered(_, seat) => self.number == Some(seat.number),
        }
    }

    /// Each voter, once the options are seen to fit together.
    fn targets(&self) -> Result<Vec<Target>, Error> {
        let (voters, is_local) = match &self.members {
            Members::Listed(list) => (list.len(), list.iter().chain(&self.listen).all(Address::is_loopback)),
            Members::Numbered(_, voters) => (*voters, false),
        };
        if !(1..=limits::VOTERS).contains(&voters) {
            return Err(misconfigured(format!(
                "there must be 1 to {} voters, not {voters}: peers://HOST:PORT,HOST:PORT,HOST:PORT \
                 lists three, and peers://?discover=PORT&voters=3 looks for them",
                limits::VOTERS
            )));
        }
        if self.secret.is_none() && !is_local {
            return Err(misconfigured(format!(
                "with no secret, only listed loopback addresses may be used; {SET_A_SECRET}"
            )));
        }
        let targets = match &self.members {
            Members::Listed(list) => self.listed_targets(list)?,
            Members::Numbered(place, _) => self.numbered_targets(*place, voters)?,
        };
        if let Some(listen) = self.listen.as_ref().filter(|it| it.ip().is_some_and(|ip| ip.is_ipv4()))
            && targets.iter().filter(|target| self.is_ours(target)).all(Target::is_ipv6)
        {
            let port = listen.port();
            return Err(misconfigured(format!(
                "this voter is sought over IPv6, so listen on [::]:{port}, not {listen}"
            )));
        }
        Ok(targets)
    }

    fn listed_targets(&self, list: &[Address]) -> Result<Vec<Target>, Error> {
        let targets = Vec::from_iter(list.iter().cloned().map(Target::Listed));
        let twice = (1..list.len()).find(|&at| list[..at].contains(&list[at]));
        let fault = match (twice, &self.listen) {
            (Some(at), _) => format!("the voter {} is listed twice", list[at]),
            _ if list.iter().any(|address| address.port() == 0) => "a listed voter's port cannot be 0".into(),
            // Clients that reached different replicas of a service would each be a majority.
            _ if matches!(list, [only] if only.ip().is_none() && !only.is_loopback()) => format!(
                "{} might stand for several voters; list each by a name of its own, or a lone one by its IP address",
                list[0]
            ),
            _ if self.number.is_some() => "number= is only for use with discover=; use listen=".into(),
            (_, Some(listen)) if !targets.iter().any(|target| self.is_ours(target)) => {
                format!("no listed voter has the port of listen={listen}; list this voter too")
            }
            _ => return Ok(targets),
        };
        Err(misconfigured(fault))
    }

    fn numbered_targets(&self, place: Rendezvous, voters: usize) -> Result<Vec<Target>, Error> {
        match self.number {
            Some(number) if !(1..=voters).contains(&number) => {
                Err(misconfigured(format!("number= must be from 1 to {voters}, not {number}")))
            }
            None if self.listen.is_some() => Err(misconfigured("with discover=, listen= needs number= too")),
            _ => Ok((1..=voters).map(|number| Target::Numbered(place, Seat { number, voters })).collect()),
        }
    }
}
