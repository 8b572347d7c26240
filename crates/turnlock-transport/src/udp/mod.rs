//! UDP: a handshake behind a cookie, then sealed datagrams that carry a [`Stream`].

mod handshake;
mod replay;
mod stream;

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use socket2::SockRef;
use tokio::io::ReadBuf;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep_until};

pub(crate) use self::handshake::{bind, dial, listen};
use self::replay::Seen;
use self::stream::Stream;
use crate::connection::Carrier;
use crate::noise::Cipher;
use crate::packet::{HEADER, Header, kind};
use crate::{Counters, Error, limits};

/// A datagram that the system has no room for, or that a firewall drops, is just lost.
fn lossy(sent: io::Result<usize>) -> Result<(), Error> {
    match sent {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Err(error.into()),
        _ => Ok(()),
    }
}

/// How datagrams come and go.
enum Port {
    /// A client has a connected socket to itself.
    Own(UdpSocket),
    /// A server's listener reads its one socket, and passes on this client's datagrams.
    Shared { socket: Arc<UdpSocket>, client: SocketAddr, inbox: mpsc::Receiver<Vec<u8>>, counters: Counters },
}

impl Port {
    fn send(&self, datagram: &[u8]) -> Result<(), Error> {
        lossy(match self {
            Self::Own(socket) => SockRef::from(socket).send(datagram),
            Self::Shared { socket, client, .. } => {
                SockRef::from(&**socket).send_to(datagram, &(*client).into())
            }
        })
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<Result<(), Error>> {
        match self {
            Self::Own(socket) => socket.poll_recv(cx, buffer).map_err(Error::from),
            Self::Shared { inbox, .. } => {
                buffer.put_slice(&ready!(inbox.poll_recv(cx)).ok_or(Error::Closed)?);
                Poll::Ready(Ok(()))
            }
        }
    }
}

/// Seals segments into datagrams: a header, a nonce, and the sealed bytes.
struct Sealer {
    port: Port,
    cipher: Cipher,
    /// Always begins with the header.
    datagram: BytesMut,
}

impl Sealer {
    fn send(&mut self, segment: &[u8]) -> Result<(), Error> {
        self.datagram.truncate(HEADER);
        self.datagram.put_u64_le(self.cipher.next_nonce());
        self.cipher.seal(segment, &mut self.datagram);
        self.port.send(&self.datagram)
    }
}

pub(crate) struct Datagrams {
    header: Header,
    sealer: Sealer,
    seen: Seen,
    stream: Stream,
    segment: BytesMut,
    alarm: Pin<Box<Sleep>>,
}

impl Datagrams {
    fn new(header: Header, port: Port, cipher: Cipher) -> Self {
        let now = Instant::now();
        Self {
            header,
            sealer: Sealer { port, cipher, datagram: header.packet(kind::DATA, &[])[..].into() },
            seen: Seen::default(),
            stream: Stream::new(now),
            segment: BytesMut::new(),
            alarm: Box::pin(sleep_until(now + limits::SILENCE)),
        }
    }

    /// Decrypts a datagram into `segment`, unless it is forged or has been seen before.
    fn open(&mut self, body: &[u8]) -> Result<(), Error> {
        let (nonce, sealed) = body.split_first_chunk().ok_or(Error::Malformed)?;
        let nonce = u64::from_le_bytes(*nonce);
        self.segment.clear();
        self.sealer.cipher.open(nonce, sealed, &mut self.segment)?;
        if self.seen.insert(nonce) { Ok(()) } else { Err(Error::Forged) }
    }

    fn receive(&mut self, datagram: &[u8], incoming: &mut BytesMut) -> Result<(), Error> {
        match Header::split(datagram) {
            Ok((header, _)) if header.id != self.header.id => Ok(()),
            // A server that restarted has no key to sign this with. Like TCP's reset, it takes
            // seeing the traffic to forge, and costs a reconnection.
            Ok((Header { kind: kind::RESET, .. }, _)) => Err(Error::Closed),
            Ok((Header { kind: kind::DATA, .. }, body)) => match (self.open(body), &self.sealer.port) {
                (Ok(()), _) => self.stream.receive(&self.segment, Instant::now(), incoming),
                (Err(error), Port::Shared { client, counters, .. }) => {
                    counters.reject(&error, *client);
                    Ok(())
                }
                (Err(_), Port::Own(_)) => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

impl Carrier for Datagrams {
    fn send(&mut self, cx: &mut Context<'_>, outgoing: &mut BytesMut) -> Result<(), Error> {
        loop {
            let due = self.stream.send(outgoing, Instant::now(), |segment| self.sealer.send(segment))?;
            // An alarm that rings for nothing now and then is cheaper than moving it each time.
            if due < self.alarm.deadline() || self.alarm.is_elapsed() {
                self.alarm.as_mut().reset(due);
            }
            if self.alarm.as_mut().poll(cx).is_pending() {
                return Ok(());
            }
        }
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, incoming: &mut BytesMut) -> Poll<Result<(), Error>> {
        let mut buffer = [const { std::mem::MaybeUninit::uninit() }; limits::DATAGRAM];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        ready!(self.sealer.port.poll_receive(cx, &mut buffer))?;
        Poll::Ready(self.receive(buffer.filled(), incoming))
    }
}

impl Drop for Datagrams {
    fn drop(&mut self) {
        _ = self.sealer.send(stream::FAREWELL);
    }
}
