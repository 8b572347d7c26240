//! Real voters: in this process on loopback, and in processes on a network of namespaces.

/// Makes a test for each transport of each `async fn case<const UDP: bool>()`.
macro_rules! on_each_transport {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn tcp() -> anyhow::Result<()> {
                super::$case::<false>().await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn udp() -> anyhow::Result<()> {
                super::$case::<true>().await
            }
        }
    )*};
}

mod cluster;
mod faults;
#[cfg(target_os = "linux")]
mod lan;
mod strangers;
mod urls;

use cluster::{Tcp, Udp};

turnlock_testkit::conformance!(tcp: Tcp => locks, processes, servers, records, forgetting);
turnlock_testkit::conformance!(udp: Udp => locks, processes, servers, records, forgetting);
