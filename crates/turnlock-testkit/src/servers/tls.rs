use std::path::Path;

use anyhow::Result;

use super::program::{output, unprivileged};
use crate::process::ScratchDir;

/// A private authority, and one certificate from it for `127.0.0.1` that serves servers and clients alike.
#[derive(Debug)]
pub struct Certificates(ScratchDir);

impl Certificates {
    /// Makes new keys, with `openssl`.
    pub fn new() -> Result<Self> {
        let dir = ScratchDir::new()?;
        make_certificates(dir.path())?;
        Ok(Self(dir))
    }

    /// The path of `ca.pem`, `cert.pem` or `key.pem`.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// The options of a Redis URL that trust the authority and present the certificate.
    pub fn options(&self) -> String {
        ["ca", "cert", "key"].map(|it| format!("{it}_file={}", self.path(&format!("{it}.pem")))).join("&")
    }
}

/// Writes `ca.pem`, and `cert.pem` with `key.pem`, into `dir`, for a server that runs as its owner.
pub(super) fn make_certificates(dir: &Path) -> Result<()> {
    let new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    let authority = "-subj /CN=authority -keyout ca-key.pem -out ca.pem";
    let server = "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
                  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    for rest in [authority, server] {
        output(unprivileged("openssl", dir)?.args(new.split(' ')).args(rest.split_whitespace()), "")?;
    }
    Ok(())
}
