//! The header that begins a handshake and every datagram. No version may change its layout,
//! since it is how two versions tell each other that they differ.

use crate::Error;

const MAGIC: [u8; 2] = *b"TL";

/// The transport's own version.
pub(crate) const VERSION: u8 = 1;

pub(crate) const HEADER: usize = 13;

/// The transport's version, and the protocol's.
pub(crate) type Versions = [u8; 2];

/// A random number that a client picks for a connection or a question.
pub(crate) type Id = [u8; 8];

/// What a packet is. Those below `0x80` open something, and no other is told of a wrong version.
pub(crate) mod kind {
    pub(crate) const KNOCK: u8 = 0x01;
    pub(crate) const HELLO: u8 = 0x02;
    pub(crate) const QUESTION: u8 = 0x03;
    pub(crate) const COOKIE: u8 = 0x81;
    pub(crate) const WELCOME: u8 = 0x82;
    pub(crate) const ANSWER: u8 = 0x83;
    pub(crate) const DATA: u8 = 0x84;
    pub(crate) const WRONG_VERSION: u8 = 0xf0;
    pub(crate) const WRONG_SECRET: u8 = 0xf1;
    pub(crate) const FULL: u8 = 0xf2;
    pub(crate) const RESET: u8 = 0xf3;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub versions: Versions,
    pub kind: u8,
    pub id: Id,
}

impl Header {
    /// A packet's header, and what follows it.
    pub(crate) fn split(packet: &[u8]) -> Result<(Self, &[u8]), Error> {
        match packet.split_first_chunk::<HEADER>() {
            Some((&[a, b, transport, protocol, kind, ref id @ ..], body)) if [a, b] == MAGIC => {
                Ok((Self { versions: [transport, protocol], kind, id: *id }, body))
            }
            _ => Err(Error::Malformed),
        }
    }

    /// A packet of this kind, with this header's versions and id.
    pub(crate) fn packet(self, kind: u8, body: &[u8]) -> Vec<u8> {
        [&MAGIC[..], &self.versions, &[kind], &self.id, body].concat()
    }

    pub(crate) fn expect_versions(self, ours: Versions) -> Result<(), Error> {
        if self.versions == ours { Ok(()) } else { Err(Error::Version { ours, theirs: self.versions }) }
    }

    /// What a server meant, if this is its refusal.
    pub(crate) fn expect_no_refusal(self, ours: Versions) -> Result<(), Error> {
        self.expect_versions(ours)?;
        match self.kind {
            kind::WRONG_SECRET => Err(Error::Secret),
            kind::FULL => Err(Error::Full),
            kind::RESET => Err(Error::Closed),
            _ => Ok(()),
        }
    }

    /// What to tell the sender of this header of `error`, if anything. It is a bare header,
    /// so never larger than what it answers.
    pub(crate) fn refusal(self, error: &Error, ours: Versions) -> Option<Vec<u8>> {
        let kind = match error {
            Error::Version { .. } if self.kind < 0x80 => kind::WRONG_VERSION,
            Error::Secret => kind::WRONG_SECRET,
            Error::Full => kind::FULL,
            Error::Closed => kind::RESET,
            _ => return None,
        };
        Some(Self { versions: ours, ..self }.packet(kind, &[]))
    }
}
