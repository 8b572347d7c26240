//! The script gives the Rust rule's answers, on random histories.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use fastrand::Rng;
use redis::{Commands, Connection, PushKind, Value};
use turnlock_core::voter::protocol::voter::{Now, Table};
use turnlock_core::voter::protocol::*;
use turnlock_testkit::servers::RedisServer;

use crate::{record, wire};

const KEY: &str = "turnlock:test";
const CLIENTS: [u64; 4] = [1, 1 << 32, (1 << 32) + 7, u64::MAX];
const MS: u64 = 1000;

/// How much later than the Rust rule the script may find a namespace quiet.
const QUIET_SLACK: u64 = 50 * MS;

/// The script, with its clock, its sweeps and the server's identity in the test's hands.
fn rigged_source() -> String {
    let changes = [
        ("call('TIME')", "{ 0, call('GET', 'time') }"),
        ("string.sub(info, before + 1, before + 16)", "call('GET', 'replid')"),
        ("now >= sweep_at", "call('GET', 'sweep') == '1'"),
    ];
    changes.iter().fold(super::SOURCE.into(), |source: String, (old, new)| {
        assert_eq!(source.matches(old).count(), 1, "{old}");
        source.replace(old, new)
    })
}

struct History {
    rng: Rng,
    time: u64,
    settings: Settings,
    /// The claims made so far, with the last vote that each was given.
    claims: Vec<(Name, Ticket, Terms, Option<Vote>)>,
}

impl History {
    fn new_claim(&mut self, name: &Name, client: ClientId) -> usize {
        let rng = &mut self.rng;
        let modes = [Mode::Exclusive, Mode::Shared, Mode::Limited(2), Mode::Limited(3)];
        let usual = modes[usize::from(name.as_bytes()[0]) % 3];
        let terms = Terms {
            mode: if rng.u8(..5) == 0 { modes[rng.usize(..4)] } else { usual },
            lease: Micros(rng.u64(1..4) * 100 * MS),
            cooldown: (rng.u8(..if &**name == "d" { 2 } else { 12 }) == 0)
                .then(|| Micros(rng.u64(1..200) * MS)),
            label: (rng.u8(..3) == 0).then(|| "é\0label".into()),
        };
        // Coarse stamps give ties, and some run ahead of the ceiling.
        let stamp = Stamp((self.time + rng.u64(..150 * MS) - 30 * MS) / (20 * MS) * 20 * MS);
        let ticket = Ticket { stamp, client };
        let known = self.claims.iter().position(|(other, theirs, ..)| other == name && *theirs == ticket);
        known.unwrap_or_else(|| {
            self.claims.push((name.clone(), ticket, terms, None));
            self.claims.len() - 1
        })
    }

    fn op(&mut self, name: &Name, client: ClientId) -> Op {
        let revoke = self.rng.u8(..20) == 0;
        let recent = self.claims.iter().enumerate().rev();
        let mut known = recent.filter(|(_, claim)| claim.0 == *name && (revoke || claim.1.client == client));
        let known = known.nth(self.rng.usize(..4) / 3).map(|(at, _)| at).filter(|_| self.rng.u8(..3) > 0);
        let at = known.unwrap_or_else(|| self.new_claim(name, client));
        let (rng, (_, ticket, terms, vote)) = (&mut self.rng, self.claims[at].clone());
        let (old, number) = (known.is_some(), vote.unwrap_or_default().number);
        if old && revoke {
            return Op::Revoke(ticket);
        } else if old && rng.bool() {
            return Op::Release(ticket.stamp);
        }
        let slot = if let Mode::Limited(limit) = terms.mode { rng.u16(..limit) } else { 0 };
        let kept = vote.filter(|_| rng.u8(..4) > 0).map(|vote| Kept {
            number,
            slot: vote.slot,
            record: Token::new(number.0 + rng.u64(..9)),
            cool: rng.bool(),
        });
        let (span, entered) = (rng.u16(1..6), old && rng.u8(..3) == 0);
        let spent = VoteNumber(number.0.saturating_sub(rng.u64(..4).min(1)));
        let token = vote.filter(|_| entered && rng.bool()).map(|vote| vote.recorded);
        Op::Claim(Claim { stamp: ticket.stamp, terms, span, slot, entered, token, spent, kept })
    }

    /// What the clients of a busy lock send: the holder leaves and joins again, or somebody joins.
    fn hand_over(&mut self, table: &Table, now: Now) -> Batch {
        let (name, mut batch) = (Name::from("c"), self.batch(CLIENTS.len()));
        let listing = table.listings(Bound::Included(&name), now).next().and_then(|(_, listing)| listing);
        batch.entries.clear();
        if let Some(first) =
            listing.filter(|_| self.rng.u8(..4) > 0).and_then(|it| it.claims.into_iter().next())
        {
            batch.client = first.ticket.client;
            batch.entries.push(Entry { name: name.clone(), op: Op::Release(first.ticket.stamp) });
        }
        if self.rng.u8(..8) > 0 {
            let at = self.new_claim(&name, batch.client);
            let (_, Ticket { stamp, .. }, terms, _) = self.claims[at].clone();
            let (span, spent) = (self.rng.u16(1..6), VoteNumber(0));
            let claim = Claim { stamp, terms, span, slot: 0, entered: false, token: None, spent, kept: None };
            batch.entries.push(Entry { name, op: Op::Claim(claim) });
        }
        batch
    }

