//! Answering to a number, and making sure that no other voter does.
//!
//! Two voters with one number could each complete a different majority. A newcomer that finds
//! its number taken does not start. Two that meet later, as when a partition heals, both stand
//! aside, since neither knows whose votes are being counted.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use turnlock_core::Error;
use turnlock_core::voter::host_now;
use turnlock_transport::discovery::{Rendezvous, Responder};
use turnlock_transport::{Error as Fault, Keys, Listener};

use super::{State, cannot_start};
use crate::explain::misconfigured;
use crate::wire::{Asker, Question, Refusal, Seat, Wire};

/// How long a twin has to answer.
const LOOK: Duration = Duration::from_millis(250);

/// How long a known twin must be silent to count as gone.
const LONG_LOOK: Duration = Duration::from_secs(2);

/// The gap between two looks.
const REST: Duration = Duration::from_secs(1);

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
        (may_know && question.number == seat.number).then_some(address)
    }));

    let look = async move |asker, patience| -> Result<Option<SocketAddr>, Fault> {
        let answer = place.ask(&keys, &Question { number: seat.number, asker }, patience).await?;
        Ok(answer.map(|(from, _listens): (_, SocketAddr)| from))
    };
    if let Some(twin) = look(Asker::Newcomer(id), LOOK).await.map_err(cannot_start)? {
        return Err(misconfigured(format!("cannot start {seat}: {}", Error::from(Refusal::Twin(twin)))));
    }
    is_seated.store(true, Relaxed);

    let state = state.clone();
    tokio::spawn(async move {
        let mut known = None;
        loop {
            sleep(REST).await;
            let Ok(twin) = look(Asker::Voter(id), known.map_or(LOOK, |_| LONG_LOOK)).await else { continue };
            match (std::mem::replace(&mut known, twin), twin) {
                (None, Some(twin)) => {
                    tracing::error!("{seat} stands aside: {}", Error::from(Refusal::Twin(twin)))
                }
                (Some(_), None) => {
                    tracing::info!("{seat} has its number to itself again, and votes after a grace")
                }
                _ => {}
            }
            state.lock().note_twin(twin, host_now());
        }
    });
    Ok(())
}
