//! Real voters: in this process on loopback, and in processes on a network of namespaces.

mod cluster;
mod faults;
#[cfg(target_os = "linux")]
mod lan;
mod urls;

use cluster::{Tcp, Udp};

turnlock_testkit::conformance!(tcp: Tcp => locks, processes, servers, records, forgetting);
turnlock_testkit::conformance!(udp: Udp => locks, processes, servers, records, forgetting);
