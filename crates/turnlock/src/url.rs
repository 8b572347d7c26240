//! URLs, and the options that all of them take.

use std::time::Duration;

use crate::{Builder, Error, ErrorKind, Locks, backends};

/// A builder for the store at `url`, or for a majority of several that are separated by spaces.
///
/// | URL | Feature |
/// |---|---|
/// | `memory://` | |
/// | `sqlite://PATH` | `sqlite` (default) |
/// | `postgres://`, `postgresql://` | `postgres` |
/// | `mysql://`, `mariadb://` | `mysql` |
/// | `redis://`, `rediss://`, `valkey://`, `redis+unix://`, `redlock://H:P,H:P,H:P` | `redis` |
/// | `redis+sentinel://H:P,H:P/SERVICE`, `redis+cluster://H:P,H:P` | `redis` |
/// | `peers://H:P,H:P,H:P` | `peers` |
///
/// Each takes the options `lease=`, `grace=`, `namespace=` and `set=`, which are the
/// [`Builder`]'s methods of those names. Durations read like `500ms`, `10s` or `2m`.
/// A peers URL with `listen=` or `number=` starts its voter here, before connecting.
///
/// # Errors
///
/// `Misconfigured` for a URL or an option that is unknown, malformed, or given two values, and
/// the errors of starting such a voter.
pub fn builder(url: impl AsRef<str>) -> Result<Builder, Error> {
    let (mut builder, mut options) = (Locks::builder(), Options::default());
    for url in split(url.as_ref()) {
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Err(misconfigured("a URL must begin with a scheme, as in redis://HOST or sqlite://PATH"));
        };
        if rest.contains("://") {
            return Err(misconfigured("several URLs are separated by spaces"));
        }
        let scheme = scheme.to_ascii_lowercase();
        builder = backends::add(builder, &scheme, &format!("{scheme}://{}", options.take_from(rest)?))?;
    }
    Ok(options.apply(builder))
}

/// Splits at the spaces before a scheme, so that a path may have spaces of its own.
fn split(text: &str) -> Vec<&str> {
    let (mut urls, mut rest) =
        (Vec::new(), text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
    let mut searched = rest;
    while let Some((before, word)) = searched.rsplit_once(char::is_whitespace) {
        if word.contains("://") {
            urls.push(&rest[searched.len() - word.len()..]);
            rest = before.trim_end_matches(|c: char| c.is_whitespace() || c == ',');
        }
        searched = &before[..before.len().min(rest.len())];
    }
    urls.push(rest);
    urls.reverse();
    urls
}

#[derive(Default)]
struct Options {
    lease: Option<Duration>,
    grace: Option<Duration>,
    namespace: Option<String>,
    set: Option<String>,
}

impl Options {
    /// Notes the options in `url`, and returns it without them.
    fn take_from(&mut self, url: &str) -> Result<String, Error> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut others = Vec::new();
        for pair in query.split('&') {
            let Some((key, value)) = form_urlencoded::parse(pair.as_bytes()).next() else { continue };
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            match &*key {
                "lease" => agree(&mut self.lease, &key, duration(&key, value)?)?,
                "grace" => agree(&mut self.grace, &key, duration(&key, value)?)?,
                "namespace" => agree(&mut self.namespace, &key, value.into())?,
                "set" => agree(&mut self.set, &key, value.into())?,
                _ => others.push(pair),
            }
        }
        Ok(if others.is_empty() { base.into() } else { format!("{base}?{}", others.join("&")) })
    }

    fn apply(self, builder: Builder) -> Builder {
        let builder = self.lease.into_iter().fold(builder, Builder::lease);
        let builder = self.grace.into_iter().fold(builder, Builder::grace);
        let builder = self.namespace.into_iter().fold(builder, Builder::namespace);
        self.set.into_iter().fold(builder, Builder::set)
    }
}

fn agree<T: PartialEq>(option: &mut Option<T>, key: &str, value: T) -> Result<(), Error> {
    if option.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(misconfigured(format!("the option {key}= is given two different values; give it once")));
    }
    *option = Some(value);
    Ok(())
}

// The value is not shown: in a mistyped URL it may be part of a password.
fn duration(key: &str, value: &str) -> Result<Duration, Error> {
    humantime::parse_duration(value)
        .map_err(|_| misconfigured(format!("the option {key}= must be a duration, such as 500ms, 10s or 2m")))
}

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn urls_are_split_only_before_a_scheme() {
        assert_eq!(split(" a://x \t b://y,\nc://z\r\n"), ["a://x", "b://y", "c://z"]);
        assert_eq!(split("a://my own/file b://x:1, y:2"), ["a://my own/file", "b://x:1, y:2"]);
        assert_eq!(split(""), [""]);
    }
}
