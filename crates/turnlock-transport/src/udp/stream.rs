//! An ordered stream of bytes over datagrams that may be lost, repeated or overtaken.
//! It does no I/O and reads no clock.
//!
//! Each segment acknowledges what its sender has, so a request and its reply are usually one
//! datagram each. Order is what keeps a late message from undoing the one that followed it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{Error, limits};

/// The most pieces that may be unacknowledged.
const WINDOW: usize = 32;

/// The most bytes in a piece, which leaves room in a datagram for all that goes around it.
const PIECE: usize = limits::DATAGRAM - 96;

/// How long an acknowledgement waits for a piece to ride with.
const ACK_DELAY: Duration = Duration::from_millis(2);

/// What is allowed, beyond two round trips, before a piece is sent again.
const SLACK: Duration = Duration::from_millis(8);

/// The longest gap between two sendings of a piece.
const SLOWEST: Duration = Duration::from_secs(1);

/// The segment that closes a stream.
pub(super) const FAREWELL: &[u8] = &[];

/// What comes before the piece in a segment.
#[derive(Serialize, Deserialize)]
struct Head {
    /// The sender has every piece below this number.
    has: u64,
    /// It has piece `has + n` too if bit `n` is set.
    has_later: u32,
    /// The `sent` of the piece that came last, the first time that it is acknowledged.
    echo: Option<u64>,
    /// The number of this segment's piece, and the sender's clock in microseconds.
    piece: Option<(u64, u64)>,
}

struct Unacknowledged {
    bytes: Vec<u8>,
    due: Instant,
    sendings: u32,
}

pub(super) struct Stream {
    start: Instant,
    heard: Instant,
    round_trip: Duration,
    /// The number of the first piece in `flight`.
    first: u64,
    /// `None` for a piece that was acknowledged out of turn.
    flight: VecDeque<Option<Unacknowledged>>,
    inbound: Inbound,
}

/// What has been received, and when to say so.
#[derive(Default)]
struct Inbound {
    next: u64,
    early: BTreeMap<u64, Vec<u8>>,
    echo: Option<u64>,
    unacknowledged: usize,
    ack_due: Option<Instant>,
}

impl Inbound {
    fn take(&mut self, (number, sent): (u64, u64), bytes: &[u8], now: Instant, incoming: &mut BytesMut) {
        self.echo = Some(sent);
        self.unacknowledged += 1;
        let is_urgent = number != self.next || self.unacknowledged >= WINDOW / 4;
        self.ack_due = Some(if is_urgent { now } else { self.ack_due.unwrap_or(now + ACK_DELAY) });
        if number == self.next {
            incoming.put_slice(bytes);
            self.next += 1;
            while let Some(bytes) = self.early.remove(&self.next) {
                incoming.put_slice(&bytes);
                self.next += 1;
            }
        } else if (self.next..self.next + WINDOW as u64).contains(&number) {
            self.early.insert(number, bytes.into());
        }
    }

    fn segment(&mut self, piece: Option<(u64, u64)>, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        (self.unacknowledged, self.ack_due) = (0, None);
        let has_later = self.early.keys().fold(0, |bits, number| bits | 1 << (number - self.next));
        let head = Head { has: self.next, has_later, echo: self.echo.take(), piece };
        let segment = postcard::to_extend(&head, Vec::with_capacity(48 + bytes.len()));
        let mut segment = segment.map_err(|_| Error::Malformed)?;
        segment.extend_from_slice(bytes);
        Ok(segment)
    }
}

impl Stream {
    pub(super) fn new(now: Instant) -> Self {
        let (flight, inbound) = Default::default();
        Self { start: now, heard: now, round_trip: Duration::ZERO, first: 0, flight, inbound }
    }

