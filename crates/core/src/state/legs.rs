//! Bracket exits that the bridge has placed, or is about to, and has not yet reported.

use jiff::{SignedDuration, Timestamp};
use pitguard_model::value::{Instrument, OrderId};

use super::{Book, Order};

/// How long after a bracket's fill a sound link may take to report its exits.
const EXPECTED_WITHIN: SignedDuration = SignedDuration::from_secs(1);

impl Book {
    /// The instruments in which such exits may be working. Unless the book `is_trusted`, their
    /// report may have been lost, and only a snapshot can tell.
    pub(crate) fn awaiting_legs(
        &self,
        now: Timestamp,
        is_trusted: bool,
    ) -> impl Iterator<Item = Instrument> {
        let due = self.legs_due.iter().filter(move |(_, at)| !is_trusted || is_recent(**at, now));
        let entries = due.filter_map(|(entry, _)| self.orders.get(entry));
        entries.filter(|entry| entry.lacks_legs()).map(|entry| entry.terms.instrument)
    }

    /// The bracket `entry` has just filled, in whole or in part.
    pub(super) fn expect_legs(&mut self, now: Timestamp, entry: &OrderId) {
        self.legs_due.retain(|earlier, _| self.orders.get(earlier).is_some_and(Order::lacks_legs));
        self.legs_due.insert(entry.clone(), now);
    }

    /// A snapshot has shown all the exits that any but the latest fills will ever have.
    pub(super) fn stop_expecting_legs(&mut self, now: Timestamp) {
        self.legs_due.retain(|_, at| is_recent(*at, now));
    }
}

fn is_recent(at: Timestamp, now: Timestamp) -> bool {
    now.duration_since(at).abs() < EXPECTED_WITHIN
}
