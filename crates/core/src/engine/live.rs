//! What is known of an account from moment to moment. None of it is journaled or restored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pitguard_model::link::{Modify, PositionReport};
use pitguard_model::value::{Instrument, Millis, Money, Name, OrderId, Price, Qty};
use pitguard_risk::facts::LinkState;

use super::LinkId;
use super::timers::Timers;
use crate::state::Book;

/// A place in the order of an account's events, for telling which of two came first.
pub(super) type Step = u64;

/// The book's and the broker's quantity, wherever they differ.
pub(super) type Differences = BTreeMap<Instrument, (Qty, Qty)>;

#[derive(Clone, Debug, Default)]
pub(super) struct Live {
    /// Where the account's book is in the state.
    pub(super) place: usize,
    pub(super) link: Option<Attachment>,
    pub(super) trust: Trust,
    pub(super) snapshots: Snapshots,
    step: Step,
    /// When a fill was last booked.
    pub(super) filled: Option<Step>,
    /// The broker's positions, and when they came.
    pub(super) report: Option<(Vec<PositionReport>, Step)>,
    /// Whether the last account state differed from the book, and no fill has mended that.
    pub(super) disagrees: bool,
    /// Whether one has differed since the last that agreed with no fill on its way. Agreement at
    /// any other time can be chance: the state may count a fill that the book lacks.
    pub(super) has_differed: bool,
    /// When the last usable account state came.
    pub(super) usable_at: Option<Millis>,
    pub(super) cash: Option<Money>,
    /// Equity, and the day's P&L when it was read.
    pub(super) equity: Option<(Money, Option<Money>)>,
    /// The equity of the last usable account state, if it differed from the book only in
    /// instruments that are unknown, and so can never be booked.
    pub(super) disputed_equity: Option<Money>,
    /// Marks that are newer than the ledger's, and when each came.
    pub(super) marks: BTreeMap<Instrument, (Price, Timestamp)>,
    /// The latest change to each order that was sent and has not been confirmed.
    pub(super) changes: BTreeMap<OrderId, Modify>,
    /// The day's lowest and highest P&L.
    pub(super) range: Option<(Money, Money)>,
    /// How far the present try of each running close has got.
    pub(super) tries: BTreeMap<OrderId, Try>,
    pub(super) timers: Timers,
}

/// The bridge that serves an account.
#[derive(Clone, Debug)]
pub(super) struct Attachment {
    pub(super) id: LinkId,
    pub(super) simulated: bool,
    /// Since when it has had its broker.
    pub(super) up_since: Option<Millis>,
}

/// How far the book can be trusted.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trust {
    /// Not at all, for this reason, until a snapshot has been applied.
    Doubted(Name),
    /// One has. An account state must now agree.
    Applied,
    Reconciled,
}

impl Default for Trust {
    fn default() -> Self {
        Self::Doubted(Name::new_static("no bridge has connected"))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Snapshots {
    /// A snapshot is wanted that was asked for after this.
    pub(super) wanted_after: Option<Step>,
    /// The requests that have had no answer, oldest first.
    pub(super) asks: Vec<Ask>,
    /// The differences that one snapshot has shown, and when.
    pub(super) suspects: Option<(Differences, Millis)>,
    /// When the last snapshot that left nothing in doubt was asked for.
    pub(super) clean: Step,
    /// When the last snapshot of any kind was asked for.
    pub(super) answered: Step,
}

#[derive(Clone, Debug)]
pub(super) struct Ask {
    pub(super) id: OrderId,
    pub(super) step: Step,
    pub(super) at: Millis,
    /// The orders that were at the broker, as far as the book knew.
    pub(super) orders: Vec<OrderId>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Try {
    /// When its command went out.
    pub(super) sent: Step,
    /// When the present wait began.
    pub(super) since: Millis,
    /// Set once it waits for a snapshot asked for after this, instead of for the closing order.
    pub(super) checking: Option<Step>,
}

impl Live {
    /// Nothing known yet, of the account whose book is at `place`.
    pub(super) fn at(place: usize) -> Self {
        Self { place, ..Self::default() }
    }

    pub(super) fn next_step(&mut self) -> Step {
        self.step += 1;
        self.step
    }

    pub(super) fn link_state(&self) -> LinkState {
        match &self.link {
            None => LinkState::NoBridge,
            Some(Attachment { up_since: None, .. }) => LinkState::BrokerLost,
            Some(_) => LinkState::Up,
        }
    }

    /// Whether the book waits for a snapshot before it can be trusted at all.
    pub(super) fn is_doubted(&self) -> bool {
        matches!(self.trust, Trust::Doubted(_))
    }

    pub(super) fn mark(&self, instrument: Instrument) -> Option<Price> {
        self.marks.get(&instrument).map(|(mark, _)| *mark)
    }

    /// Why the account is not reconciled, if it is not.
    pub(super) fn doubt(&self) -> Option<Name> {
        match &self.trust {
            Trust::Doubted(why) => Some(why.clone()),
            Trust::Applied => Some(Name::new_static("waiting for an account state with marks")),
            Trust::Reconciled => None,
        }
    }

    /// The broker's positions, if they are newer than the last fill.
    pub(super) fn current_report(&self) -> Option<&[PositionReport]> {
        let (positions, step) = self.report.as_ref()?;
        (Some(*step) > self.filled).then_some(positions)
    }

    /// Where the last report differs from `book`.
    pub(super) fn differences(&self, book: &Book) -> Differences {
        let mut both: BTreeMap<_, _> =
            book.positions().map(|(it, qty)| (it, (qty, Qty::ZERO))).collect();
        for position in self.report.iter().flat_map(|(positions, _)| positions) {
            both.entry(position.instrument).or_default().1 = position.qty;
        }
        both.retain(|_, (booked, reported)| booked != reported);
        both
    }

    /// Asks for a snapshot that is newer than anything known now.
    pub(super) fn want_snapshot(&mut self) -> Step {
        let step = self.next_step();
        self.snapshots.wanted_after = Some(step);
        step
    }
}
