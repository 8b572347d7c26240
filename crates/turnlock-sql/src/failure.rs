//! sqlx's errors as turnlock's.

use turnlock_core::{Error, ErrorKind};

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

/// The database's own words, and what to do about them.
pub(crate) fn with_fix(kind: ErrorKind, error: &sqlx::Error, fix: &str) -> Error {
    Error::new(kind, format!("{}; {fix}", cause(error)))
}

/// An error that means the same on every database.
pub(crate) fn general(error: &sqlx::Error) -> Error {
    let tls = "check the URL's TLS options and the server's certificate";
    match error {
        sqlx::Error::Tls(_) => with_fix(ErrorKind::Misconfigured, error, tls),
        // This is how rustls reports a certificate that it does not accept.
        sqlx::Error::Io(io)
            if io.kind() == std::io::ErrorKind::InvalidData && io.to_string().contains("certificate") =>
        {
            with_fix(ErrorKind::Misconfigured, error, tls)
        }
        sqlx::Error::Configuration(_) => with_fix(ErrorKind::Misconfigured, error, "check the URL"),
        _ => Error::new(ErrorKind::Unreachable, cause(error)),
    }
}

fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().trim_end_matches('.').to_owned(),
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".into()
        }
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) fn unencrypted(option: &str) -> turnlock_core::Finding {
    let fix = format!("give the server a certificate, and add {option} to the URL");
    turnlock_core::Finding::warning("TLS", "the connection crosses a network unencrypted", fix)
}
