//! A batch as the script's arguments, and its answer and its pushes as notices.

use bytes::{Buf, BufMut};
use redis::Cmd;
use turnlock_core::voter::protocol::{
    Answer, Batch, Claim, ClientId, ClientTime, Entry, Micros, Mode, Name, Notice, Obstacle, Op, Settings,
    Stamp, Standing, Ticket, Token, Verdict, Vote, VoteNumber, WallTime,
};

use crate::packed::{Malformed, Put, Take};
use crate::record::{self, ASKED, COOLED, MARKER_FIELD, VERSION};

/// The run of one name that nearly every batch consists of, which the script has a short path for.
struct Usual<'a> {
    release: Option<Stamp>,
    claim: Option<&'a Claim>,
}

fn usual(run: &[Entry]) -> Option<Usual<'_>> {
    let (release, rest) = match run {
        [Entry { op: Op::Release(stamp), .. }, rest @ ..] => (Some(*stamp), rest),
        _ => (None, run),
    };
    match rest {
        [] => Some(Usual { release, claim: None }),
        [Entry { op: Op::Claim(claim), .. }] => {
            let Claim {
                terms,
                span: 1..,
                slot: 0,
                entered: false,
                token: None,
                spent: VoteNumber(0),
                kept: None,
                ..
            } = claim
            else {
                return None;
            };
            let plain = terms.mode == Mode::Exclusive && terms.cooldown.is_none();
            plain.then_some(Usual { release, claim: Some(claim) })
        }
        _ => None,
    }
}

/// `command` is `EVAL` or `EVALSHA`, and `script` is the source or its hash. `sent` stands in for the batch's own.
pub(crate) fn call(
    command: &str,
    script: &str,
    key: &str,
    batch: &Batch,
    sent: ClientTime,
    term: u64,
) -> Cmd {
    let mut packed = Vec::with_capacity(128 + 24 * batch.entries.len());
    put_head(&mut packed, batch, sent, term);
    let mut last_terms = None;
    for run in batch.by_name() {
        let usual = usual(run);
        let Usual { release, claim } = usual.as_ref().unwrap_or(&Usual { release: None, claim: None });
        packed.put_u16_le(if usual.is_some() { 0 } else { run.len() as u16 });
        for stamp in [*release, claim.map(|claim| claim.stamp)] {
            packed.put_f64_le(stamp.map_or(-1.0, |stamp| stamp.0 as f64));
        }
        packed.put_u16_le(claim.map_or(0, |claim| claim.span));
        match claim.filter(|claim| last_terms.replace(&claim.terms) != Some(&claim.terms)) {
            Some(claim) => record::put_terms(&mut packed, &claim.terms, &batch.process),
            None => packed.put_sized(&[]),
        }
        if usual.is_none() {
            run.iter().for_each(|entry| put_op(&mut packed, &entry.op, batch));
        }
    }
    let mut call = Cmd::with_capacity(6 + batch.entries.len(), 128 + 2 * packed.len());
    call.arg(command).arg(script).arg("1").arg(key).arg(&packed[..]).arg(MARKER_FIELD);
    batch.by_name().for_each(|run| _ = call.arg(&*run[0].name));
    call
}

fn put_head(out: &mut Vec<u8>, batch: &Batch, sent: ClientTime, term: u64) {
    out.put_id(batch.client.0);
    out.put_number(sent.0);
    out.put_number(term);
    out.put_number(batch.settings.grace.0);
    out.put_id(batch.settings.voters);
    out.put_u8(batch.replace.into());
    // What `Marker::admit` takes from the entries, to spare the script a pass over them.
    let (mut newest, mut busy) = (Stamp::default(), Micros::ZERO);
    for entry in &batch.entries {
        busy = busy.max(batch.settings.grace);
        if let Op::Claim(claim) = &entry.op {
            (newest, busy) = (newest.max(claim.stamp), busy.max(claim.terms.lease));
        }
    }
    out.put_number(newest.0);
    out.put_number(busy.0);
}

