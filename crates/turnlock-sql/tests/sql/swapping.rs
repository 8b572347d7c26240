//! Compare-and-swap gives what the rule gives, to everybody, however wrong their guesses are.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use turnlock_core::voter::protocol::voter::Table;
use turnlock_core::voter::protocol::*;
use turnlock_core::voter::{Inbox, host_now};
use turnlock_testkit::Proxy;
use turnlock_testkit::conformance::expect::eventually;
use turnlock_testkit::conformance::{Load, Store};

use crate::caller::{Caller, claim, notices};
use crate::database::{Database, LEASE, builder};
use crate::stores::Postgres;

on_each!([sqlite, postgres, mysql]:
    random_histories_end_as_in_memory
    a_stale_guess_does_not_bring_back_a_swept_token
    names_taken_in_any_order_bring_no_deadlock
    a_poll_in_a_crowd_writes_nothing_until_it_has_a_vote_to_cast
    a_reservation_does_not_keep_a_holder_from_renewing
    clients_that_exit_at_once_do_their_share_of_sweeping
    a_sweep_gets_past_thousands_of_live_rows
);
on_each!([sqlite, postgres]: news_is_pushed_to_a_client_that_is_not_polling);
on_each!([postgres, mysql]: a_distant_client_gets_its_turns_among_near_ones);

/// A notice less the numbers that come from a clock.
fn gist(notice: &Notice) -> (Name, Ticket, Standing) {
    let standing = match notice.standing {
        Standing::Voted(Vote { slot, asked, .. }) => Standing::Voted(Vote { slot, asked, ..Vote::default() }),
        Standing::Waiting { obstacle, .. } => Standing::Waiting { obstacle, retry: Micros::ZERO },
        other => other,
    };
    (notice.name.clone(), notice.ticket, standing)
}

async fn random_histories_end_as_in_memory(database: Database) -> Result<()> {
    let seed = fastrand::u64(..);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut callers = try_join_all((0..3).map(|_| Caller::new(&database, 3, None))).await?;
    let clients: Vec<_> = callers.iter().map(|caller| caller.batch.client).collect();
    let mut table = Table::new(VoterId(1));
    for step in 0..400 {
        let mut ops = Vec::new();
        for name in ["a", "b", "c", "d", "e"] {
            for _ in 0..random.usize(..3) {
                let stamp = random.u64(..3);
                let mode = [Mode::Exclusive, Mode::Shared, Mode::Limited(2)][stamp as usize];
                ops.push(match random.u8(..20) {
                    0 => {
                        (name, Op::Revoke(Ticket { stamp: Stamp(stamp), client: clients[random.usize(..3)] }))
                    }
                    1..7 => (name, Op::Claim(claim(stamp, mode))),
                    _ => (name, Op::Release(Stamp(stamp))),
                });
            }
        }
        let caller = &mut callers[random.usize(..3)];
        let stored = caller.send(ops).await?;
        let expected = notices(table.apply(&caller.batch, host_now()).0)?;
        let [stored, expected] =
            [stored, expected].map(|notices| notices.iter().map(gist).collect::<Vec<_>>());
        assert_eq!(stored, expected, "at step {step} of seed {seed}");
    }
    Ok(())
}

async fn a_stale_guess_does_not_bring_back_a_swept_token(database: Database) -> Result<()> {
    let (mut stale, mut other) =
        (Caller::new(&database, 0, None).await?, Caller::new(&database, 0, None).await?);
    stale.vote("x", claim(1, Mode::Exclusive)).await?;
    stale.send([("x", Op::Release(Stamp(1)))]).await?;

    // Another voter's clock can put a token far ahead of this one's.
    let number = other.vote("x", claim(2, Mode::Exclusive)).await?.number;
    let record = Token::new(number.0 + 3_600_000_000);
    let kept = Some(Kept { number, slot: 0, record, cool: false });
    other.vote("x", Claim { kept, ..claim(2, Mode::Exclusive) }).await?;
    other.send([("x", Op::Release(Stamp(2)))]).await?;
    eventually("the row is swept", async || {
        other.send([("y", Op::Release(Stamp(2)))]).await?;
        Ok(database.sql("SELECT count(*) FROM turnlock_queues")? == "1")
    })
    .await?;
    assert!(stale.vote("x", claim(3, Mode::Exclusive)).await?.number.token() > record);
    Ok(())
}

async fn names_taken_in_any_order_bring_no_deadlock(database: Database) -> Result<()> {
    let names: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    let contend = async |_| {
        let mut caller = Caller::new(&database, 0, None).await?;
        for stamp in 1..30 {
            let mut some: Vec<_> = names.iter().map(String::as_str).filter(|_| fastrand::bool()).collect();
            fastrand::shuffle(&mut some);
            let claims = some.iter().map(|name| (*name, Op::Claim(claim(stamp, Mode::Shared))));
            assert_eq!(caller.send(claims).await?.len(), some.len());
            caller.send(some.iter().map(|name| (*name, Op::Release(Stamp(stamp))))).await?;
        }
        anyhow::Ok(caller)
    };
    let callers = try_join_all((0..5).map(contend)).await?;
    assert_eq!(callers[0].link.list("", None).await?.listings, []);
    Ok(())
}

