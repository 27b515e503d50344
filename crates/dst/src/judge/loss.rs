//! The loss that the orders at the broker can reach, and whether the budget allows it.
//!
//! The *worst equity* is what is left if every working entry fills and every stop is then hit. No
//! command may take it under the loss limit. The market can: by a gap, or by a new day that moves
//! the limit. That much is excused, until the daemon has recovered and cancelled its entries.

use std::collections::BTreeMap;

use pitguard_model::link::DaemonFrame;
use pitguard_model::value::{Instrument, Money, OrderType, Price, Qty, Side, Terms};

use super::account::Account;
use super::{BrokerBooks, Prices, Rule, Verdict};
use crate::plan::Listing;

/// Who answers for a change in the broker's books.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    /// The daemon placed or changed an order.
    Command,
    /// The daemon placed an entry that takes whatever the price is when it arrives.
    UnlimitedEntry(Terms),
    /// Prices, time, the broker, a person, or the cost of getting out.
    Market,
}

impl Cause {
    pub(crate) fn of(frame: &DaemonFrame) -> Self {
        match frame {
            DaemonFrame::Submit(command) => {
                let terms = command.body.terms;
                match command.body.reduce_only {
                    true if terms.order_type != OrderType::Stop => Self::Market,
                    false if terms.limit_price.is_none() => Self::UnlimitedEntry(terms),
                    _ => Self::Command,
                }
            }
            DaemonFrame::Modify(command) if command.body.stop_price.is_some() => Self::Command,
            _ => Self::Market,
        }
    }
}

/// The loss limit and the account, at the last step.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    limit: Money,
    equity: Money,
    worst_equity: Money,
    /// Whether every position has its stops.
    is_covered: bool,
    /// How far the market has pushed the worst equity toward the limit, or beyond it.
    excused: Money,
}

impl Account<'_> {
    /// Judges the worst equity after one step. Its `legs_may_move` if it may have placed a bracket's
    /// exits at other prices than were asked for.
    pub(super) fn check_reachable_loss(
        &mut self,
        books: BrokerBooks,
        prices: &BTreeMap<Instrument, Prices>,
        cause: Cause,
        legs_may_move: bool,
    ) -> Verdict {
        let Some(before) = self.budget.take().filter(|_| !self.changed_unseen) else {
            return Ok(());
        };
        let Some(after) = self.measure_budget(books, prices) else { return Ok(()) };
        let Budget { limit, worst_equity, .. } = after;
        let unseen_move = |instrument: Instrument, qty: Qty| {
            let listing = self.plan.listings.iter().find(|it| it.instrument == instrument);
            let moved = listing.zip(prices.get(&instrument));
            moved.map_or(Money::ZERO, |(it, prices)| it.spec.value(qty.abs(), prices.moved_unseen))
        };
        let fall = (before.worst_equity - worst_equity).at_least_zero();
        let markets_share = match cause {
            Cause::Command => Money::ZERO,
            Cause::UnlimitedEntry(terms) => unseen_move(terms.instrument, terms.qty),
            Cause::Market if before.is_covered && after.is_covered && !legs_may_move => fall,
            // A position that waits for its true stop loses what the market takes, and may have been
            // opened on the far side of a gap.
            Cause::Market => {
                let holdings = books.holdings(self.plan.name);
                let gaps: Money = holdings.map(|(it, held)| unseen_move(*it, held.qty)).sum();
                fall.max(before.equity - after.equity) + gaps
            }
        };
        let excused = before.excused + markets_share + (limit - before.limit).at_least_zero();
        self.budget = Some(Budget { excused, ..after });
        Rule::LossIsBounded.holds(worst_equity + excused >= limit, || {
            let name = self.plan.name;
            format!("the stops of {name} let its equity fall to {worst_equity}, under {limit}")
        })
    }

    /// The budget as it stands, with any shortfall excused. There is none without `require_stop`
    /// and a limit, or while a position has no stop.
    pub(super) fn new_budget(
        &self,
        books: BrokerBooks,
        prices: &BTreeMap<Instrument, Prices>,
    ) -> Option<Budget> {
        self.measure_budget(books, prices).filter(|budget| budget.is_covered)
    }

    fn measure_budget(
        &self,
        books: BrokerBooks,
        prices: &BTreeMap<Instrument, Prices>,
    ) -> Option<Budget> {
        let limit = self.days.budget_limit()?;
        let loss = |listing: &Listing| {
            let last = prices.get(&listing.instrument)?.last;
            Some(self.position_loss(books, listing, last) + self.entries_loss(books, listing, last))
        };
        let equity = books.equity(self.plan.name);
        let worst_equity = equity - self.plan.listings.iter().filter_map(loss).sum();
        let is_covered = books.has_stops_for_all(self.plan.name);
        let excused = (limit - worst_equity).at_least_zero();
        Some(Budget { limit, equity, worst_equity, is_covered, excused })
    }

    /// What a position loses from `last` to its stops, the nearest first. Quantity with no stop
    /// is judged by how long it stays so.
    fn position_loss(&self, books: BrokerBooks, listing: &Listing, last: Price) -> Money {
        let position = books.position(self.plan.name, listing.instrument);
        let Some(side) = Side::of(position) else { return Money::ZERO };
        let distance = |stop: Price| side.signed(last - stop).at_least_zero();
        let stops = books.stops(self.plan.name, listing.instrument);
        let mut stops: Vec<_> = stops.map(|(order, at)| (distance(at), order.unfilled())).collect();
        stops.sort();
        let (mut left, mut loss) = (position.abs(), Money::ZERO);
        for (distance, qty) in stops {
            loss += listing.spec.value(qty.min(left), distance);
            left -= qty.min(left);
        }
        loss
    }

    /// What the working entries lose from their fills to the stops that were asked for.
    fn entries_loss(&self, books: BrokerBooks, listing: &Listing, last: Price) -> Money {
        let orders = books.working(self.plan.name);
        let here = orders.filter(|order| order.report.terms.instrument == listing.instrument);
        let losses = here.filter_map(|order| {
            let (terms, stop) = (order.report.terms, self.asked_stops.get(&order.report.order_id)?);
            let distance = terms.side.signed(terms.fills_at(Some(last))? - *stop);
            Some(listing.spec.value(order.unfilled(), distance.at_least_zero()))
        });
        losses.sum()
    }
}

impl Budget {
    pub(super) fn is_excused_nothing(&self) -> bool {
        self.excused.is_zero()
    }

    /// Whether being stopped out of everything would pass the limit.
    pub(super) fn is_overspent(&self) -> bool {
        self.worst_equity < self.limit
    }
}