fn put_op(out: &mut Vec<u8>, op: &Op, batch: &Batch) {
    let (kind, stamp, client) = match op {
        Op::Claim(claim) => (0, claim.stamp, batch.client),
        Op::Release(stamp) => (1, *stamp, batch.client),
        Op::Revoke(ticket) => (2, ticket.stamp, ticket.client),
    };
    out.put_u8(kind);
    out.put_number(stamp.0);
    out.put_id(client.0);
    let Op::Claim(Claim { terms, span, slot, entered, token, spent, kept, .. }) = op else { return };
    out.put_u8(u8::from(*entered) + kept.map_or(0, |kept| if kept.cool { 6 } else { 2 }));
    out.put_u16_le(*span);
    out.put_u16_le(*slot);
    out.put_number(token.unwrap_or_default().get());
    out.put_number(spent.0);
    out.put_number(kept.map_or(0, |kept| kept.number.0));
    out.put_u16_le(kept.map_or(0, |kept| kept.slot));
    out.put_number(kept.map_or(0, |kept| kept.record.get()));
    record::put_terms(out, terms, &batch.process);
}

/// The script's reply to `batch`.
pub(crate) fn answer(mut bytes: &[u8], batch: &Batch, sent: ClientTime) -> Result<Answer, Malformed> {
    let (outcome, voter) = (bytes.try_get_u8()?, record::voter_id(&mut bytes)?);
    let (wall, latest, grace) = (WallTime(bytes.number()?), Stamp(bytes.number()?), Micros(bytes.number()?));
    let verdict = match outcome {
        0 => Verdict::Applied { grace, notices: notices(bytes, batch, sent)? },
        _ => Verdict::Mismatch { theirs: Settings { grace, voters: bytes.id()? }, quiet: outcome == 2 },
    };
    Ok(Answer { voter, wall, latest, verdict })
}

fn notices(mut bytes: &[u8], batch: &Batch, sent: ClientTime) -> Result<Vec<Notice>, Malformed> {
    let mut notices = Vec::with_capacity(batch.entries.len());
    for (index, run) in (0..=u16::MAX).zip(batch.by_name()) {
        let (name, before) = (&run[0].name, notices.len());
        while let Some(rest) = bytes.strip_prefix(&index.to_le_bytes()) {
            bytes = rest;
            notices.push(notice(&mut bytes, name.clone(), batch.client)?);
        }
        // The script says nothing of a usual claim that got just the vote it asked for.
        if notices.len() == before
            && let Some(Usual { claim: Some(&Claim { stamp, span, .. }), .. }) = usual(run)
        {
            let recorded = Token::new(stamp.0 + u64::from(span) - 1);
            let standing = Standing::Voted(Vote { number: VoteNumber(stamp.0), recorded, ..Vote::default() });
            let ticket = Ticket { stamp, client: batch.client };
            notices.push(Notice { name: name.clone(), ticket, sent, standing });
        }
    }
    if bytes.is_empty() { Ok(notices) } else { Err(Malformed) }
}

/// The notices in a message that was published for `client`.
pub(crate) fn pushed(message: &[u8], client: ClientId) -> Result<Vec<Notice>, Malformed> {
    let (mut bytes, mut notices) = (message.strip_prefix(&[VERSION]).ok_or(Malformed)?, Vec::new());
    while !bytes.is_empty() {
        let name = bytes.text()?.into();
        notices.push(notice(&mut bytes, name, client)?);
    }
    Ok(notices)
}

fn notice(bytes: &mut &[u8], name: Name, client: ClientId) -> Result<Notice, Malformed> {
    let (stamp, sent) = (Stamp(bytes.number()?), ClientTime(bytes.number()?));
    let (code, a, b, slot) = (bytes.try_get_u8()?, bytes.number()?, bytes.number()?, bytes.try_get_u16_le()?);
    let obstacles = [Obstacle::Yields, Obstacle::Behind, Obstacle::Cooldown, Obstacle::Grace];
    let standing = match code & !(ASKED | COOLED) {
        0 => {
            let (asked, cooled) = (code & ASKED != 0, code & COOLED != 0);
            Standing::Voted(Vote { number: VoteNumber(a), recorded: Token::new(b), slot, cooled, asked })
        }
        1 => Standing::Waiting { obstacle: *obstacles.get(a as usize).ok_or(Malformed)?, retry: Micros(b) },
        2 => Standing::Revoked,
        3 => Standing::OtherLimit(a as u16),
        4 => Standing::Full,
        _ => return Err(Malformed),
    };
    Ok(Notice { name, ticket: Ticket { stamp, client }, sent, standing })
}
