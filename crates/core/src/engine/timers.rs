//! Timers that belong to conditions instead of events.
//!
//! Each pass of supervision names the conditions that hold. A timer starts when its condition is
//! first named and is forgotten after a pass that does not name it, so none is ever cancelled by
//! hand and none outlives its cause.

use std::collections::BTreeMap;

use pitguard_model::value::{Instrument, Millis, OrderId, Qty};

/// The longest that an account goes unsupervised, which bounds how late a clock jump is seen.
const LONGEST_SLEEP: Millis = Millis::seconds(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Condition {
    /// The operator has not answered.
    Held(OrderId),
    /// An accepted order has not been sent.
    Queued(OrderId),
    /// The broker has not answered.
    Unacknowledged(OrderId),
    /// It has timed out.
    Unresolved(OrderId),
    /// A market order is still working.
    Unfinished(OrderId),
    /// A reported fill has no execution.
    Unbooked(OrderId),
    /// An order should be cut to this size, or cancelled.
    Unwanted(OrderId, Option<Qty>),
    /// A promised stop is missing.
    Uncovered(Instrument),
    /// The broker has refused a promised stop.
    Unprotected(Instrument),
    /// The account state differs from the book.
    Disagreement,
    /// An owed flatten has failed.
    FlattenFailed,
    /// Marks or equity differ from those journaled.
    UnsavedMarks,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Timers {
    /// When each condition's wait began, and whether this pass has named it.
    running: BTreeMap<Condition, (Millis, bool)>,
    now: Millis,
    wake: Millis,
}

impl Timers {
    pub(super) fn begin_pass(&mut self, now: Millis) {
        (self.now, self.wake) = (now, now + LONGEST_SLEEP);
    }

    pub(super) fn end_pass(&mut self) {
        self.running.retain(|_, (_, named)| std::mem::take(named));
    }

    /// Whether `condition` has held for `span`.
    pub(super) fn held_for(&mut self, condition: Condition, span: Millis) -> bool {
        let (since, named) = self.running.entry(condition).or_insert((self.now, true));
        *named = true;
        let end = *since + span;
        self.reached(end)
    }

    /// True when `condition` first holds, and again each `period` while it does.
    pub(super) fn every(&mut self, condition: Condition, period: Millis) -> bool {
        let is_new = !self.running.contains_key(&condition);
        self.after_each(condition, period) || is_new
    }

    /// True each time that `condition` has held for another `period`.
    pub(super) fn after_each(&mut self, condition: Condition, period: Millis) -> bool {
        let due = self.held_for(condition.clone(), period);
        if due {
            self.running.insert(condition, (self.now, true));
            self.reached(self.now + period);
        }
        due
    }

    /// Whether `moment` has come. If not, the account is woken then.
    pub(super) fn reached(&mut self, moment: Millis) -> bool {
        if moment > self.now {
            self.wake = self.wake.min(moment);
        }
        moment <= self.now
    }

    /// Since when `condition` has held.
    pub(super) fn since(&self, condition: &Condition) -> Option<Millis> {
        self.running.get(condition).map(|(since, _)| *since)
    }

    pub(super) fn wake(&self) -> Millis {
        self.wake
    }

    pub(super) fn wake_now(&mut self) {
        self.wake = Millis(0);
    }
}
