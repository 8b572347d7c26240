//! Finding servers on the local network, by a question that is broadcast or multicast.
//!
//! A question and its answer are the two messages of a handshake. So both are encrypted, and an
//! answer fits only the question that it was made for. A recorded question is answered again,
//! but with no more bytes than it has, and with nothing kept.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
use std::str::FromStr;
use std::time::Duration;

use if_addrs::{IfAddr, Ifv4Addr, Interface};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use crate::address::wildcard;
use crate::noise::{Handshake, Key};
use crate::packet::{HEADER, Header, kind};
use crate::{Counters, Error, Keys, frames, limits};

/// The most bytes in an encoded question or answer. Questions are padded to it.
pub const PAYLOAD: usize = 64;

/// The first gap between two sendings of a question.
const FIRST_GAP: Duration = Duration::from_millis(20);

/// How often a responder joins its group on interfaces that have come up since.
const REJOIN: Duration = Duration::from_secs(5);

/// Where questions are sent: `PORT` for a broadcast on every IPv4 network of the host, or
/// `ADDRESS:PORT` for one broadcast address, or for a multicast group on every interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rendezvous(SocketAddr);

impl FromStr for Rendezvous {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let address = text.parse().map(|port| (Ipv4Addr::BROADCAST, port).into()).or_else(|_| text.parse());
        let fits = |at: &SocketAddr| at.port() != 0 && (at.is_ipv4() || at.ip().is_multicast());
        address.ok().filter(fits).map(Self).ok_or(Error::Rendezvous)
    }
}

impl fmt::Display for Rendezvous {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Rendezvous {
    /// Any port of any interface, in the address family that questions travel in.
    pub fn wildcard(self) -> SocketAddr {
        wildcard(self.0.ip())
    }

    /// Asks, again and again, until somebody answers or `patience` ends. Returns the first
    /// answer, and where it came from.
    ///
    /// # Errors
    ///
    /// If there is no secret, the question is oversized, or no socket can be opened.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future ends the asking. Nobody keeps anything for a question.
    pub async fn ask<P, A: DeserializeOwned>(
        self,
        keys: &Keys<P>,
        question: &impl Serialize,
        patience: Duration,
    ) -> Result<Option<(SocketAddr, A)>, Error> {
        let (packet, mut handshake) = seal_question(secret(keys)?, question)?;
        let socket = UdpSocket::bind(self.wildcard()).await?;
        socket.set_broadcast(true)?;

        let (end, mut gap, mut buffer) = (Instant::now() + patience, FIRST_GAP, [0; limits::DATAGRAM]);
        while Instant::now() < end {
            self.call_out(&SockRef::from(&socket), &packet)?;
            let again = end.min(Instant::now() + gap);
            gap = gap * 3 / 2;
            while let Ok(received) = timeout_at(again, socket.recv_from(&mut buffer)).await {
                let (size, from) = received?;
                if let Ok((Header { kind: kind::ANSWER, .. }, greeting)) = Header::split(&buffer[..size])
                    && let Ok(answer) = handshake.read(greeting)
                {
                    return Ok(Some((from, postcard::from_bytes(&answer).map_err(|_| Error::Malformed)?)));
                }
            }
        }
        Ok(None)
    }

    /// Sends on each interface, since the routing table would pick one, or none. Some may be down.
    fn call_out(self, socket: &Socket, packet: &[u8]) -> io::Result<()> {
        let port = self.0.port();
        let send = |to: SocketAddr| socket.send_to(packet, &to.into());
        if self.0.ip() != Ipv4Addr::BROADCAST && !self.0.ip().is_multicast() {
            _ = send(self.0);
            return Ok(());
        }
        for Interface { addr, index, .. } in if_addrs::get_if_addrs()? {
            _ = match (self.0.ip(), addr) {
                (IpAddr::V4(Ipv4Addr::BROADCAST), IfAddr::V4(ours)) => send((broadcast(&ours), port).into()),
                (IpAddr::V4(_), IfAddr::V4(ours)) => {
                    socket.set_multicast_if_v4(&ours.ip).and_then(|()| send(self.0))
                }
                (IpAddr::V6(group), IfAddr::V6(_)) => {
                    let index = index.unwrap_or(0);
                    socket
                        .set_multicast_if_v6(index)
                        .and_then(|()| send(SocketAddrV6::new(group, port, 0, index).into()))
                }
                _ => continue,
            };
        }
        Ok(())
    }

