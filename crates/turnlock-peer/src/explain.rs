//! The transport's errors, with their kinds and their fixes.

use std::io;

use turnlock_core::{Error, ErrorKind};
use turnlock_transport::{Error as Fault, Transport};

pub(crate) const SET_A_SECRET: &str =
    "make one with `turnlock secret`, and give it to every peer in TURNLOCK_SECRET or by secret_file=";

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

pub(crate) fn unreachable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}

pub(crate) fn explain(fault: Fault, transport: Transport) -> Error {
    match &fault {
        Fault::NeedsSecret => misconfigured(format!("{fault}; {SET_A_SECRET}")),
        Fault::Secret => Error::new(
            ErrorKind::Refused,
            "the voter refused the handshake, most likely because it has another secret; \
             give every peer the same TURNLOCK_SECRET or secret_file=",
        ),
        Fault::Version { .. } => {
            misconfigured(format!("{fault}; run the same version of turnlock on every peer"))
        }
        Fault::Malformed => misconfigured("what answers is not a turnlock peer; check the address"),
        Fault::Full => Error::new(ErrorKind::Refused, format!("{fault}; use fewer clients")),
        Fault::Silent => unreachable(format!(
            "{fault}; if the voter is running, UDP may be blocked: use transport=tcp on every peer"
        )),
        Fault::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            unreachable(match transport {
                Transport::Tcp => "connection refused; is the voter running, and with transport=tcp?",
                Transport::Udp => {
                    "connection refused; is the voter running, and with transport=udp? \
                     Where UDP is blocked, use transport=tcp on every peer"
                }
            })
        }
        _ => unreachable(fault.to_string()),
    }
}
