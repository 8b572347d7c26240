//! Talking to a voter's link directly.

use std::sync::Arc;

use anyhow::{Result, bail};
use turnlock_core::voter::protocol::*;
use turnlock_core::voter::{Clock, Inbox, Link, Session, random_id};
use turnlock_testkit::conformance::expect::eventually;

use crate::database::Database;
use crate::servers::voter;

pub(crate) fn session(inbox: Option<Inbox>) -> Session {
    Session { namespace: "raw".into(), client: ClientId(random_id()), clock: Clock::default(), inbox }
}

/// A client with no engine, whose batches the test writes.
pub(crate) struct Caller {
    pub(crate) link: Box<dyn Link>,
    pub(crate) batch: Batch,
}

impl Caller {
    pub(crate) async fn new(database: &Database, voters: u64, inbox: Option<Inbox>) -> Result<Self> {
        let session = session(inbox);
        let client = session.client;
        let settings = Settings { grace: Micros::ZERO, voters };
        let (process, sent) = (Arc::default(), ClientTime(0));
        let batch = Batch { client, process, sent, settings, replace: false, entries: Vec::new() };
        let mut caller = Self { link: voter(&database.url())?.connect(session).await?, batch };
        eventually("the grace is over", async || {
            let verdict = caller.link.exchange(&caller.batch).await?.verdict;
            Ok(matches!(verdict, Verdict::Applied { grace: Micros::ZERO, .. }))
        })
        .await?;
        caller.batch.sent = ClientTime(1);
        Ok(caller)
    }

    pub(crate) async fn send(&mut self, ops: impl IntoIterator<Item = (&str, Op)>) -> Result<Vec<Notice>> {
        self.batch.entries = ops.into_iter().map(|(name, op)| Entry { name: name.into(), op }).collect();
        notices(self.link.exchange(&self.batch).await?)
    }

    pub(crate) async fn vote(&mut self, name: &str, claim: Claim) -> Result<Vote> {
        match self.send([(name, Op::Claim(claim))]).await?[..] {
            [Notice { standing: Standing::Voted(vote), .. }] => Ok(vote),
            ref other => bail!("no vote in {other:?}"),
        }
    }
}

pub(crate) fn notices(answer: Answer) -> Result<Vec<Notice>> {
    let Verdict::Applied { mut notices, .. } = answer.verdict else { bail!("refused: {answer:?}") };
    notices.sort_by_key(|notice| (notice.name.clone(), notice.ticket));
    Ok(notices)
}

pub(crate) fn claim(stamp: u64, mode: Mode) -> Claim {
    let terms = Terms { mode, lease: Micros::millis(3_600_000), ..Terms::default() };
    Claim {
        stamp: Stamp(stamp),
        terms,
        span: 1,
        slot: 0,
        entered: false,
        token: None,
        spent: VoteNumber(0),
        kept: None,
    }
}
