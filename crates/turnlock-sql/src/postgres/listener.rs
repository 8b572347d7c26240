//! Wake-ups by `LISTEN`, on a second connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use tokio::time::{sleep, timeout};
use turnlock_core::voter::protocol::{ClientId, Name};

use crate::swap::{Row, Shared};

/// How soon a waiter looks for itself while nobody listens for it.
pub(super) const DEAF_POLL: Duration = Duration::from_millis(1);

const LISTENING_POLL: Duration = Duration::from_millis(500);

/// A command that takes a free lock and exits within this time never opens the connection.
const DELAY: Duration = Duration::from_millis(100);

const RETRY: Duration = Duration::from_secs(2);

pub(super) async fn keep_listening(options: PgConnectOptions, client: ClientId, shared: Arc<Shared>) {
    let _ = timeout(DELAY, shared.expects_news()).await;
    loop {
        let Err(error) = listen(options.clone(), client, &shared).await;
        tracing::debug!(%error, "not listening for wake-ups");
        shared.set_first_poll(DEAF_POLL);
        sleep(RETRY.mul_f32(0.5 + fastrand::f32())).await;
    }
}

async fn listen(options: PgConnectOptions, client: ClientId, shared: &Shared) -> sqlx::Result<Infallible> {
    // sqlx only listens by way of a pool.
    let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
    let pool = pool.acquire_timeout(RETRY).connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.eager_reconnect(false);
    listener.listen(&format!("turnlock_{:x}", client.0)).await?;
    shared.set_first_poll(LISTENING_POLL);
    let mut unread = shared.awaited(Duration::ZERO);
    loop {
        if !unread.is_empty() {
            shared.look(&std::mem::take(&mut unread)).await;
        }
        let closed = || sqlx::Error::Io(std::io::ErrorKind::UnexpectedEof.into());
        let first = listener.try_recv().await?.ok_or_else(closed)?;
        match parse(first.payload()) {
            Some((era, name, Some(row))) => shared.hear(era, (name, row)),
            Some((_, name, None)) => unread.push(name),
            None => {}
        }
    }
}

/// Reads `ERA VERSION NAME QUEUE`. A queue that is long, or that needed escaping, has to be fetched.
fn parse(payload: &str) -> Option<(i64, Name, Option<Row>)> {
    let mut words = payload.splitn(4, ' ');
    let (era, version) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let name = String::from_utf8(hex::decode(words.next()?).ok()?).ok()?;
    let queue =
        words.next().filter(|queue| !queue.contains('\\')).and_then(|queue| serde_json::from_str(queue).ok());
    Some((era, name.into(), queue.map(|queue| Row { version, wanted: (0, 0), queue })))
}
