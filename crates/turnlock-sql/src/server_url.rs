//! Reading a database server's URL, which may hold a password.

use sqlx::ConnectOptions;
use turnlock_core::Error;
use url::Url;

use crate::failure::misconfigured;

/// The options in `url`, which must have one of `schemes`.
///
/// sqlx passes over an option that it does not know, so `known` lists those that it does.
pub(crate) fn parse<T: ConnectOptions>(url: &str, schemes: &[&str], known: &[&str]) -> Result<T, Error> {
    let shape = format!(
        "{}://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ : / ? # % & in the password percent-encoded",
        schemes[0]
    );
    let bad = |cause: &dyn std::fmt::Display| {
        misconfigured(format!("the URL is not valid ({cause}); write {shape}"))
    };
    let url = Url::parse(url.trim()).map_err(|error| bad(&error))?;
    if !schemes.contains(&url.scheme()) || url.cannot_be_a_base() {
        return Err(bad(&"wrong scheme"));
    }
    // What follows a bare / ? or # in a password would be taken for something that messages show.
    let misplaced = url.query_pairs().any(|(key, _)| key.contains('@'));
    if misplaced || url.path().contains('@') || url.fragment().is_some() {
        return Err(bad(&"a stray @ or #"));
    }
    if url.path().contains(['&', '=']) {
        return Err(bad(&"options begin with ?"));
    }
    // A mistyped option may run on into a password, so it is not shown then.
    let is_secret =
        url.query().is_some_and(|query| query.contains('@') || query.to_lowercase().contains("password="));
    if url.query_pairs().any(|(key, value)| key != "password" && value.to_lowercase().contains("password=")) {
        return Err(bad(&"options are separated by &"));
    }
    let is_known = |key: &str| {
        known.iter().any(|known| {
            key == *known || known.ends_with('[') && key.starts_with(known) && key.ends_with(']')
        })
    };
    if let Some((key, _)) = url.query_pairs().find(|(key, _)| !is_known(key)) {
        if is_secret {
            return Err(bad(&"an unknown option"));
        }
        let known: Vec<_> = known.iter().copied().filter(|known| !known.ends_with('[')).collect();
        let known = known.join(", ");
        return Err(misconfigured(format!(
            "the option {key:?} is unknown; this URL takes {known}, and through `turnlock::connect` also lease, grace, namespace and set"
        )));
    }
    T::from_url(&url).map_err(|error| match error {
        _ if is_secret => bad(&"an option has a bad value"),
        sqlx::Error::Configuration(cause) => {
            misconfigured(format!("an option in the URL has a bad value: {cause}"))
        }
        other => bad(&other),
    })
}
