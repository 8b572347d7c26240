//! Switches that break one of the engine's rules each, to show that the simulation
//! notices. Outside this crate's tests they are constant `false`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mistake {
    /// `lock_all` takes the names in the caller's order.
    UnsortedNames,
    /// `lock_all` does not look whether its first locks are still held.
    NoSecondLook,
    /// A future that is dropped leaves its claim.
    CancelKeepsClaim,
    /// Nobody steps in for a runtime that is blocked.
    NoKeeper,
}

impl Mistake {
    #[cfg(test)]
    pub(crate) fn is_made(self) -> bool {
        crate::sim::MADE.get() == Some(self)
    }

    #[cfg(not(test))]
    pub(crate) const fn is_made(self) -> bool {
        false
    }
}