    fn batch(&mut self, clients: usize) -> Batch {
        let client = ClientId(CLIENTS[self.rng.usize(..clients)]);
        let mut entries = Vec::new();
        for name in ["c", "d", "e", "f\0é"].map(Name::from) {
            for _ in 0..self.rng.usize(..6).saturating_sub(2) {
                entries.push(Entry { op: self.op(&name, client), name: name.clone() });
            }
        }
        let settings =
            if self.rng.u8(..30) == 0 { Settings { voters: 5, ..self.settings } } else { self.settings };
        let (process, replace) = (Arc::new(Process { host: "host".into(), pid: 7 }), self.rng.bool());
        Batch {
            client,
            process,
            sent: ClientTime(self.time - self.rng.u64(..20 * MS)),
            settings,
            replace,
            entries,
        }
    }
}

fn sorted(mut notices: Vec<Notice>) -> Vec<Notice> {
    notices.sort_by(|a, b| (&a.name, a.ticket).cmp(&(&b.name, b.ticket)));
    notices
}

/// Checks that the hash shows what the table does. Returns when the hash will be quiet.
fn compare_state(connection: &mut Connection, table: &Table, now: Now) -> anyhow::Result<u64> {
    let mut fields: BTreeMap<String, Vec<u8>> = connection.hgetall(KEY)?;
    let marker = record::marker(&fields.remove("").expect("a marker")[1..]).expect("a sound marker");
    let stored = fields.iter().map(|(name, record)| {
        let name = Name::from(&**name);
        (name.clone(), record::queue(record).expect("a sound record").into_listing(name, &marker, now))
    });
    let expected = table.listings(Bound::Unbounded, now).map(|(name, listing)| (name.clone(), listing));
    assert_eq!(stored.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    Ok(marker.quiet_at.0)
}

#[test]
fn the_script_agrees_with_the_rust_rule() -> anyhow::Result<()> {
    let server = RedisServer::start()?;
    let mut connection = redis::Client::open(format!("{}?protocol=resp3", server.url()))?.get_connection()?;
    let (sender, published) = std::sync::mpsc::channel();
    connection.set_push_sender(sender);
    connection.psubscribe_resp3("*")?;
    let hash: String = redis::cmd("SCRIPT").arg("LOAD").arg(rigged_source()).query(&mut connection)?;

    for seed in 0..90 {
        let settings = Settings { grace: Micros(300 * MS), voters: [0, u64::MAX - 1][seed % 2] };
        let (rng, time) = (Rng::with_seed(seed as u64), 1_800_000_000_000 * MS);
        let mut history = History { rng, time, settings, claims: Vec::new() };
        let (mut table, mut replid, mut forgot) = (Table::new(VoterId(0)), 0_u64, false);
        let (mut known_term, mut quiet_at) = (1, 0);
        connection.del::<_, ()>(KEY)?;
        for step in 0..250 {
            // A grace that passes unused leaves records of the old epoch behind.
            let pause = if forgot || history.rng.u8(..20) == 0 { 700 * MS } else { 30 * MS };
            history.time += history.rng.u64(..pause);
            if history.time < quiet_at && history.time + QUIET_SLACK >= quiet_at {
                history.time = quiet_at;
            }
            let now = Now { time: VoterTime(history.time), wall: WallTime(history.time) };
            forgot = history.rng.u8(..30) == 0;
            // Between changes, a client may name the term or have no opinion.
            let mut term = if step == 0 || step % 2 == 1 { known_term } else { 0 };
            if forgot && step % 3 == 0 {
                known_term ^= 3;
                term = known_term;
            } else if forgot {
                replid += 1;
            }
            if forgot {
                table.forget(now);
            }
            let batch = if seed % 3 == 2 && history.rng.u8(..12) > 0 {
                history.hand_over(&table, now)
            } else {
                history.batch(1 + seed / 2 % CLIENTS.len())
            };
            let (mut expected, expected_pushes) = table.apply(&batch, now);

            let sweep = history.rng.u8(..8) == 0 && !batch.entries.is_empty();
            let rigging = (("time", history.time), ("replid", format!("{replid:016x}")), ("sweep", sweep));
            redis::cmd("MSET").arg(rigging).exec(&mut connection)?;
            let reply: Vec<u8> =
                wire::call("EVALSHA", &hash, KEY, &batch, batch.sent, term).query(&mut connection)?;
            let mut answer = wire::answer(&reply, &batch, batch.sent).expect("a sound answer");
            expected.voter = VoterId(replid);
            for Answer { verdict, latest, wall, .. } in [&mut answer, &mut expected] {
                // The script need not keep a stamp that the clock has passed.
                latest.0 = latest.0.max(wall.0);
                if let Verdict::Applied { notices, .. } = verdict {
                    *notices = sorted(std::mem::take(notices));
                }
            }
            assert_eq!(answer, expected, "seed {seed}, step {step}: {batch:#?}");

            if let Verdict::Applied { notices, .. } = &answer.verdict {
                table.sweep(if sweep { 100 } else { 0 }, now);
                for notice in notices.iter().chain(&expected_pushes) {
                    let claim =
                        history.claims.iter_mut().find(|it| it.0 == notice.name && it.1 == notice.ticket);
                    if let (Some(claim), Standing::Voted(vote)) = (claim, notice.standing) {
                        claim.3 = Some(vote);
                    }
                }
            }
            quiet_at = compare_state(&mut connection, &table, now)?;

            let mut pushes = Vec::new();
            for push in published.try_iter().filter(|push| push.kind == PushKind::PMessage) {
                let [_, Value::BulkString(channel), Value::BulkString(message)] = &push.data[..] else {
                    continue;
                };
                let client = u64::from_str_radix(str::from_utf8(&channel[KEY.len() + 1..])?, 16)?;
                pushes.extend(wire::pushed(message, ClientId(client)).expect("a sound push"));
            }
            assert_eq!(sorted(pushes), sorted(expected_pushes), "seed {seed}, step {step}");
        }
    }
    Ok(())
}
