//! All that a voter keeps.

use std::sync::Arc;

use foldhash::HashMap;
use turnlock_core::voter::protocol::voter::Now;
use turnlock_core::voter::protocol::{ClientId, Verdict, VoterId};
use turnlock_core::voter::random_id;
use turnlock_transport::{Counters, Pusher};

use super::Stats;
use super::namespace::Namespace;
use crate::limits;
use crate::wire::{Hello, Notices, Refusal, Reply, Request, Seat, Wire};

const NAMESPACE_LENGTH: usize = 64;

/// The most notices in one push.
const PUSH: usize = 1024;

pub(super) struct State {
    pub id: VoterId,
    seat: Option<Seat>,
    /// Why a numbered voter serves nobody for now.
    doubt: Option<Refusal>,
    rooms: HashMap<Arc<str>, Room>,
    visits: u64,
    mismatches: u64,
    counters: Counters,
}

/// A namespace, and who is connected to it.
struct Room {
    namespace: Namespace,
    visitors: usize,
    /// Each client's connections that want pushes, by the numbers of their visits.
    listeners: HashMap<ClientId, Vec<(u64, Pusher<Wire>)>>,
}

/// One connection that has said hello.
pub(super) struct Visitor {
    namespace: Arc<str>,
    client: ClientId,
    visit: u64,
}

impl State {
    pub(super) fn new(seat: Option<Seat>, counters: Counters) -> Self {
        let id = VoterId(random_id());
        Self {
            id,
            seat,
            doubt: seat.map(|_| Refusal::Alone),
            rooms: HashMap::default(),
            visits: 0,
            mismatches: 0,
            counters,
        }
    }

    pub(super) fn join(
        &mut self,
        hello: &Hello,
        pusher: Option<Pusher<Wire>>,
    ) -> Result<(Visitor, Option<Seat>), Refusal> {
        let Hello { ref namespace, client, .. } = *hello;
        if namespace.len() > NAMESPACE_LENGTH {
            return Err(Refusal::Invalid);
        }
        // An unused namespace is kept while there is room, to spare its next client a grace.
        if self.rooms.len() >= limits::NAMESPACES && !self.rooms.contains_key(namespace) {
            let mut unused =
                self.rooms.extract_if(|_, room| room.visitors == 0 && room.namespace.names() == 0);
            unused.next().ok_or(Refusal::TooManyNamespaces)?;
        }
        let new = || Room { namespace: Namespace::new(self.id), visitors: 0, listeners: HashMap::default() };
        let room = self.rooms.entry(namespace.clone()).or_insert_with(new);
        room.visitors += 1;
        self.visits += 1;
        if let Some(pusher) = pusher {
            room.listeners.entry(client).or_default().push((self.visits, pusher));
        }
        Ok((Visitor { namespace: namespace.clone(), client, visit: self.visits }, self.seat))
    }

    /// The visitor's claims stay until they expire: its client may still be counting their votes.
    pub(super) fn leave(&mut self, visitor: &Visitor) {
        let Some(room) = self.rooms.get_mut(&visitor.namespace) else { return };
        room.visitors -= 1;
        let links = room.listeners.entry(visitor.client).or_default();
        links.retain(|(visit, _)| *visit != visitor.visit);
        if links.is_empty() {
            room.listeners.remove(&visitor.client);
        }
    }

