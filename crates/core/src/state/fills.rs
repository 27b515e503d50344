//! Booking a fill: to the ledger, its order, the cooldowns and the promised stops.

use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::link::Amendment;
use pitguard_model::value::{Instrument, Money, OrderId, Price, Qty, Side, Terms};
use serde::{Deserialize, Serialize};

use super::Book;
use super::promise::Promise;
use crate::record::{Execution, Mismatch};

/// A fill that is remembered, so that a replay of it is not booked again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen {
    /// Its latest version. One that was removed stays, as removed.
    pub(crate) fill: Execution,
    /// The later of its own time and ours, so that it outlives any replay that we would accept.
    pub(super) kept_from: Timestamp,
}

impl Book {
    pub(super) fn take_execution(&mut self, now: Timestamp, fill: &Execution) {
        let seen = Seen { fill: fill.clone(), kept_from: now.max(fill.time) };
        let old =
            Arc::make_mut(&mut self.executions).insert(fill.execution_id.clone(), seen.into());
        let stands = |fill: &&Execution| fill.operation != Amendment::Remove;
        let (old, new) =
            (old.as_ref().map(|old| &old.fill).filter(stands), Some(fill).filter(stands));
        match (old, new) {
            (Some(old), new) => self.correct(now, old, new),
            (None, Some(new)) => self.book(now, new),
            (None, None) => {}
        }
    }

    fn book(&mut self, now: Timestamp, fill: &Execution) {
        let order = fill.order_id.as_ref().and_then(|id| self.orders.get(id));
        let made_at = order.map_or(fill.time, |order| order.not_before_placed(fill.time));
        let is_late = self.last_adoption.is_some_and(|adopted_at| made_at <= adopted_at);
        let traded = self.ledger.book(now, fill, is_late.then_some(made_at));

        let time = fill.time.min(now);
        if traded.reduced {
            let last = self.pace.last_exit.entry(fill.instrument.root).or_insert(time);
            *last = time.max(*last);
        }
        if traded.gain < Money::ZERO {
            self.count_loss(time, fill.earlier_day);
        }
        if let Some(id) = &fill.order_id {
            self.orders.book(now, id, fill.qty, fill.price);
            self.promise_for(now, id, fill.qty);
        }
        self.fit_promise(fill.instrument, Some(fill.price));
    }

    fn count_loss(&mut self, time: Timestamp, earlier_day: bool) {
        self.pace.last_loss = self.pace.last_loss.max(Some(time));
        self.day.losses = self.day.losses.saturating_add(u32::from(!earlier_day));
    }

    fn correct(&mut self, now: Timestamp, old: &Execution, new: Option<&Execution>) {
        // A corrected entry can make a loss of any exit that followed it.
        let instrument = new.unwrap_or(old).instrument;
        let counted = self.ledger.losing_fills(instrument);
        self.ledger.correct(now, old, new);
        for id in self.ledger.losing_fills(instrument).difference(&counted) {
            let time = self.executions.get(id).map_or(now, |seen| seen.fill.time.min(now));
            self.count_loss(time, false);
        }
        if let Some(id) = &old.order_id {
            let kept =
                new.filter(|new| new.order_id == old.order_id).map_or(Qty::ZERO, |it| it.qty);
            self.orders.change(id, now, |order| order.take_back(old.qty - kept));
        }
        for (fill, qty) in [(old, -old.qty)].into_iter().chain(new.map(|new| (new, new.qty))) {
            if let Some(id) = &fill.order_id {
                self.orders.book(now, id, qty, fill.price);
            }
            self.fit_promise(fill.instrument, None);
        }
    }

    pub(super) fn adopt(&mut self, now: Timestamp, found: &Mismatch) {
        self.ledger.adopt(now, found);
        self.last_adoption = Some(now);
        self.fit_promise(found.instrument, None);
    }

    /// Stops waiting for the executions of what the order with this id is reported to have
    /// filled, or has exits for.
    pub(super) fn settle(&mut self, now: Timestamp, id: &OrderId) {
        let settled = self.orders.change(id, now, |order| {
            let unbooked = order.unbooked();
            order.settled = order.reported;
            order.take_back(order.legs_ahead());
            (order.terms.instrument, unbooked)
        });
        if let Some((instrument, qty)) = settled.filter(|(_, qty)| qty.is_positive()) {
            self.promise_for(now, id, qty);
            self.fit_promise(instrument, None);
        }
    }

    /// Promises a stop for `qty` more of the entry with this id, if it has a bracket.
    fn promise_for(&mut self, now: Timestamp, entry: &OrderId, qty: Qty) {
        let Some(order) = self.orders.get(entry) else { return };
        let (Terms { instrument, side, .. }, Some(bracket)) = (order.terms, order.bracket) else {
            return;
        };
        // A late word of an old entry must not undo what the opposite position has been promised.
        if Side::of(self.ledger.position(instrument)) == Some(side) {
            self.promise(instrument, side).add(qty, bracket.stop_loss);
        }
        self.expect_legs(now, entry);
    }

    /// Promises `stop` for the whole position, in place of any earlier promise.
    pub(super) fn promise_all(&mut self, instrument: Instrument, stop: Price) {
        let position = self.ledger.position(instrument);
        self.promises.remove(&instrument);
        if let Some(side) = Side::of(position) {
            self.promise(instrument, side).add(position.abs(), stop);
        }
    }

    fn promise(&mut self, instrument: Instrument, side: Side) -> &mut Promise {
        let promise = self.promises.entry(instrument).or_insert(Promise::new(side));
        if promise.side != side {
            *promise = Promise::new(side);
        }
        promise
    }

    fn fit_promise(&mut self, instrument: Instrument, price: Option<Price>) {
        let Some(promise) = self.promises.get_mut(&instrument) else { return };
        promise.fit(self.ledger.position(instrument), price);
        if promise.stops.is_empty() {
            self.promises.remove(&instrument);
        }
    }
}
