//! Tracing events and metrics. Their collectors are global, so this is a binary of its own.

#![cfg(all(feature = "metrics", feature = "redis"))]

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use metrics::{Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn};
use metrics::{Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use turnlock_testkit::conformance::expect::eventually;
use turnlock_testkit::servers::RedisServer;

const NAME: &str = "customer/4711";
const PASSWORD: &str = "hunter2";

/// Each series with its value, or for a histogram its number of samples.
static SERIES: Mutex<BTreeMap<String, f64>> = Mutex::new(BTreeMap::new());

struct Series(String);

impl Series {
    fn of(key: &Key) -> Arc<Self> {
        let labels: String =
            key.labels().map(|label| format!(" {}={}", label.key(), label.value())).collect();
        Arc::new(Self(format!("{}{labels}", key.name())))
    }
}

impl GaugeFn for Series {
    fn increment(&self, by: f64) {
        *SERIES.lock().entry(self.0.clone()).or_default() += by;
    }

    fn decrement(&self, by: f64) {
        GaugeFn::increment(self, -by);
    }

    fn set(&self, value: f64) {
        SERIES.lock().insert(self.0.clone(), value);
    }
}

impl CounterFn for Series {
    fn increment(&self, by: u64) {
        GaugeFn::increment(self, by as f64);
    }

    fn absolute(&self, value: u64) {
        self.set(value as f64);
    }
}

impl HistogramFn for Series {
    fn record(&self, _: f64) {
        GaugeFn::increment(self, 1.0);
    }
}

struct Collector;

impl Recorder for Collector {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(Series::of(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(Series::of(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Series::of(key))
    }
}

fn value(series: &str) -> Option<f64> {
    SERIES.lock().get(series).copied()
}

/// Takes a lock twice, finds it busy, times out, loses it, and loses the server.
async fn an_eventful_day() -> Result<()> {
    let mut server = RedisServer::with_config(&[("requirepass", PASSWORD)])?;
    let locks = turnlock::connect(&format!("redis://:{PASSWORD}@{}?grace=2s", server.address())).await?;
    locks.lock(NAME).await?.release().await?;
    let guard = locks.lock(NAME).await?;
    assert!(locks.try_lock(NAME).await?.is_none());
    assert!(locks.lock(NAME).timeout(Duration::ZERO).await.is_err());
    locks.revoke(NAME).await?;
    guard.lost().await;
    drop(guard);

    let up = format!("turnlock_voter_up voter={}", server.url());
    eventually(&format!("{up} is 1"), async || Ok(value(&up) == Some(1.0))).await?;
    server.kill();
    assert!(locks.try_lock(NAME).await.is_err());
    assert_eq!(value(&up), Some(0.0));
    Ok(())
}

#[tokio::test]
async fn what_happens_is_traced_and_counted() -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log.reopen()?).init();
    metrics::set_global_recorder(Collector)?;
    an_eventful_day().await?;

    for (series, expected) in [
        ("turnlock_requests_total outcome=acquired", 2.0),
        ("turnlock_requests_total outcome=busy", 1.0),
        ("turnlock_requests_total outcome=timed_out", 1.0),
        ("turnlock_requests_total outcome=failed", 1.0),
        ("turnlock_wait_seconds", 2.0),
        ("turnlock_hold_seconds", 2.0),
        ("turnlock_losses_total reason=revoked", 1.0),
    ] {
        assert_eq!(value(series), Some(expected), "{series}");
    }
    let series = format!("{:?}", SERIES.lock());
    assert!(!series.contains(NAME) && !series.contains(PASSWORD), "{series}");

    let log = fs::read_to_string(log.path())?;
    let events: [&[_]; 6] = [
        &["INFO", "grace"],
        &["DEBUG", "acquire{", ": acquired", NAME, "token="],
        &["DEBUG", "busy", NAME],
        &["DEBUG", "released", NAME],
        &["WARN", "lost", NAME, "revoked"],
        &["WARN", "voter failed"],
    ];
    for words in events {
        assert!(log.lines().any(|line| words.iter().all(|word| line.contains(word))), "{words:?} in\n{log}");
    }
    assert!(!log.contains(PASSWORD), "{log}");
    Ok(())
}