    /// Joining twice, or on an interface with no multicast, fails and does no harm.
    fn join(self, socket: &UdpSocket) {
        if !self.0.ip().is_multicast() {
            return;
        }
        for Interface { addr, index, .. } in if_addrs::get_if_addrs().unwrap_or_default() {
            _ = match (self.0.ip(), addr) {
                (IpAddr::V4(group), IfAddr::V4(ours)) => socket.join_multicast_v4(group, ours.ip),
                (IpAddr::V6(group), IfAddr::V6(_)) => socket.join_multicast_v6(&group, index.unwrap_or(0)),
                _ => continue,
            };
        }
    }
}

/// An interface that was given no broadcast address reports none, zeros, or its own address.
fn broadcast(ours: &Ifv4Addr) -> Ipv4Addr {
    ours.broadcast.filter(|it| *it != ours.ip && !it.is_unspecified()).unwrap_or(ours.ip | !ours.netmask)
}

/// Discovery is never confined to loopback.
fn secret<P>(keys: &Keys<P>) -> Result<&Key, Error> {
    if keys.key.is_public { Err(Error::NeedsSecret) } else { Ok(&keys.key) }
}

/// Answers questions. Several on one host may share a port.
pub struct Responder {
    socket: UdpSocket,
    place: Rendezvous,
    key: Key,
    counters: Counters,
}

impl Responder {
    /// Listens at `place`, on the current runtime. What it turns away goes to `counters`.
    ///
    /// # Errors
    ///
    /// If there is no secret, or the port cannot be bound.
    pub fn bind<P>(place: Rendezvous, keys: &Keys<P>, counters: &Counters) -> Result<Self, Error> {
        let key = secret(keys)?.clone();
        let socket = Socket::new(Domain::for_address(place.0), Type::DGRAM, None)?;
        socket.set_reuse_address(true)?;
        #[cfg(all(unix, not(any(target_os = "linux", target_os = "illumos", target_os = "solaris"))))]
        socket.set_reuse_port(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&SocketAddr::new(place.wildcard().ip(), place.0.port()).into())?;
        let socket = UdpSocket::from_std(socket.into())?;
        place.join(&socket);
        Ok(Self { socket, place, key, counters: counters.clone() })
    }

    /// Sends back whatever `answer` returns, for ever. It may be given a recorded question.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes the socket, and is the way to stop.
    pub async fn serve<Q: DeserializeOwned, A: Serialize>(self, mut answer: impl FnMut(Q) -> Option<A>) {
        let mut buffer = [0; limits::DATAGRAM];
        loop {
            let rejoin = Instant::now() + REJOIN;
            while let Ok(received) = timeout_at(rejoin, self.socket.recv_from(&mut buffer)).await {
                let Ok((size, from)) = received else { continue };
                match reply(&self.key, &buffer[..size], &mut answer) {
                    Ok(Some(reply)) => _ = self.socket.send_to(&reply, from).await,
                    Ok(None) => {}
                    Err(error) => self.counters.reject(&error, from),
                }
            }
            self.place.join(&self.socket);
        }
    }
}

fn seal_question(key: &Key, question: &impl Serialize) -> Result<(Vec<u8>, Handshake), Error> {
    let mut payload = frames::encode(question, PAYLOAD)?;
    payload.resize(PAYLOAD, 0);
    let mut packet = key.new_header(kind::QUESTION).packet(kind::QUESTION, &[]);
    let handshake = key.greet(&mut packet, &payload)?;
    Ok((packet, handshake))
}

fn reply<Q: DeserializeOwned, A: Serialize>(
    key: &Key,
    packet: &[u8],
    answer: impl FnOnce(Q) -> Option<A>,
) -> Result<Option<Vec<u8>>, Error> {
    let (header, greeting) = Header::split(packet)?;
    header.expect_versions(key.versions)?;
    let (handshake, question) = key.hear(&packet[..HEADER], greeting)?;
    if header.kind != kind::QUESTION || question.len() != PAYLOAD {
        return Err(Error::Malformed);
    }
    let question = postcard::from_bytes(&question).map_err(|_| Error::Malformed)?;
    let Some(answer) = answer(question) else { return Ok(None) };
    let (greeting, _) = handshake.answer(&frames::encode(&answer, PAYLOAD)?)?;
    Ok(Some(header.packet(kind::ANSWER, &greeting)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Secret;

    fn longest_reply(key: &Key, packet: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(reply(key, packet, |(): ()| Some("x".repeat(PAYLOAD - 1)))?.unwrap_or_default())
    }

    #[test]
    fn an_answer_is_no_larger_than_its_question_and_fits_no_other() -> Result<(), Error> {
        let key = Key::new(Some(&Secret::generate()), 1);
        let ((question, mut asker), (_, mut other)) = (seal_question(&key, &())?, seal_question(&key, &())?);
        let answer = longest_reply(&key, &question)?;
        assert!(answer.len() <= question.len());
        assert!(other.read(&answer[HEADER..]).is_err() && asker.read(&answer[HEADER..]).is_ok());

        let mut unpadded = key.new_header(kind::QUESTION).packet(kind::QUESTION, &[]);
        key.greet(&mut unpadded, &[])?;
        assert!(matches!(longest_reply(&key, &unpadded), Err(Error::Malformed)));
        Ok(())
    }

    #[test]
    fn another_secret_or_version_gets_no_answer() -> Result<(), Error> {
        let secret = Secret::generate();
        let ask = |key: Key| longest_reply(&Key::new(Some(&secret), 1), &seal_question(&key, &())?.0);
        ask(Key::new(Some(&secret), 1))?;
        assert!(matches!(ask(Key::new(Some(&Secret::generate()), 1)), Err(Error::Secret)));
        assert!(matches!(ask(Key::new(Some(&secret), 2)), Err(Error::Version { .. })));
        Ok(())
    }
}
