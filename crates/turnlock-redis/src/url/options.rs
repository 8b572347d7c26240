//! The options after a URL's `?`.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use turnlock_core::Error;

use super::{Kind, malformed};
use crate::error::misconfigured;

pub(super) struct Options(HashMap<String, String>);

impl Options {
    pub(super) fn read(query: &str, kind: Kind) -> Result<Self, Error> {
        let own: &[&str] = match kind {
            Kind::Unix => &["db", "user", "pass"],
            _ => &["tls", "ca_file", "cert_file", "key_file"],
        };
        let sentinel: &[&str] =
            if kind == Kind::Sentinel { &["sentinel_user", "sentinel_password"] } else { &[] };
        let known = [own, sentinel, &["plain_key"]].concat();
        let mut options = HashMap::new();
        for pair in query.split('&').filter(|pair| !pair.trim().is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (key, value) = (key.trim().to_ascii_lowercase(), decode(value.trim())?);
            // The redis crate's URLs may choose a protocol. Turnlock's own connections speak RESP3.
            if !known.contains(&&*key) && key != "protocol" {
                // What follows a password may be the rest of it, cut off at an &.
                let after_secret = ["pass", "sentinel_password"].iter().any(|key| options.contains_key(*key));
                let which = if after_secret {
                    "an option after the password (in which & is written %26)".into()
                } else {
                    format!("the option {key:?}")
                };
                let known = known.join(", ");
                return Err(misconfigured(format!(
                    "{which} is unknown; this URL takes {known}, and through `turnlock::connect` also lease, grace, namespace and set"
                )));
            }
            if options.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
                return Err(misconfigured(format!(
                    "the option {key}= is given two different values; give it once"
                )));
            }
        }
        Ok(Self(options))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, Error> {
        let read = |value: &str| match &*value.to_ascii_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(misconfigured(format!("the option {key}= must be true or false"))),
        };
        self.get(key).map(read).transpose()
    }
}

/// A `+` stays a `+`, as it does in the rest of a URL.
pub(super) fn decode(text: &str) -> Result<String, Error> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| malformed("its % codes are not UTF-8"))?.into())
}
