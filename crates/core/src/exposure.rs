//! Worst cases: where each position could be if every order on one side filled and none on the other.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use pitguard_model::link::PositionReport;
use pitguard_model::order::Role;
use pitguard_model::value::{Instrument, Qty, Side};

use crate::state::{Book, Order};

pub(crate) type Exposures = BTreeMap<Instrument, Exposure>;

/// One instrument's position and unfilled orders.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Exposure {
    booked: Qty,
    /// The broker's position. It equals the book's unless a newer report disagrees.
    reported: Qty,
    buys: Unfilled,
    sells: Unfilled,
}

/// The orders on one side. An OCO group counts once, by its largest member.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Unfilled {
    /// Market orders that were sent, and fills that are reported but not booked.
    pub(crate) imminent: Qty,
    /// Reductions that have not been sent yet.
    pub(crate) queued: Qty,
    /// Our own resting exits.
    pub(crate) our_exits: Qty,
    /// Resting orders that someone placed at the broker.
    pub(crate) manual: Qty,
    /// Our own resting entries.
    entries: Qty,
    pub(crate) has_entry: bool,
    pub(crate) has_bracket: bool,
}

impl Unfilled {
    fn total(self) -> Qty {
        self.imminent + self.queued + self.our_exits + self.manual + self.entries
    }

    fn add(&mut self, order: &Order, resting: Qty) {
        self.imminent += order.unbooked();
        let tally = match order.role {
            _ if order.queued.is_some() => &mut self.queued,
            _ if order.terms.is_market() => &mut self.imminent,
            Role::Entry => &mut self.entries,
            Role::Manual => &mut self.manual,
            _ => &mut self.our_exits,
        };
        *tally += resting;
        self.has_entry |= order.role == Role::Entry;
        self.has_bracket |= order.bracket.is_some();
    }
}

impl Exposure {
    pub(crate) fn unfilled(&self, side: Side) -> Unfilled {
        match side {
            Side::Buy => self.buys,
            Side::Sell => self.sells,
        }
    }

    /// The position in the direction of `side`, by whichever of book and broker has it further.
    fn furthest(&self, side: Side) -> Qty {
        side.signed(self.booked).max(side.signed(self.reported))
    }

    /// How far the position could go in the direction of `side`.
    pub(crate) fn worst(&self, side: Side) -> Qty {
        self.furthest(side) + self.unfilled(side).total()
    }

    /// The largest that the position could get, either way.
    pub(crate) fn worst_size(&self) -> Qty {
        self.worst(Side::Buy).max(self.worst(Side::Sell))
    }

    /// What an order on `side` surely has to close, by both the book and the broker.
    pub(crate) fn held_against(&self, side: Side) -> Qty {
        (-self.furthest(side)).at_least_zero()
    }

    /// What is left of that once the market orders already sent have filled.
    pub(crate) fn remaining(&self, side: Side) -> Qty {
        (self.held_against(side) - self.unfilled(side).imminent).at_least_zero()
    }

    /// What a new exit on `side` may close.
    pub(crate) fn reducible(&self, side: Side) -> Qty {
        self.reducible_with(side, Qty::ZERO)
    }

    /// The same, once `coming` has been added to the position.
    pub(crate) fn reducible_with(&self, side: Side, coming: Qty) -> Qty {
        let Unfilled { imminent, queued, .. } = self.unfilled(side);
        (coming - self.furthest(side) - imminent - queued).at_least_zero()
    }

    /// Whether the broker holds more than the book does, or holds it the other way.
    pub(crate) fn is_disputed(&self) -> bool {
        !(self.booked.min(Qty::ZERO)..=self.booked.max(Qty::ZERO)).contains(&self.reported)
    }

    /// Whether a position or a working entry, ours or manual, goes the way of `side`.
    pub(crate) fn leans(&self, side: Side) -> bool {
        let unfilled = self.unfilled(side);
        self.furthest(side).is_positive()
            || unfilled.has_entry
            || unfilled.manual > self.held_against(side)
    }
}

/// The exposure in each of the instruments that `wanted` picks. `report` is the broker's list of
/// positions, if it is newer than the last fill.
pub(crate) fn exposures(
    book: &Book,
    report: Option<&[PositionReport]>,
    wanted: impl Fn(Instrument) -> bool,
) -> Exposures {
    let mut all = Exposures::new();
    for (instrument, booked) in book.positions().filter(|(instrument, _)| wanted(*instrument)) {
        let reported = if report.is_some() { Qty::ZERO } else { booked };
        all.insert(instrument, Exposure { booked, reported, ..Exposure::default() });
    }
    for position in report.into_iter().flatten().filter(|position| wanted(position.instrument)) {
        all.entry(position.instrument).or_default().reported = position.qty;
    }
    let mut groups = BTreeMap::new();
    let ordered = book.orders.instruments().filter(|instrument| wanted(*instrument));
    for order in ordered.flat_map(|instrument| book.orders.open_in(instrument)) {
        if order.unfilled().is_zero() {
            continue;
        }
        let (instrument, side, mut resting) =
            (order.terms.instrument, order.terms.side, order.resting());
        if let Some(oco) = &order.oco {
            let counted = groups.entry((instrument, side, oco)).or_insert(Qty::ZERO);
            resting = (resting - *counted).at_least_zero();
            *counted += resting;
        }
        let exposure = all.entry(instrument).or_default();
        match side {
            Side::Buy => exposure.buys.add(order, resting),
            Side::Sell => exposure.sells.add(order, resting),
        }
    }
    all
}

/// Each instrument, with each way that it [leans](Exposure::leans).
pub(crate) fn leanings(all: &Exposures) -> impl Iterator<Item = (Instrument, Side)> {
    all.iter().flat_map(|(instrument, exposure)| {
        let ways = [Side::Buy, Side::Sell].into_iter().filter(|way| exposure.leans(*way));
        ways.map(|way| (*instrument, way))
    })
}

/// The ways that an account leans, kept at hand because every order reads those of every account.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leanings {
    /// The book's own [`leanings`], until it changes.
    booked: OnceLock<Vec<(Instrument, Side)>>,
    /// The positions that the broker last reported and the book lacks.
    reported: Vec<(Instrument, Side)>,
}

impl Leanings {
    pub(crate) fn of(book: &Book) -> impl Iterator<Item = (Instrument, Side)> {
        let Self { booked, reported } = &book.leanings;
        let booked = booked.get_or_init(|| leanings(&exposures(book, None, |_| true)).collect());
        booked.iter().chain(reported).copied()
    }

    pub(crate) fn book_changed(&mut self) {
        self.booked.take();
    }

    pub(crate) fn take_report(book: &mut Book, positions: &[PositionReport]) {
        let held = positions.iter().filter_map(|it| Some((it.instrument, Side::of(it.qty)?)));
        book.leanings.reported =
            held.filter(|(it, way)| Side::of(book.ledger.position(*it)) != Some(*way)).collect();
    }

    /// A fill in `instrument` is newer than the report.
    pub(crate) fn drop_report(&mut self, instrument: Instrument) {
        self.reported.retain(|(reported, _)| *reported != instrument);
    }
}

/// They are not journaled, so they never tell two books apart.
impl PartialEq for Leanings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