    pub(super) fn reply(&mut self, visitor: &Visitor, request: Request, now: Now) -> Result<Reply, Refusal> {
        if let Some(doubt) = self.doubt {
            return Err(doubt);
        }
        let room = self.rooms.get_mut(&visitor.namespace).ok_or(Refusal::Invalid)?;
        let page = match request {
            Request::Hello(_) => return Err(Refusal::Invalid),
            Request::Stats => return Ok(Reply::Stats(self.stats().into())),
            Request::Status(name) => room.namespace.status(&name, now),
            Request::List { prefix, cursor } => room.namespace.list(&prefix, cursor.as_deref(), now),
            Request::Exchange(batch) => {
                let batch = batch.checked(visitor.client).ok_or(Refusal::Invalid)?;
                let (answer, mut pushes) = room.namespace.apply(batch, now);
                self.mismatches += u64::from(matches!(answer.verdict, Verdict::Mismatch { .. }));
                pushes.sort_by_key(|notice| notice.ticket.client);
                for run in
                    pushes.chunk_by(|a, b| a.ticket.client == b.ticket.client).flat_map(|it| it.chunks(PUSH))
                {
                    let notices = Notices::from(run);
                    for (_, pusher) in room.listeners.get(&run[0].ticket.client).into_iter().flatten() {
                        _ = pusher.push(&notices);
                    }
                }
                return Ok(Reply::Answer(answer.into()));
            }
        };
        Ok(Reply::Page { listings: page.listings.into_iter().map(Into::into).collect(), next: page.next })
    }

    pub(super) fn sweep(&mut self, now: Now) {
        self.rooms.values_mut().for_each(|room| room.namespace.sweep(now));
    }

    /// While it stood aside, another may have voted in this voter's name. Coming back is like forgetting those votes.
    pub(super) fn stand_aside(&mut self, doubt: Option<Refusal>, now: Now) {
        if std::mem::replace(&mut self.doubt, doubt).is_some() && doubt.is_none() {
            self.rooms.values_mut().for_each(|room| room.namespace.forget(now));
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let total = |count: fn(&Room) -> usize| self.rooms.values().map(count).sum();
        Stats {
            links: total(|room| room.visitors),
            names: total(|room| room.namespace.names()),
            claims: total(|room| room.namespace.claims()),
            mismatches: self.mismatches,
            traffic: self.counters.read(),
        }
    }
}

#[cfg(test)]
mod tests {
    use turnlock_core::voter::protocol::client::Client;
    use turnlock_core::voter::protocol::{ClientTime, Micros, Process, Settings, VoterTime, WallTime};

    use super::*;

    #[test]
    fn only_an_unused_namespace_makes_way_for_one_too_many() -> Result<(), Refusal> {
        let mut state = State::new(None, Counters::default());
        let hello = |number: usize| Hello {
            namespace: number.to_string().into(),
            client: ClientId(1),
            wants_pushes: false,
        };
        let visitors = (0..limits::NAMESPACES).map(|number| state.join(&hello(number), None));
        let visitors = visitors.collect::<Result<Vec<_>, _>>()?;
        assert_eq!(state.join(&hello(limits::NAMESPACES), None).err(), Some(Refusal::TooManyNamespaces));
        state.leave(&visitors[5].0);
        state.join(&hello(limits::NAMESPACES), None)?;
        assert!(state.rooms.len() == limits::NAMESPACES && !state.rooms.contains_key("5"));
        Ok(())
    }

    #[test]
    fn a_voter_that_stood_aside_comes_back_with_a_grace() -> Result<(), Refusal> {
        let mut state = State::new(None, Counters::default());
        let visitor =
            state.join(&Hello { namespace: "a".into(), client: ClientId(1), wants_pushes: false }, None)?.0;
        let settings = Settings { grace: Micros::millis(100), voters: 3 };
        let probe = Client::new(ClientId(1), Process::default(), settings, 3).probe(ClientTime(0));
        let at = |millis: u64| Now { time: VoterTime(millis * 1000), wall: WallTime(millis * 1000) };
        let has_grace = |state: &mut State, millis| {
            let Reply::Answer(answer) =
                state.reply(&visitor, Request::Exchange((&probe).into()), at(millis))?
            else {
                return Err(Refusal::Invalid);
            };
            Ok(!matches!(answer.unpack(ClientId(1)).verdict, Verdict::Applied { grace: Micros::ZERO, .. }))
        };
        assert!(has_grace(&mut state, 0)?);
        state.stand_aside(None, at(500));
        assert!(!has_grace(&mut state, 500)?);
        state.stand_aside(Some(Refusal::Alone), at(600));
        state.stand_aside(None, at(900));
        assert!(has_grace(&mut state, 900)?);
        Ok(())
    }
}
