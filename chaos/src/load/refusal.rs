//! Past the limit on one name's claims, a request is refused quickly, and told why.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use turnlock::ErrorKind;
use turnlock::voter::protocol::voter::MAX_CLAIMS;
use turnlock::voter::protocol::{
    Batch, Claim, ClientId, Entry, Op, Settings, Stamp, Standing, Terms, Verdict, VoteNumber,
};
use turnlock::voter::{Clock, Session, Voter, random_id};
use turnlock_testkit::conformance::expect::{fails_naming, within};

use crate::stores;

const NAMESPACE: &str = "full";
const NAME: &str = "x";

/// So long that the claims need no renewing. Nobody waits for it: a voter queues claims during its grace.
const GRACE: Duration = Duration::from_secs(3600);

/// A SQL client reads the whole queue, which an unoptimised build takes seconds to do.
const QUICK: Duration = Duration::from_secs(if cfg!(debug_assertions) { 10 } else { 1 });

/// The most entries that every voter takes in one batch.
const BATCH_SIZE: usize = 512;

/// Returns how long the refusal took.
pub(super) async fn of_a_full_queue(url: &str) -> Result<Duration> {
    let builder =
        || anyhow::Ok(stores::builder(url)?.namespace(NAMESPACE).grace(GRACE).wait_for_grace(false));
    // Unlike connecting, this gives the settings to every voter before it returns.
    builder()?.check().await?;
    let client = ClientId(random_id());
    try_join_all(stores::voters(url)?.iter().map(|voter| fill(&**voter, client))).await?;

    let locks = builder()?.connect().await?;
    let start = Instant::now();
    let outcome = within(QUICK, "the refusal", locks.lock(NAME)).await?;
    fails_naming(ErrorKind::Refused, "claims", outcome)?;
    Ok(start.elapsed())
}

/// Writes the batches itself, since it would take hundreds of clients to queue so many claims.
async fn fill(voter: &dyn Voter, client: ClientId) -> Result<()> {
    let clock = Clock::default();
    let session = Session { namespace: NAMESPACE.into(), client, clock: clock.clone(), inbox: None };
    let link = voter.connect(session).await?;
    // A voter answers the wrong settings with the right ones.
    let (settings, process) = (Settings { grace: GRACE.into(), voters: 1 }, Arc::default());
    let mut batch =
        Batch { client, process, sent: clock.now(), settings, replace: false, entries: Vec::new() };
    let Verdict::Mismatch { theirs, .. } = link.exchange(&batch).await?.verdict else {
        bail!("{} has no settings", voter.address())
    };
    batch.settings = theirs;
    for stamps in Vec::from_iter(1..=MAX_CLAIMS as u64).chunks(BATCH_SIZE) {
        (batch.sent, batch.entries) = (clock.now(), stamps.iter().copied().map(claim).collect());
        let verdict = link.exchange(&batch).await?.verdict;
        let Verdict::Applied { notices, .. } = verdict else { bail!("a batch was not applied: {verdict:?}") };
        ensure!(
            notices.iter().all(|it| it.standing != Standing::Full),
            "a claim within the limit was refused"
        );
    }
    Ok(())
}

fn claim(stamp: u64) -> Entry {
    let (stamp, terms, spent) =
        (Stamp(stamp), Terms { lease: GRACE.into(), ..Terms::default() }, VoteNumber(0));
    let claim = Claim { stamp, terms, span: 1, slot: 0, entered: false, token: None, spent, kept: None };
    Entry { name: NAME.into(), op: Op::Claim(claim) }
}
