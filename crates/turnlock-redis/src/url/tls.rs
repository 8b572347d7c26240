//! The TLS options.

use std::fs::File;
use std::io::Read;

use redis::{Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, TlsCertificates};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use turnlock_core::Error;

use super::options::Options;
use crate::error::misconfigured;

/// Several times the size of a system's whole bundle of roots.
const MAX_FILE: u64 = 4 << 20;

/// The certificates, if TLS is wanted.
pub(super) struct Tls(Option<TlsCertificates>);

impl Tls {
    /// TLS is on if the scheme is `secure`, or if any of its options is given.
    pub(super) fn read(options: &Options, secure: bool) -> Result<Self, Error> {
        let certificate = |pem: &[u8]| CertificateDer::from_pem_slice(pem).is_ok();
        let root_cert = file(options, "ca_file", "certificate", certificate)?;
        let client_cert = file(options, "cert_file", "certificate", certificate)?;
        let client_key = file(options, "key_file", "unencrypted private key", |pem| {
            PrivateKeyDer::from_pem_slice(pem).is_ok()
        })?;
        let client_tls = match (client_cert, client_key) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
            (None, None) => None,
            _ => return Err(misconfigured("a client certificate needs both cert_file= and key_file=")),
        };
        let implied = secure || root_cert.is_some() || client_tls.is_some();
        match options.flag("tls")? {
            Some(false) if implied => {
                Err(misconfigured("tls=false contradicts the scheme or a certificate option; remove one"))
            }
            wanted => {
                Ok(Self(wanted.unwrap_or(implied).then_some(TlsCertificates { client_tls, root_cert })))
            }
        }
    }

    pub(super) fn apply(&self, info: ConnectionInfo) -> Result<ConnectionInfo, Error> {
        let (Some(certificates), ConnectionAddr::Tcp(host, port)) = (&self.0, info.addr().clone()) else {
            return Ok(info);
        };
        let info = info.set_addr(ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None });
        let client = Client::build_with_tls(info, certificates.clone()).map_err(|error| {
            misconfigured(format!("a certificate is unusable ({error}); check ca_file= and cert_file="))
        })?;
        Ok(client.get_connection_info().clone())
    }
}

/// The file that `option` names, if any, which must have a PEM `content`.
fn file(
    options: &Options,
    option: &str,
    content: &str,
    has: impl Fn(&[u8]) -> bool,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(path) = options.get(option) else { return Ok(None) };
    // Somebody may paste a key where its path belongs.
    let shown = if path.contains("-----") { format!("{option}=") } else { format!("{option}={path:?}") };
    let mut pem = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut pem));
    let size =
        read.map_err(|error| misconfigured(format!("{shown} cannot be read ({error}); check the path")))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    if size as u64 > MAX_FILE || !has(pem) {
        return Err(misconfigured(format!("{shown} has no {content}; give a PEM file of at most 4 MiB")));
    }
    Ok(Some(pem.into()))
}
