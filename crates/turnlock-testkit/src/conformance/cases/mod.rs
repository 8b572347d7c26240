//! The cases. [`conformance!`](crate::conformance!) lists them by name.

#![allow(missing_docs, reason = "a case's name says what it checks")]

pub mod cancellation;
pub mod cooldown;
pub mod errors;
pub mod exclusion;
pub mod forgetting;
pub mod input;
pub mod inspection;
pub mod lifecycle;
pub mod limited;
pub mod lock_all;
pub mod loss;
pub mod order;
pub mod processes;
pub mod progress;
pub mod records;
pub mod renewal;
pub mod servers;
pub mod shared;
