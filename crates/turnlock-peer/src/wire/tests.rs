use std::ops::Bound;

use postcard::{from_bytes, to_allocvec};
use turnlock_core::voter::protocol::voter::{Now, Table};
use turnlock_core::voter::protocol::{
    self, Claim, ClientTime, Entry, Kept, Op, Process, Settings, Stamp, Ticket, Token, VoteNumber, VoterTime,
    WallTime,
};

use super::*;

const CLIENT: ClientId = ClientId(7);

fn at(millis: u64) -> Now {
    Now { time: VoterTime(millis * 1000), wall: WallTime(millis * 1000) }
}

fn batch(change: impl FnOnce(&mut Claim)) -> protocol::Batch {
    let (cooldown, label) = (Some(Micros(9)), Some("l".into()));
    let terms = Terms { mode: Mode::Limited(3), lease: Micros::millis(100), cooldown, label };
    let kept = Some(Kept { number: VoteNumber(11), slot: 2, record: Token::new(12), cool: true });
    let (stamp, token, spent) = (Stamp(5), Some(Token::new(13)), VoteNumber(10));
    let mut claim = Claim { stamp, terms, span: 4, slot: 2, entered: true, token, spent, kept };
    change(&mut claim);
    let ops =
        [Op::Claim(claim), Op::Release(Stamp(6)), Op::Revoke(Ticket { stamp: Stamp(8), client: CLIENT })];
    protocol::Batch {
        client: CLIENT,
        process: Process { host: "h".into(), pid: 1 }.into(),
        sent: ClientTime(2),
        settings: Settings { grace: Micros::millis(100), voters: 3 },
        replace: false,
        entries: ops.map(|op| Entry { name: "x".into(), op }).into(),
    }
}

fn hex(message: &impl Serialize) -> postcard::Result<String> {
    Ok(to_allocvec(message)?.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// If this fails, the format has changed, and so must its version.
#[test]
fn version_1_is_fixed() -> postcard::Result<()> {
    let (batch, mut table) = (batch(|_| {}), Table::new(VoterId(9)));
    let answer = table.apply(&batch, at(0)).0;
    let listings = table.listings(Bound::Unbounded, at(0)).filter_map(|(_, it)| it.map(Into::into)).collect();
    assert_eq!(Wire::VERSION, 1);
    assert_eq!(
        [
            hex(&Request::Exchange((&batch).into()))?,
            hex(&Reply::Answer(answer.into()))?,
            hex(&Reply::Page { listings, next: None })?
        ],
        [
            "0101680102a08d06030003017800050203a08d06010901016c040201010d0a010b020c01017801060178020807",
            "0109000500a08d06010101780502000b0c020100",
            "0201017801090105070203a08d06010901016c01680100010b0c020100010d0000"
        ]
    );
    Ok(())
}

#[test]
fn what_is_out_of_bounds_is_not_applied() {
    let passes = |change: fn(&mut Claim)| Batch::from(&batch(change)).checked(CLIENT).is_some();
    assert!(passes(|_| {}));
    assert!(!passes(|claim| claim.terms.lease = Micros::millis(101)));
    assert!(!passes(|claim| claim.terms.cooldown = Some(Micros(u64::MAX))));
    assert!(!passes(|claim| claim.terms.label = Some("l".repeat(257).into())));
    assert!(!passes(|claim| claim.terms.mode = Mode::Limited(0)));
    assert!(!passes(|claim| claim.slot = 3));
    assert!(!passes(|claim| claim.stamp = Stamp(1 << 53)));
    assert!(!passes(|claim| claim.kept.iter_mut().for_each(|kept| kept.record = Token::new(1 << 53))));
}

/// Copies of `sample` with a few bytes changed, added or taken out. `TURNLOCK_FUZZ_ROUNDS` says how many.
fn damaged(sample: Vec<u8>) -> impl Iterator<Item = (u64, Vec<u8>)> {
    let rounds =
        std::env::var("TURNLOCK_FUZZ_ROUNDS").map_or(100_000, |rounds| rounds.parse().expect("a number"));
    let mut rng = fastrand::Rng::with_seed(1);
    (0..rounds).map(move |round| {
        let mut bytes = sample.clone();
        for _ in 0..rng.u8(1..4) {
            let (place, byte) = (rng.usize(..bytes.len()), [rng.u8(..), rng.u8(..4), 0xff][rng.usize(..3)]);
            bytes.splice(place..place + rng.usize(..2), vec![byte; rng.usize(..3).pow(3)]);
        }
        (round, bytes)
    })
}

#[test]
fn a_damaged_reply_is_refused_or_read_faithfully() -> postcard::Result<()> {
    let mut table = Table::new(VoterId(9));
    let answer = table.apply(&batch(|_| {}), at(0)).0;
    let listings = table.listings(Bound::Unbounded, at(0)).filter_map(|(_, it)| it.map(Into::into)).collect();
    let mut read = 0;
    for sample in [Reply::Answer(answer.into()), Reply::Page { listings, next: Some("x".into()) }] {
        for (round, bytes) in damaged(to_allocvec(&sample)?) {
            // Whatever reaches a client is tried as every kind of message.
            _ = (from_bytes::<Notices>(&bytes[1..]), from_bytes::<Question>(&bytes));
            let Ok(reply) = from_bytes::<Reply>(&bytes) else { continue };
            assert_eq!(hex(&from_bytes::<Reply>(&to_allocvec(&reply)?)?)?, hex(&reply)?, "round {round}");
            read += 1;
        }
    }
    assert!(read > 1000);
    Ok(())
}

#[test]
fn a_damaged_request_is_refused_or_answered_faithfully() -> postcard::Result<()> {
    let sample = to_allocvec(&Request::Exchange((&batch(|_| {})).into()))?;
    let (mut table, mut applied) = (Table::new(VoterId(9)), 0);
    for (round, bytes) in damaged(sample) {
        table.sweep(2, at(round));
        let Ok(Request::Exchange(batch)) = from_bytes(&bytes) else { continue };
        let Some(batch) = batch.checked(CLIENT) else { continue };
        let answer = table.apply(&batch, at(round)).0;
        let sent = to_allocvec(&Answer::from(answer.clone()))?;
        assert_eq!(from_bytes::<Answer>(&sent)?.unpack(CLIENT), answer, "round {round}");
        applied += 1;
    }
    assert!(applied > 1000);
    Ok(())
}