    /// Takes in a segment, and appends to `incoming` whatever is now in order.
    pub(super) fn receive(
        &mut self,
        segment: &[u8],
        now: Instant,
        incoming: &mut BytesMut,
    ) -> Result<(), Error> {
        if segment == FAREWELL {
            return Err(Error::Closed);
        }
        let (head, bytes): (Head, _) = postcard::take_from_bytes(segment).map_err(|_| Error::Malformed)?;
        self.heard = now;
        if let Some(echo) = head.echo {
            // One long pause at the other end says little about the network.
            let sample = (now - self.start).saturating_sub(Duration::from_micros(echo));
            self.round_trip =
                (7 * self.round_trip + sample.min(4 * self.round_trip + 4 * SLACK).min(SLOWEST)) / 8;
        }
        for (number, piece) in (self.first..).zip(&mut self.flight) {
            let later = |by: u64| by < WINDOW as u64 && head.has_later >> by & 1 == 1;
            piece.take_if(|_| number.checked_sub(head.has).is_none_or(later));
        }
        while self.flight.pop_front_if(|piece| piece.is_none()).is_some() {
            self.first += 1;
        }
        if let Some(piece) = head.piece {
            self.inbound.take(piece, bytes, now, incoming);
        }
        Ok(())
    }

    /// Emits all that is due, with as much of `outgoing` as fits. Returns when to call again.
    pub(super) fn send(
        &mut self,
        outgoing: &mut BytesMut,
        now: Instant,
        mut emit: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<Instant, Error> {
        let (knock, give_up) = (self.heard + limits::SILENCE / 4, self.heard + limits::SILENCE);
        if now >= give_up {
            return Err(Error::Silent);
        }
        // An empty piece asks a quiet end whether it is still there.
        while self.flight.len() < WINDOW && (!outgoing.is_empty() || (self.flight.is_empty() && now >= knock))
        {
            let bytes = outgoing[..outgoing.len().min(PIECE)].to_vec();
            outgoing.advance(bytes.len());
            self.flight.push_back(Some(Unacknowledged { bytes, due: now, sendings: 0 }));
        }
        let sent = (now - self.start).as_micros() as u64;
        let mut next = if self.flight.is_empty() { knock } else { give_up };
        for (number, piece) in (self.first..).zip(&mut self.flight) {
            let Some(piece) = piece else { continue };
            if piece.due <= now {
                emit(&self.inbound.segment(Some((number, sent)), &piece.bytes)?)?;
                // Three quick tries ride out chance losses, and the gaps then double.
                let gap = (2 * self.round_trip + SLACK) * (1 << (piece.sendings / 3).min(8));
                (piece.due, piece.sendings) = (now + gap.min(SLOWEST), piece.sendings + 1);
            }
            next = next.min(piece.due);
        }
        if self.inbound.ack_due.is_some_and(|due| due <= now) {
            emit(&self.inbound.segment(None, &[])?)?;
        }
        Ok(self.inbound.ack_due.map_or(next, |due| due.min(next)))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::noise::TAG;
    use crate::packet::HEADER;

    struct End {
        stream: Stream,
        outgoing: BytesMut,
        incoming: BytesMut,
        /// Segments on their way here, and when each arrives.
        wire: Vec<(Instant, Vec<u8>)>,
    }

    impl End {
        fn new(outgoing: &[u8], now: Instant) -> Self {
            Self {
                stream: Stream::new(now),
                outgoing: outgoing.into(),
                incoming: BytesMut::new(),
                wire: vec![],
            }
        }

        /// Takes in what has arrived, and returns what is sent.
        fn step(&mut self, now: Instant) -> Result<Vec<Vec<u8>>, Error> {
            for (_, segment) in self.wire.extract_if(.., |(arrival, _)| *arrival <= now) {
                self.stream.receive(&segment, now, &mut self.incoming)?;
            }
            let mut sent = Vec::new();
            let due = self.stream.send(&mut self.outgoing, now, |segment| {
                sent.push(segment.to_vec());
                Ok(())
            })?;
            assert!(due > now);
            Ok(sent)
        }
    }

    fn noise(rng: &mut Rng, most: usize) -> Vec<u8> {
        (0..rng.usize(..most)).map(|_| rng.u8(..)).collect()
    }

    #[test]
    fn bytes_arrive_once_and_in_order_whatever_the_network_does() -> Result<(), Error> {
        for seed in 0..60 {
            let (mut rng, mut now) = (Rng::with_seed(seed), Instant::now());
            let texts = [noise(&mut rng, 100_000), noise(&mut rng, 100_000)];
            let mut ends = texts.each_ref().map(|text| End::new(text, now));
            let (loss, jitter, end) = (rng.u8(..50), rng.u64(1..80), now + limits::SILENCE);
            while (0..2).any(|at| ends[at].incoming.len() < texts[1 - at].len()) {
                now += Duration::from_millis(1);
                assert!(now < end, "seed {seed} is stuck");
                for at in 0..2 {
                    for segment in ends[at].step(now)? {
                        for _ in 0..if rng.u8(..100) < loss { 0 } else { rng.u8(1..3) } {
                            let arrival = now + Duration::from_millis(rng.u64(..jitter));
                            ends[1 - at].wire.push((arrival, segment.clone()));
                        }
                    }
                }
            }
            assert!(ends[0].incoming == texts[1] && ends[1].incoming == texts[0], "seed {seed}");
        }
        Ok(())
    }

    #[test]
    fn a_call_is_one_datagram_each_way() -> Result<(), Error> {
        let mut now = Instant::now();
        let mut ends = [End::new(b"", now), End::new(b"", now)];
        for turn in 0..100 {
            now += Duration::from_micros(200);
            ends[turn % 2].outgoing.put_slice(b"message");
            let sent = ends[turn % 2].step(now)?;
            assert_eq!(sent.len(), 1);
            ends[1 - turn % 2].wire.push((now, sent[0].clone()));
        }
        Ok(())
    }

    #[test]
    fn a_quiet_stream_lasts_only_while_the_other_end_answers() -> Result<(), Error> {
        let mut now = Instant::now();
        let mut ends = [End::new(b"", now), End::new(b"", now)];
        for turn in 0..10_000 {
            now += Duration::from_millis(100);
            let sent = ends[turn % 2].step(now)?;
            ends[1 - turn % 2].wire.extend(sent.into_iter().map(|segment| (now, segment)));
        }
        ends[0].step(now)?;
        assert!(matches!(ends[0].step(now + limits::SILENCE), Err(Error::Silent)));
        Ok(())
    }

    #[test]
    fn the_largest_segment_fits_a_datagram() {
        let most = u64::MAX;
        let head = Head { has: most, has_later: u32::MAX, echo: Some(most), piece: Some((most, most)) };
        let size = postcard::to_allocvec(&head).map(|head| HEADER + 8 + head.len() + PIECE + TAG);
        assert!(size.is_ok_and(|size| size <= limits::DATAGRAM));
    }

    #[test]
    fn no_segment_makes_a_stream_panic_or_grow() -> Result<(), postcard::Error> {
        let (mut rng, now) = (Rng::with_seed(1), Instant::now());
        let mut end = End::new(&[0; 1_000_000], now);
        for _ in 0..50_000 {
            let next = end.stream.inbound.next;
            let mut number = || [rng.u64(..), u64::MAX, rng.u64(..100), next + rng.u64(..40)][rng.usize(..4)];
            let piece = Some((number(), number()));
            let head = Head { has: number(), echo: Some(number()), has_later: rng.u32(..), piece };
            end.wire
                .push((now, if rng.bool() { postcard::to_allocvec(&head)? } else { noise(&mut rng, 30) }));
            _ = end.step(now);
            assert!(end.stream.inbound.early.len() < WINDOW && end.stream.flight.len() <= WINDOW);
        }
        Ok(())
    }
}