async fn a_poll_in_a_crowd_writes_nothing_until_it_has_a_vote_to_cast(database: Database) -> Result<()> {
    let mut caller = Caller::new(&database, 0, None).await?;
    let lasting = |stamp, millis| {
        let mut claim = claim(stamp, Mode::Exclusive);
        claim.terms.lease = Micros::millis(millis);
        ("x", Op::Claim(claim))
    };
    caller.send((1..=20).map(|stamp| lasting(stamp, if stamp == 1 { 3_000 } else { 600_000 }))).await?;
    let version = || database.sql("SELECT version FROM turnlock_queues");
    let before = version()?;
    eventually("the first claim has expired", async || {
        let has_vote = matches!(caller.send([lasting(2, 600_000)]).await?[0].standing, Standing::Voted(_));
        assert_eq!(version()? != before, has_vote);
        Ok(has_vote)
    })
    .await
}

async fn a_reservation_does_not_keep_a_holder_from_renewing(database: Database) -> Result<()> {
    let guard = database.client().await?.lock("x").await?;
    database.sql(&format!("UPDATE turnlock_queues SET version = 1, wanted_until = {}", i64::MAX))?;
    tokio::time::sleep(LEASE * 3 / 2).await;
    assert!(guard.is_held());
    Ok(())
}

async fn clients_that_exit_at_once_do_their_share_of_sweeping(database: Database) -> Result<()> {
    for job in 0..3 {
        let names = Vec::from_iter((0..300).map(|number| format!("{job}/{number}")));
        let releases = names.iter().map(|name| (&**name, Op::Release(Stamp(1))));
        Caller::new(&database, 0, None).await?.send(releases).await?;
        tokio::time::sleep(Duration::from_millis(1200)).await;
    }
    assert!(database.sql("SELECT count(*) FROM turnlock_queues")?.parse::<usize>()? <= 300);
    Ok(())
}

async fn a_sweep_gets_past_thousands_of_live_rows(database: Database) -> Result<()> {
    let names = |prefix: &str| Vec::from_iter((0..300).map(|number| format!("{prefix}/{number}")));
    let rows = || database.sql("SELECT count(*) FROM turnlock_queues");
    let leave_rows = async |prefix| {
        let (mut caller, names) = (Caller::new(&database, 0, None).await?, names(prefix));
        caller.send(names.iter().map(|name| (&**name, Op::Release(Stamp(1))))).await.map(|_| caller)
    };
    let mut holder = Caller::new(&database, 0, None).await?;
    for names in (0..7).map(|run| names(&format!("a{run}"))) {
        holder.send(names.iter().map(|name| (&**name, Op::Claim(claim(1, Mode::Exclusive))))).await?;
    }
    drop((holder, leave_rows("y").await?));
    tokio::time::sleep(Duration::from_millis(1500)).await;
    // A new client sweeps before so large a batch, and again after it.
    let _sweeper = leave_rows("z").await?;
    assert!(rows()?.parse::<usize>()? <= 2400);
    eventually("only the live rows are left", async || Ok(rows()? == "2100")).await
}

async fn news_is_pushed_to_a_client_that_is_not_polling(database: Database) -> Result<()> {
    let (tell, mut told) = mpsc::unbounded_channel();
    let inbox = Inbox::new(move |notices| _ = tell.send(notices));
    let (mut holder, mut other) =
        (Caller::new(&database, 0, Some(inbox)).await?, Caller::new(&database, 0, None).await?);
    // The second name and label do not fit in a notification as they are.
    for text in ["plain", "\\ \"é\" \0"] {
        let mut claim = claim(1, Mode::Exclusive);
        claim.terms.label = Some(text.into());
        holder.vote(text, claim).await?;
        let ticket = Ticket { stamp: Stamp(1), client: holder.batch.client };
        // The holder may not be listening yet.
        eventually("the holder is told", async || {
            other.send([(text, Op::Revoke(ticket))]).await?;
            let mut notices = std::iter::from_fn(|| told.try_recv().ok()).flatten();
            Ok(notices.any(|notice| &*notice.name == text && notice.standing == Standing::Revoked))
        })
        .await?;
    }
    Ok(())
}

async fn a_distant_client_gets_its_turns_among_near_ones(database: Database) -> Result<()> {
    let (url, near) = (database.url(), [database.client().await?, database.client().await?]);
    let server = Postgres::tcp_server(&url).context("no address")?;
    let proxy = Proxy::start(server)?;
    let distant = builder(&url.replace(&server.to_string(), &proxy.address().to_string()))?.connect().await?;
    // The row changes dozens of times between this client's read and its write.
    proxy.delay(Duration::from_millis(25));
    let mut load = Load::exclusive(&near, 1);
    load.add(&distant, Mode::Exclusive);
    load.progress(5).await?;
    load.finish().await.map(drop)
}
