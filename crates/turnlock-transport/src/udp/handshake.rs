//! Opening a UDP connection: a knock, a cookie, a hello and a welcome.
//!
//! The cookie names the client's address, its id and the time, and the hello authenticates the
//! cookie. So a recorded hello opens nothing, and the server keeps nothing before a good one.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ring::hmac;
use socket2::SockRef;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Datagrams, Port};
use crate::address::wildcard;
use crate::noise::{Key, random};
use crate::packet::{HEADER, Header, Id, kind};
use crate::server::Door;
use crate::{Error, limits};

const COOKIE: usize = 32;

/// A cookie is good in the period in which it is made, and in the next.
const PERIOD: Duration = Duration::from_secs(2);

/// How long a client tries. It is within a cookie's life.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The first gap between two sendings of a knock or a hello.
const FIRST_GAP: Duration = Duration::from_millis(15);

/// The most datagrams that wait for one connection's task.
const INBOX: usize = 128;

pub(crate) async fn dial(address: SocketAddr, key: &Key) -> Result<Datagrams, Error> {
    let socket = UdpSocket::bind(wildcard(address.ip())).await?;
    socket.connect(address).await?;
    let header = key.new_header(kind::KNOCK);
    let greet = async {
        // The padding makes the knock as large as its answer.
        let knock = header.packet(kind::KNOCK, &[0; COOKIE]);
        let cookie = insist(&socket, &knock, kind::COOKIE, |cookie| Ok(cookie.to_vec())).await?;
        let mut hello = header.packet(kind::HELLO, &cookie);
        let mut handshake = key.greet(&mut hello, &[])?;
        insist(&socket, &hello, kind::WELCOME, |greeting| handshake.read(greeting)).await?;
        handshake.finish()
    };
    let cipher = timeout(PATIENCE, greet).await.map_err(|_| Error::Silent)??;
    Ok(Datagrams::new(header, Port::Own(socket), cipher))
}

/// Sends `packet` until `accept` takes a reply of the `wanted` kind.
async fn insist<T>(
    socket: &UdpSocket,
    packet: &[u8],
    wanted: u8,
    mut accept: impl FnMut(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let (ours, _) = Header::split(packet)?;
    let (mut buffer, mut gap) = ([0; limits::DATAGRAM], FIRST_GAP);
    loop {
        super::lossy(socket.send(packet).await)?;
        let again = Instant::now() + gap;
        gap = gap * 5 / 4;
        while let Ok(received) = timeout_at(again, socket.recv(&mut buffer)).await {
            if let Ok((header, body)) = Header::split(&buffer[..received?])
                && header.id == ours.id
            {
                header.expect_no_refusal(ours.versions)?;
                if header.kind == wanted
                    && let Ok(accepted) = accept(body)
                {
                    return Ok(accepted);
                }
            }
        }
    }
}

pub(crate) fn bind(addresses: &[SocketAddr]) -> io::Result<std::net::UdpSocket> {
    let socket = std::net::UdpSocket::bind(addresses)?;
    // All clients share this buffer. The system grants what it will.
    _ = SockRef::from(&socket).set_recv_buffer_size(4 << 20);
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// What the listener keeps of a connection, until it has closed and its cookie is stale.
struct Route {
    inbox: mpsc::Sender<Vec<u8>>,
    welcome: Vec<u8>,
    period: u64,
}

struct Switchboard {
    socket: Arc<UdpSocket>,
    door: Door,
    cookie_key: hmac::Key,
    period: u64,
    routes: HashMap<(SocketAddr, Id), Route>,
}

pub(crate) async fn listen(socket: UdpSocket, door: Door) {
    let (socket, cookie_key) = (Arc::new(socket), hmac::Key::new(hmac::HMAC_SHA256, &random::<32>()));
    let mut board = Switchboard { socket, door, cookie_key, period: 0, routes: HashMap::new() };
    let (start, mut buffer) = (Instant::now(), [0; limits::DATAGRAM + 1]);
    loop {
        let Ok((size, from)) = board.socket.recv_from(&mut buffer).await else { continue };
        board.enter(1 + start.elapsed().as_secs() / PERIOD.as_secs());
        if let Some(reply) = board.answer(&buffer[..size], from) {
            _ = SockRef::from(&*board.socket).send_to(&reply, &from.into());
        }
    }
}

impl Switchboard {
    fn enter(&mut self, period: u64) {
        if std::mem::replace(&mut self.period, period) != period {
            self.routes.retain(|_, route| !route.inbox.is_closed() || route.period + 1 >= period);
        }
    }

    fn answer(&mut self, datagram: &[u8], from: SocketAddr) -> Option<Vec<u8>> {
        self.route(datagram, from).unwrap_or_else(|error| {
            self.door.counters.reject(if let Error::Closed = error { &Error::Forged } else { &error }, from);
            Header::split(datagram).ok()?.0.refusal(&error, self.door.key.versions)
        })
    }

    fn route(&mut self, datagram: &[u8], from: SocketAddr) -> Result<Option<Vec<u8>>, Error> {
        let (header, body) = Header::split(datagram)?;
        header.expect_versions(self.door.key.versions)?;
        match (header.kind, self.routes.get(&(from, header.id))) {
            _ if datagram.len() > limits::DATAGRAM => Err(Error::Malformed),
            (kind::DATA, Some(route)) => {
                // Those that the client sent before it heard of the close are no strangers.
                let is_closed = route.inbox.try_send(datagram.into()).is_err() && route.inbox.is_closed();
                Ok(is_closed.then(|| header.packet(kind::RESET, &[])))
            }
            (kind::DATA, None) => Err(Error::Closed),
            (kind::KNOCK, _) if body.len() == COOKIE => {
                let cookie = hmac::sign(&self.cookie_key, &cookie_text(from, header.id, self.period));
                Ok(Some(header.packet(kind::COOKIE, cookie.as_ref())))
            }
            (kind::HELLO, Some(route)) if route.inbox.is_closed() => Err(Error::Forged),
            (kind::HELLO, Some(route)) if datagram.len() >= route.welcome.len() => {
                Ok(Some(route.welcome.clone()))
            }
            (kind::HELLO, None) => self.welcome(header, datagram, from).map(Some),
            _ => Err(Error::Malformed),
        }
    }

    fn welcome(&mut self, header: Header, hello: &[u8], client: SocketAddr) -> Result<Vec<u8>, Error> {
        let (clear, greeting) = hello.split_at_checked(HEADER + COOKIE).ok_or(Error::Malformed)?;
        let made_in = |period| {
            hmac::verify(&self.cookie_key, &cookie_text(client, header.id, period), &clear[HEADER..]).is_ok()
        };
        if !made_in(self.period) && !made_in(self.period - 1) {
            return Err(Error::Closed);
        }
        let (handshake, _) = self.door.key.hear(clear, greeting)?;
        let seat = self.door.seat()?;
        let (greeting, cipher) = handshake.answer(&[])?;
        let welcome = header.packet(kind::WELCOME, &greeting);
        let (sender, inbox) = mpsc::channel(INBOX);
        let route = Route { inbox: sender, welcome: welcome.clone(), period: self.period };
        self.routes.insert((client, header.id), route);
        let (socket, counters) = (self.socket.clone(), self.door.counters.clone());
        let port = Port::Shared { socket, client, inbox, counters };
        self.door.admit(Datagrams::new(header, port, cipher), client, seat);
        Ok(welcome)
    }
}

fn cookie_text(client: SocketAddr, id: Id, period: u64) -> Vec<u8> {
    [&id, &period.to_le_bytes(), client.to_string().as_bytes()].concat()
}
