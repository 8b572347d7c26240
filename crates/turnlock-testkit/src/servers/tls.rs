use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::ScratchDir;

/// A private authority, and one certificate from it for `127.0.0.1` that serves servers and clients alike.
#[derive(Debug)]
pub struct Certificates(ScratchDir);

impl Certificates {
    /// Makes new keys, with `openssl`.
    pub fn new() -> Result<Self> {
        let this = Self(ScratchDir::new()?);
        this.issue("-subj /CN=authority -keyout ca.key -out ca.pem")?;
        this.issue(
            "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        )?;
        Ok(this)
    }

    /// The path of `ca.pem`, `cert.pem` or `key.pem`.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// The options of a Redis URL that trust the authority and present the certificate.
    pub fn options(&self) -> String {
        ["ca", "cert", "key"].map(|it| format!("{it}_file={}", self.path(&format!("{it}.pem")))).join("&")
    }

    fn issue(&self, arguments: &str) -> Result<()> {
        let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let mut openssl = Command::new("openssl");
        openssl.current_dir(self.0.path()).args(request.split(' ')).args(arguments.split(' '));
        let output =
            openssl.output().context("is openssl installed? `cargo xtask test --install` installs it")?;
        ensure!(output.status.success(), "openssl failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}
