//! Reading `peers://` URLs.

use std::collections::BTreeMap;
use std::env;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use turnlock_core::Error;
use turnlock_transport::{Address, Secret, SecretError, Transport};

use crate::Peers;
use crate::explain::{SET_A_SECRET, misconfigured};

const OPTIONS: [&str; 6] = ["transport", "listen", "secret_file", "discover", "voters", "number"];

const SECRET_VARIABLE: &str = "TURNLOCK_SECRET";

const ADDRESS: &str = "HOST:PORT, such as 10.0.0.1:7400, [fd00::1]:7400 or db.example:7400";

impl Peers {
    /// Reads `peers://HOST:PORT,HOST:PORT,HOST:PORT` or `peers://?discover=PORT&voters=3`, with the
    /// options `transport`, `listen`, `number` and `secret_file`.
    ///
    /// With no `secret_file`, the secret is that in `TURNLOCK_SECRET`, if it is set.
    ///
    /// # Errors
    ///
    /// `Misconfigured`, for a bad URL or secret.
    pub fn from_url(url: &str) -> Result<Self, Error> {
        let rest = url.trim().split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("peers"));
        let (_, rest) = rest.ok_or_else(|| misconfigured("a URL of peers must begin with peers://"))?;
        let (list, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (list, options) = (list.trim_end_matches('/'), Options::read(query)?);

        let place = options.get("discover", "PORT, or a broadcast or multicast ADDRESS:PORT")?;
        let mut peers = match (list, place, options.get("voters", "a number from 1 to 9")?) {
            ("", Some(place), Some(voters)) => Self::discover(place, voters),
            ("", Some(_), None) => {
                return Err(misconfigured("discover= needs voters=, the number of voters"));
            }
            (_, Some(_), _) => {
                return Err(misconfigured("either list the voters or give discover=, not both"));
            }
            (_, None, Some(_)) => return Err(misconfigured("voters= is only for use with discover=")),
            (_, None, None) => Self::listed(addresses(list)?),
        };
        match options.0.get("transport").map(|value| value.to_ascii_lowercase()).as_deref() {
            None | Some("tcp") => {}
            Some("udp") => peers = peers.transport(Transport::Udp),
            Some(_) => return Err(misconfigured("transport= must be tcp or udp")),
        }
        if let Some(address) = options.get("listen", ADDRESS)? {
            peers = peers.listen(address);
        }
        if let Some(number) = options.get("number", "a number from 1 to that of voters=")? {
            peers = peers.number(number);
        }
        Ok(options.secret()?.into_iter().fold(peers, Self::secret))
    }
}

/// Messages here repeat no value, since a secret may have been put in the wrong place.
fn addresses(list: &str) -> Result<Vec<Address>, Error> {
    if list.contains('@') {
        return Err(misconfigured(format!("a peers:// URL takes no password but a secret; {SET_A_SECRET}")));
    }
    let parse = |(at, text): (usize, &str)| {
        text.parse().map_err(|_| misconfigured(format!("voter {} of the URL must be {ADDRESS}", at + 1)))
    };
    list.split(',').filter(|text| !text.trim().is_empty()).enumerate().map(parse).collect()
}

struct Options(BTreeMap<&'static str, String>);

impl Options {
    fn read(query: &str) -> Result<Self, Error> {
        let mut options = BTreeMap::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let known = OPTIONS.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
            let name = known.ok_or_else(|| unknown(name))?;
            if options.insert(name, percent_decode_str(value.trim()).decode_utf8_lossy().into()).is_some() {
                return Err(misconfigured(format!("{name}= is given twice")));
            }
        }
        Ok(Self(options))
    }

    fn get<T: FromStr>(&self, name: &str, form: &str) -> Result<Option<T>, Error> {
        let parse =
            |value: &String| value.parse().map_err(|_| misconfigured(format!("{name}= must be {form}")));
        self.0.get(name).map(parse).transpose()
    }

    fn secret(&self) -> Result<Option<Secret>, Error> {
        let (source, secret) = match (self.0.get("secret_file"), env::var(SECRET_VARIABLE)) {
            (Some(path), _) => ("the file that secret_file= names", Secret::read(path)),
            (None, Ok(text)) => (SECRET_VARIABLE, Secret::new(&text)),
            (None, Err(env::VarError::NotUnicode(_))) => (SECRET_VARIABLE, Err(SecretError::NotOneLine)),
            (None, Err(env::VarError::NotPresent)) => return Ok(None),
        };
        secret.map(Some).map_err(|error| match error {
            SecretError::Unreadable(error) => misconfigured(format!("cannot read {source}: {error}")),
            _ => misconfigured(format!("in {source}, {error}; `turnlock secret` prints a good one")),
        })
    }
}

fn unknown(name: &str) -> Error {
    misconfigured(match name {
        "secret" | "password" => format!("a secret does not go in the URL; {SET_A_SECRET}"),
        _ => {
            let shown = if name.len() <= 20 { format!("the option {name:?}") } else { "an option".into() };
            format!("{shown} is unknown; a peers:// URL takes {}", OPTIONS.join(", "))
        }
    })
}
