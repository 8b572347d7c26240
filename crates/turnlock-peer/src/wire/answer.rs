//! Answers and pushes on the wire.

use serde::{Deserialize, Serialize};
use turnlock_core::voter::protocol::{
    self, ClientId, ClientTime, Micros, Name, Notice, Obstacle, Settings, Stamp, Standing, Ticket, Vote,
    VoterId, WallTime,
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    voter: VoterId,
    wall: WallTime,
    latest: Stamp,
    verdict: Verdict,
}

#[derive(Debug, Serialize, Deserialize)]
enum Verdict {
    Applied(Micros, Notices),
    Mismatch(Settings, bool),
}

/// Notices for the connection's client.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Notices(Vec<Brief>);

#[derive(Debug, Serialize, Deserialize)]
struct Brief {
    /// `None` repeats the name before, so that many readers of a long name fit one message.
    name: Option<Name>,
    stamp: Stamp,
    sent: ClientTime,
    #[serde(with = "EveryStanding")]
    standing: Standing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Standing")]
enum EveryStanding {
    Voted(Vote),
    Waiting {
        #[serde(with = "EveryObstacle")]
        obstacle: Obstacle,
        retry: Micros,
    },
    Revoked,
    OtherLimit(u16),
    Full,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Obstacle")]
enum EveryObstacle {
    Yields,
    Behind,
    Cooldown,
    Grace,
}

impl From<&[Notice]> for Notices {
    fn from(notices: &[Notice]) -> Self {
        let mut last = None;
        let briefs = notices.iter().map(|Notice { name, ticket, sent, standing }| Brief {
            name: (last.replace(name) != Some(name)).then(|| name.clone()),
            stamp: ticket.stamp,
            sent: *sent,
            standing: *standing,
        });
        Self(briefs.collect())
    }
}

impl Notices {
    pub(crate) fn unpack(self, client: ClientId) -> Vec<Notice> {
        let mut last = None;
        let notices = self.0.into_iter().filter_map(|Brief { name, stamp, sent, standing }| {
            last = name.or(last.take());
            Some(Notice { name: last.clone()?, ticket: Ticket { stamp, client }, sent, standing })
        });
        notices.collect()
    }
}

impl From<protocol::Answer> for Answer {
    fn from(protocol::Answer { voter, wall, latest, verdict }: protocol::Answer) -> Self {
        let verdict = match verdict {
            protocol::Verdict::Applied { grace, notices } => Verdict::Applied(grace, notices[..].into()),
            protocol::Verdict::Mismatch { theirs, quiet } => Verdict::Mismatch(theirs, quiet),
        };
        Self { voter, wall, latest, verdict }
    }
}

impl Answer {
    pub(crate) fn unpack(self, client: ClientId) -> protocol::Answer {
        let Self { voter, wall, latest, verdict } = self;
        let verdict = match verdict {
            Verdict::Applied(grace, notices) => {
                protocol::Verdict::Applied { grace, notices: notices.unpack(client) }
            }
            Verdict::Mismatch(theirs, quiet) => protocol::Verdict::Mismatch { theirs, quiet },
        };
        protocol::Answer { voter, wall, latest, verdict }
    }
}
