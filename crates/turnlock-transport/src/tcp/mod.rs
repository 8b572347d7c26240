//! TCP: a handshake, then records. Each is its length in two bytes, then sealed bytes.

mod handshake;

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;

pub(crate) use self::handshake::{bind, dial, listen};
use crate::Error;
use crate::connection::Carrier;
use crate::noise::{Cipher, TAG};

/// The most bytes that a record carries.
const RECORD: usize = 32 << 10;

/// The least room that a read is given.
const READ: usize = 2 << 10;

pub(crate) struct Records {
    stream: TcpStream,
    cipher: Cipher,
    /// The records read so far, which is the next one's nonce.
    opened: u64,
    unopened: BytesMut,
    unwritten: BytesMut,
}

impl Records {
    fn new(stream: TcpStream, cipher: Cipher) -> Self {
        Self { stream, cipher, opened: 0, unopened: BytesMut::new(), unwritten: BytesMut::new() }
    }

    fn seal(&mut self, plain: &[u8]) {
        self.unwritten.put_u16_le((plain.len() + TAG) as u16);
        self.cipher.seal(plain, &mut self.unwritten);
    }

    /// Opens the first record, if all of it has come.
    fn open(&mut self, incoming: &mut BytesMut) -> Result<bool, Error> {
        let Some((size, rest)) = self.unopened.split_first_chunk() else { return Ok(false) };
        let size = usize::from(u16::from_le_bytes(*size));
        let Some(sealed) = rest.get(..size) else {
            self.unopened.reserve(size - rest.len());
            return Ok(false);
        };
        self.cipher.open(self.opened, sealed, incoming)?;
        self.opened += 1;
        self.unopened.advance(2 + size);
        Ok(true)
    }
}

impl Carrier for Records {
    fn send(&mut self, cx: &mut Context<'_>, outgoing: &mut BytesMut) -> Result<(), Error> {
        loop {
            let size = outgoing.len().min(RECORD);
            if size > 0 && self.unwritten.len() < READ {
                self.seal(&outgoing[..size]);
                outgoing.advance(size);
            }
            if self.unwritten.is_empty() {
                return Ok(());
            }
            match Pin::new(&mut self.stream).poll_write(cx, &self.unwritten)? {
                Poll::Ready(0) => return Err(Error::Closed),
                Poll::Ready(written) => self.unwritten.advance(written),
                Poll::Pending => return Ok(()),
            }
        }
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>, incoming: &mut BytesMut) -> Poll<Result<(), Error>> {
        while !self.open(incoming)? {
            self.unopened.reserve(READ);
            if ready!(pin!(self.stream.read_buf(&mut self.unopened)).poll(cx))? == 0 {
                return Poll::Ready(Err(Error::Closed));
            }
        }
        Poll::Ready(Ok(()))
    }
}
