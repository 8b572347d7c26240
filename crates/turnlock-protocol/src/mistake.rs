//! Switches that break one safety rule each, to show that the model check
//! notices. Outside this crate's tests they are constant `false`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mistake {
    /// A voter that forgot votes at once.
    NoGrace,
    /// A holder reclaims at a voter whose vote it did not have.
    ReclaimAnywhere,
    /// A token counts as recorded at a voter whose vote the client lacks.
    RecordWithoutVote,
    /// A vote that lapsed or was yielded counts again.
    ReviveVote,
    /// Any accepted renewal extends a vote, with no need to reclaim it.
    RenewalExtends,
    /// A vote counts for its whole lease, whatever the clocks' rates.
    NoDrift,
    /// A vote counts from when it was heard.
    CountFromHearing,
    /// A voter that forgot does not start its tokens above its clock.
    NoFloor,
    /// A name's tokens are forgotten with its queue.
    RetireForgets,
    /// A revoked claim is removed at once.
    RevokeRemoves,
    /// Votes for different slots of a limited lock are counted together.
    AnySlot,
    /// A guard is handed out before a majority has recorded its cooldown.
    UnrecordedCooldown,
    /// A voter serves clients whose lists of voters differ.
    AnySettings,
    /// A voter that is listed twice votes twice.
    TwinVotes,
}

#[cfg(test)]
thread_local! {
    pub(crate) static MADE: std::cell::Cell<Option<Mistake>> = const { std::cell::Cell::new(None) };
}

impl Mistake {
    #[cfg(test)]
    pub(crate) fn is_made(self) -> bool {
        MADE.get() == Some(self)
    }

    #[cfg(not(test))]
    pub(crate) const fn is_made(self) -> bool {
        false
    }
}
