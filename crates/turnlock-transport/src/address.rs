use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use url::Host;

use crate::Error;

/// `HOST:PORT`. A host name is resolved anew at each use.
///
/// It is kept and shown in one spelling, so `DB1:7400` equals `db1:7400`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Ip(SocketAddr),
    Name(String, u16),
}

impl Address {
    /// The port.
    pub fn port(&self) -> u16 {
        match &self.0 {
            Form::Ip(address) => address.port(),
            Form::Name(_, port) => *port,
        }
    }

    /// The IP address, unless this is a host name.
    pub fn ip(&self) -> Option<IpAddr> {
        match &self.0 {
            Form::Ip(address) => Some(address.ip()),
            Form::Name(..) => None,
        }
    }

    /// Whether this is a loopback address, or a name that only ever stands for one.
    pub fn is_loopback(&self) -> bool {
        match &self.0 {
            Form::Ip(address) => is_loopback(address),
            Form::Name(name, _) => name == "localhost",
        }
    }

    pub(crate) async fn resolve(&self, loopback_only: bool) -> Result<Vec<SocketAddr>, Error> {
        match &self.0 {
            Form::Ip(address) => allowed([*address], loopback_only),
            Form::Name(name, port) => {
                allowed(tokio::net::lookup_host((&**name, *port)).await?, loopback_only)
            }
        }
    }

    pub(crate) fn resolve_blocking(&self, loopback_only: bool) -> Result<Vec<SocketAddr>, Error> {
        match &self.0 {
            Form::Ip(address) => allowed([*address], loopback_only),
            Form::Name(name, port) => allowed((&**name, *port).to_socket_addrs()?, loopback_only),
        }
    }
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn allowed(
    found: impl IntoIterator<Item = SocketAddr>,
    loopback_only: bool,
) -> Result<Vec<SocketAddr>, Error> {
    let found = Vec::from_iter(found);
    if loopback_only && !found.iter().all(is_loopback) {
        return Err(Error::NeedsSecret);
    }
    if found.is_empty() {
        return Err(io::Error::other("the host name has no address").into());
    }
    Ok(found)
}

/// Any port of any interface, in the family of `like`.
pub(crate) fn wildcard(like: IpAddr) -> SocketAddr {
    match like {
        IpAddr::V4(_) => ([0u8; 4], 0).into(),
        IpAddr::V6(_) => ([0u8; 16], 0).into(),
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(Form::Ip(address))
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if let Ok(address) = text.parse() {
            return Ok(Self(Form::Ip(address)));
        }
        let (host, port) = text.rsplit_once(':').ok_or(Error::Address)?;
        let plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match (Host::parse(host), port.parse()) {
            (Ok(Host::Domain(name)), Ok(port)) if plain(&name) => Ok(Self(Form::Name(name, port))),
            _ => Err(Error::Address),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Ip(address) => address.fmt(f),
            Form::Name(name, port) => write!(f, "{name}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling() -> Result<(), Error> {
        for (typed, shown) in [(" DB1.Example:7400 ", "db1.example:7400"), ("[FD00:0::1]:1", "[fd00::1]:1")] {
            assert_eq!(typed.parse::<Address>()?.to_string(), shown);
        }
        Ok(())
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in ["", "db1", ":7400", "db1:", "db1:70000", "::1:7400", "a b:1", "me:pw@db1:1", "1.2.3:4"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
