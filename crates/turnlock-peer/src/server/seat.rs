//! Answering to a number, and making sure that no other voter does.
//!
//! Two voters with one number could each complete a different majority. A newcomer that finds
//! its number taken does not start. Two that meet later, as when a partition heals, both stand
//! aside, since neither knows whose votes are being counted. And a voter that hears no other
//! stands aside until it does and has looked again, since it may have been replaced meanwhile.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::host_now;
use turnlock_core::voter::protocol::VoterId;
use turnlock_transport::discovery::{Rendezvous, Responder};
use turnlock_transport::{Keys, Listener};

use super::State;
use crate::explain::misconfigured;
use crate::wire::{Asker, Question, Refusal, Seat, Wire};

/// How long a twin has to answer.
const LOOK: Duration = Duration::from_millis(250);

/// How long a known twin, or all the other voters, must be silent to count as gone.
const LONG_LOOK: Duration = Duration::from_secs(2);

/// The gap between two looks.
const REST: Duration = Duration::from_secs(2);

/// Takes `seat` if it is free, and leaves tasks that answer for it and watch for a twin.
pub(super) async fn take(
    place: Rendezvous,
    seat: Seat,
    keys: Keys<Wire>,
    listener: &Listener<Wire>,
    state: &Arc<Mutex<State>>,
) -> Result<(), Error> {
    let (id, address, is_seated) = (state.lock().id, listener.address(), Arc::new(AtomicBool::new(false)));
    let responder = Responder::bind(place, &keys, listener.counters()).map_err(|fault| {
        misconfigured(format!(
            "cannot listen for discovery at {place}: {fault}; use a UDP port that nothing else has"
        ))
    })?;
    let seated = is_seated.clone();
    tokio::spawn(responder.serve(move |question: Question| {
        // Only other newcomers hear of a newcomer, so one that is turned away disturbs nobody.
        let may_know = match question.asker {
            Asker::Client => seated.load(Relaxed),
            Asker::Voter(other) => other != id && seated.load(Relaxed),
            Asker::Newcomer(other) => other != id,
        };
        (may_know && question.number.is_none_or(|number| number == seat.number)).then_some(address)
    }));

    let lookout = Lookout { place, keys, seat, id };
    if let Some(twin) = lookout.look(Some(seat.number), Asker::Newcomer(id), LOOK).await {
        return Err(misconfigured(format!("cannot start {seat}: {}", Error::from(Refusal::Twin(twin)))));
    }
    is_seated.store(true, Relaxed);
    tokio::spawn(lookout.watch(state.clone()));
    Ok(())
}

struct Lookout {
    place: Rendezvous,
    keys: Keys<Wire>,
    seat: Seat,
    id: VoterId,
}

impl Lookout {
    /// Where a voter with this number, or with any, answers from. A question that cannot be
    /// asked has no answer, and so leaves this voter alone.
    async fn look(&self, number: Option<usize>, asker: Asker, patience: Duration) -> Option<SocketAddr> {
        let answer = self.place.ask(&self.keys, &Question { number, asker }, patience).await;
        answer.ok().flatten().map(|(from, _listens): (_, SocketAddr)| from)
    }

    /// Why this voter must stand aside, if it must.
    async fn doubt(&self, last: Option<Refusal>) -> Option<Refusal> {
        let asker = Asker::Voter(self.id);
        if self.seat.voters > 1 && self.look(None, asker, LONG_LOOK).await.is_none() {
            return Some(Refusal::Alone);
        }
        let patience = if let Some(Refusal::Twin(_)) = last { LONG_LOOK } else { LOOK };
        self.look(Some(self.seat.number), asker, patience).await.map(Refusal::Twin)
    }

    async fn watch(self, state: Arc<Mutex<State>>) {
        let (seat, mut last) = (self.seat, None);
        loop {
            let doubt = self.doubt(last).await;
            state.lock().stand_aside(doubt, host_now());
            match (std::mem::replace(&mut last, doubt), doubt) {
                (Some(Refusal::Twin(_)), Some(Refusal::Twin(_))) => {}
                (before, now) if before == now => {}
                (_, Some(doubt)) => tracing::warn!("{seat} stands aside: {}", Error::from(doubt)),
                (_, None) => tracing::info!("{seat} hears other voters, and none has its number"),
            }
            sleep(if doubt == Some(Refusal::Alone) { LOOK } else { REST }).await;
        }
    }
}
