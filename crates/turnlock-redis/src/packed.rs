//! The fields of the script's `struct` formats: little-endian, with doubles for times and tokens.

use bytes::{Buf, BufMut, TryGetError};

/// Bytes that do not have the expected layout.
#[derive(Debug)]
pub(crate) struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

pub(crate) trait Put: BufMut {
    /// `d`
    fn put_number(&mut self, number: u64) {
        self.put_f64_le(number as f64);
    }

    /// `I4I4`, the high half first: Lua has no 64-bit integers.
    fn put_id(&mut self, id: u64) {
        self.put_u64_le(id.rotate_left(32));
    }

    /// `Hc0`
    fn put_sized(&mut self, bytes: &[u8]) {
        self.put_u16_le(bytes.len() as u16);
        self.put_slice(bytes);
    }
}

impl Put for Vec<u8> {}

pub(crate) trait Take<'a>: Buf {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Malformed>;

    fn number(&mut self) -> Result<u64, Malformed> {
        Ok(self.try_get_f64_le()? as u64)
    }

    fn id(&mut self) -> Result<u64, Malformed> {
        Ok(self.try_get_u64_le()?.rotate_left(32))
    }

    fn text(&mut self) -> Result<&'a str, Malformed> {
        let length = self.try_get_u16_le()?;
        str::from_utf8(self.bytes(length.into())?).map_err(|_| Malformed)
    }
}

impl<'a> Take<'a> for &'a [u8] {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.split_off(..length).ok_or(Malformed)
    }
}
