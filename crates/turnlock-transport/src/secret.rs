use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::noise::random;

const SHORTEST: usize = 32;
const LONGEST: usize = 4096;

/// What the processes of one cluster share. `Debug` does not show it.
#[derive(Clone)]
pub struct Secret(String);

/// Why a text is no secret. It never repeats the text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// It could be guessed.
    #[error("the secret has {0} characters, and needs at least {SHORTEST}")]
    Short(usize),
    /// It is probably the wrong file.
    #[error("the secret is longer than {LONGEST} bytes")]
    Long,
    /// The ends of lines differ between systems, and a comment would become part of the secret.
    #[error("the secret must be one line of UTF-8 text, with nothing else around it")]
    NotOneLine,
    /// The file cannot be read.
    #[error("{0}")]
    Unreadable(#[from] io::Error),
}

impl Secret {
    /// 256 random bits, as 64 hexadecimal digits.
    pub fn generate() -> Self {
        Self(random::<32>().map(|byte| format!("{byte:02x}")).concat())
    }

    /// The secret `text`, less any white space around it.
    ///
    /// # Errors
    ///
    /// If it is not one line of at least 32 characters and at most 4,096 bytes.
    pub fn new(text: &str) -> Result<Self, SecretError> {
        if text.len() > LONGEST {
            return Err(SecretError::Long);
        }
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.contains(char::is_control) {
            return Err(SecretError::NotOneLine);
        }
        match text.chars().count() {
            count @ ..SHORTEST => Err(SecretError::Short(count)),
            _ => Ok(Self(text.into())),
        }
    }

    /// The secret in a file.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), or if the file cannot be read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SecretError> {
        let mut bytes = Vec::new();
        File::open(path)?.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
        Self::new(str::from_utf8(&bytes).map_err(|_| SecretError::NotOneLine)?)
    }

    /// The text, to hand to the other processes.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Secret, SecretError> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        Secret::read(&file)
    }

    #[test]
    fn a_file_gives_the_same_secret_however_it_was_saved() -> Result<(), SecretError> {
        let Secret(text) = Secret::generate();
        for (before, after) in [("", ""), ("", "\n"), ("\u{feff}", "\r\n"), ("\n  ", " \t\n\n")] {
            assert_eq!(read(format!("{before}{text}{after}"))?.expose(), text);
        }
        Ok(())
    }

    #[test]
    fn what_is_no_secret_is_refused() {
        let line = "0123456789abcdef".repeat(2);
        let utf16: Vec<_> = line.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(matches!(read(""), Err(SecretError::Short(0))));
        assert!(matches!(read(format!("{}      ", &line[1..])), Err(SecretError::Short(31))));
        assert!(matches!(read(format!("# production\n{line}")), Err(SecretError::NotOneLine)));
        assert!(matches!(read(utf16), Err(SecretError::NotOneLine)));
        assert!(matches!(read(line.repeat(200)), Err(SecretError::Long)));
    }

    #[test]
    fn generated_secrets_differ_and_are_not_shown() {
        let secret = Secret::generate();
        assert_ne!(secret.expose(), Secret::generate().expose());
        assert_eq!(format!("{secret:?}"), "Secret(..)");
    }
}
