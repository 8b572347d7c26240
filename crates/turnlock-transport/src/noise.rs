//! All the cryptography: `snow`'s Noise, keyed by the shared secret.

use std::marker::PhantomData;

use bytes::BytesMut;
use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};
use snow::{Builder, HandshakeState, StatelessTransportState};

use crate::packet::{self, Header, Versions};
use crate::{Error, Protocol, Secret};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";

/// What sealing adds to a message.
pub(crate) const TAG: usize = 16;

/// The size of either message of a handshake, with no payload: a public key and a tag.
pub(crate) const GREETING: usize = 32 + TAG;

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// The key with which both ends of protocol `P` authenticate.
pub struct Keys<P> {
    pub(crate) key: Key,
    protocol: PhantomData<fn(P)>,
}

impl<P: Protocol> Keys<P> {
    /// Derives the key from `secret`. With none, the key is public and only loopback
    /// addresses may be used.
    pub fn new(secret: Option<&Secret>) -> Self {
        Self { key: Key::new(secret, P::VERSION), protocol: PhantomData }
    }
}

impl<P> Clone for Keys<P> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), protocol: PhantomData }
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    psk: [u8; 32],
    pub is_public: bool,
    pub versions: Versions,
}

impl Key {
    pub(crate) fn new(secret: Option<&Secret>, protocol_version: u8) -> Self {
        let mut psk = [0; 32];
        hkdf::Salt::new(hkdf::HKDF_SHA256, b"turnlock-transport")
            .extract(secret.map_or("", Secret::expose).as_bytes())
            .expand(&[b"noise psk"], hkdf::HKDF_SHA256)
            .and_then(|key| key.fill(&mut psk))
            .expect("SHA-256 gives 32 bytes");
        Self { psk, is_public: secret.is_none(), versions: [packet::VERSION, protocol_version] }
    }

    /// The header of a new connection or question.
    pub(crate) fn new_header(&self, kind: u8) -> Header {
        Header { versions: self.versions, kind, id: random() }
    }

    /// Appends a handshake's first message to `packet`, all of which it authenticates.
    pub(crate) fn greet(&self, packet: &mut Vec<u8>, payload: &[u8]) -> Result<Handshake, Error> {
        let mut handshake = self.handshake(packet, Builder::build_initiator);
        packet.extend(handshake.write(payload)?);
        Ok(handshake)
    }

    /// Checks the first message of a handshake, which follows `clear`. Returns its payload too.
    pub(crate) fn hear(&self, clear: &[u8], greeting: &[u8]) -> Result<(Handshake, Vec<u8>), Error> {
        let mut handshake = self.handshake(clear, Builder::build_responder);
        let payload = handshake.read(greeting)?;
        Ok((handshake, payload))
    }

    fn handshake<'a>(
        &'a self,
        prologue: &'a [u8],
        build: fn(Builder<'a>) -> Result<HandshakeState, snow::Error>,
    ) -> Handshake {
        let state =
            PATTERN.parse().and_then(|it| build(Builder::new(it).psk(0, &self.psk)?.prologue(prologue)?));
        Handshake(Box::new(state.expect("the pattern is supported, and has all that it needs")))
    }
}

/// A handshake of two messages, under way.
pub(crate) struct Handshake(Box<HandshakeState>);

impl Handshake {
    fn write(&mut self, payload: &[u8]) -> Result<Vec<u8>, Error> {
        let mut greeting = vec![0; GREETING + payload.len()];
        self.0.write_message(payload, &mut greeting).map_err(|_| Error::Malformed)?;
        Ok(greeting)
    }

    /// The payload of the other end's message. After an error, another may be tried.
    pub(crate) fn read(&mut self, greeting: &[u8]) -> Result<Vec<u8>, Error> {
        let mut payload = vec![0; greeting.len()];
        let size = self.0.read_message(greeting, &mut payload).map_err(|_| Error::Secret)?;
        payload.truncate(size);
        Ok(payload)
    }

    /// The second message, and the cipher that the two agree on.
    pub(crate) fn answer(mut self, payload: &[u8]) -> Result<(Vec<u8>, Cipher), Error> {
        Ok((self.write(payload)?, self.finish()?))
    }

    pub(crate) fn finish(self) -> Result<Cipher, Error> {
        let state = self.0.into_stateless_transport_mode().map_err(|_| Error::Malformed)?;
        Ok(Cipher { state, next_nonce: 0 })
    }
}

/// One connection's keys.
pub(crate) struct Cipher {
    state: StatelessTransportState,
    next_nonce: u64,
}

impl Cipher {
    /// The nonce that the next [`seal`](Self::seal) uses.
    pub(crate) fn next_nonce(&self) -> u64 {
        self.next_nonce
    }

    /// Appends `plain`, encrypted, to `out`.
    pub(crate) fn seal(&mut self, plain: &[u8], out: &mut BytesMut) {
        let start = out.len();
        out.resize(start + plain.len() + TAG, 0);
        let sealed = self.state.write_message(self.next_nonce, plain, &mut out[start..]);
        sealed.expect("records and datagrams are far below Noise's limit");
        self.next_nonce += 1;
    }

    /// Appends `sealed`, decrypted, to `out`.
    pub(crate) fn open(&self, nonce: u64, sealed: &[u8], out: &mut BytesMut) -> Result<(), Error> {
        let start = out.len();
        out.resize(start + sealed.len(), 0);
        let size = self.state.read_message(nonce, sealed, &mut out[start..]).ok();
        out.truncate(start + size.unwrap_or(0));
        size.map(drop).ok_or(Error::Forged)
    }
}
