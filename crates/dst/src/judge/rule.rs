//! The promises that are checked.

/// Nothing, or the first promise that was broken.
pub(crate) type Verdict<T = ()> = Result<T, Violation>;

/// A promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No order id is sent twice, and no idempotency key sends twice.
    SentOnce,
    /// An entry's decision is on disk before it is sent, and every order has the journal's size.
    JournaledFirst,
    /// No order trades another way, or more, than its request or its element of a batch said.
    AsAsked,
    /// No entry is sent past a cap on size, position or rate, or without a required stop.
    WithinCaps,
    /// No entry is sent under the kill switch, a halt or a blackout.
    NotWhileStopped,
    /// Nothing is sent without the permission or the approval that it needs.
    Permitted,
    /// No close, reduction, stop or target opens a position.
    ExitsNeverOpen,
    /// A close that is called done, and a flatten once faults stop, leave the broker flat.
    FlattenEndsFlat,
    /// Once faults stop, the account is ready and its positions, orders and P&L are the broker's.
    LedgerMatches,
    /// By then no banned entry works, exits fit their position, and an owed flatten has happened.
    LimitsAreEnforced,
    /// By then every promised stop is working.
    StopsAreWorking,
    /// No day goes beyond the daily loss limit or the floor, where that is promised.
    LossIsBounded,
    /// A crash damages nothing, and restores the state as it was at the last sync.
    RestoresWhatWasSynced,
    /// The simulation itself can be set up and driven.
    RunsAtAll,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule:?}: {detail}")]
pub struct Violation {
    /// Which.
    pub rule: Rule,
    /// The evidence.
    pub detail: String,
}

impl Rule {
    pub(crate) fn broken(self, detail: String) -> Violation {
        Violation { rule: self, detail }
    }

    pub(crate) fn holds(self, condition: bool, evidence: impl FnOnce() -> String) -> Verdict {
        if condition { Ok(()) } else { Err(self.broken(evidence())) }
    }
}
