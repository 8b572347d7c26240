//! Messages in a stream of bytes: each is its length in four bytes, then its postcard encoding.

use bytes::{Buf, BufMut, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// A buffer that grew beyond this for a burst is given back afterwards.
const SPARE: usize = 64 << 10;

pub(crate) fn encode(message: &impl Serialize, limit: usize) -> Result<Vec<u8>, Error> {
    let bytes = postcard::to_extend(message, Vec::with_capacity(128)).map_err(|_| Error::Malformed)?;
    fit(bytes.len(), limit).map(|()| bytes)
}

pub(crate) fn put(encoded: &[u8], stream: &mut BytesMut) {
    stream.put_u32_le(encoded.len() as u32);
    stream.put_slice(encoded);
}

/// The first message, if all of it has come. An oversized one is refused by its length alone.
pub(crate) fn take<T: DeserializeOwned>(stream: &mut BytesMut, limit: usize) -> Result<Option<T>, Error> {
    let Some((size, rest)) = stream.split_first_chunk() else { return Ok(None) };
    let size = u32::from_le_bytes(*size) as usize;
    fit(size, limit)?;
    let Some(encoded) = rest.get(..size) else { return Ok(None) };
    let Ok((message, [])) = postcard::take_from_bytes(encoded) else { return Err(Error::Malformed) };
    stream.advance(4 + size);
    shrink(stream);
    Ok(Some(message))
}

pub(crate) fn shrink(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(SPARE) {
        *buffer = BytesMut::new();
    }
}

fn fit(size: usize, limit: usize) -> Result<(), Error> {
    if size <= limit { Ok(()) } else { Err(Error::Oversized { size, limit }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Message = (u64, Vec<Option<String>>);

    fn stream(rng: &mut fastrand::Rng) -> Result<(Vec<Message>, BytesMut), Error> {
        let mut text = |size| (size > 0).then(|| (0..size).map(|_| rng.char(..)).collect());
        let messages: Vec<Message> =
            (0..8).map(|at| (1 << (8 * at), (0..at).map(&mut text).collect())).collect();
        let mut stream = BytesMut::new();
        for message in &messages {
            put(&encode(message, 1000)?, &mut stream);
        }
        Ok((messages, stream))
    }

    #[test]
    fn messages_survive_any_split() -> Result<(), Error> {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (sent, bytes) = stream(&mut rng)?;
            let (mut buffer, mut received) = (BytesMut::new(), Vec::<Message>::new());
            for piece in bytes.chunks(rng.usize(1..40)) {
                buffer.put_slice(piece);
                while let Some(message) = take(&mut buffer, 1000)? {
                    received.push(message);
                }
            }
            assert_eq!(received, sent, "seed {seed}");
        }
        Ok(())
    }

    #[test]
    fn a_damaged_stream_ends_or_is_refused() -> Result<(), Error> {
        let mut refused = 0;
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (sent, mut bytes) = stream(&mut rng)?;
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            let taken = std::iter::from_fn(|| take::<Message>(&mut bytes, 1000).transpose());
            match taken.collect::<Result<Vec<_>, _>>() {
                Ok(received) => assert!(received.len() <= sent.len(), "seed {seed}"),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 1000);
        Ok(())
    }

    #[test]
    fn an_oversized_message_is_refused_before_it_arrives() {
        let mut stream = BytesMut::from(&1001u32.to_le_bytes()[..]);
        assert!(matches!(take::<Message>(&mut stream, 1000), Err(Error::Oversized { size: 1001, .. })));
    }
}
