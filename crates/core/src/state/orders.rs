//! An account's orders. Those that are open stand apart, so that no check reads the finished ones.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::link::OrderReport;
use pitguard_model::order::Role;
use pitguard_model::value::{Instrument, OrderId, Price, Qty, Terms};
use serde::{Deserialize, Serialize};

use super::close::Closes;
use super::order::{Booked, Leg, Order};

/// The most finished orders that can be listed.
const LATEST_KEPT: usize = 1000;

type Shelf = BTreeMap<OrderId, Box<Order>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// By instrument, so that looking after one position reads no other's orders.
    open: BTreeMap<Instrument, Shelf>,
    /// Shared, so that the copy of a book made for a dry run is cheap.
    finished: Arc<Shelf>,
    /// The latest to finish, in that order.
    latest: VecDeque<OrderId>,
    /// Fills that came ahead of any report of their order, with when the last one did.
    strays: BTreeMap<OrderId, (Booked, Timestamp)>,
}

impl Orders {
    pub(crate) fn get(&self, id: &OrderId) -> Option<&Order> {
        let mut shelves = self.open.values().chain([self.finished.as_ref()]);
        shelves.find_map(|shelf| shelf.get(id)).map(AsRef::as_ref)
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Order> {
        self.open.values().flat_map(Shelf::values).map(AsRef::as_ref)
    }

    /// One instrument's open orders, oldest first.
    pub(crate) fn open_in(&self, instrument: Instrument) -> impl Iterator<Item = &Order> {
        self.open.get(&instrument).into_iter().flat_map(Shelf::values).map(AsRef::as_ref)
    }

    /// The instruments that have an open order.
    pub(crate) fn instruments(&self) -> impl Iterator<Item = Instrument> {
        self.open.keys().copied()
    }

    pub(crate) fn latest_finished(&self) -> impl Iterator<Item = &Order> {
        self.latest.iter().rev().filter_map(|id| self.finished.get(id)).map(AsRef::as_ref)
    }

    pub(super) fn insert(&mut self, order: Box<Order>) {
        let shelf = match order.is_open() {
            true => self.open.entry(order.terms.instrument).or_default(),
            false => Arc::make_mut(&mut self.finished),
        };
        shelf.insert(order.id.clone(), order);
    }

    /// Changes the order with this id, if there is one, and shelves it again.
    pub(super) fn change<T>(
        &mut self,
        id: &OrderId,
        at: Timestamp,
        change: impl FnOnce(&mut Order) -> T,
    ) -> Option<T> {
        let mut order = match self.open.values_mut().find_map(|shelf| shelf.remove(id)) {
            Some(open) => open,
            None if self.finished.contains_key(id) => {
                Arc::make_mut(&mut self.finished).remove(id)?
            }
            None => return None,
        };
        let was_open = order.is_open();
        let result = change(&mut order);
        order.changed_at = at;
        if was_open && !order.is_open() {
            self.latest.drain(..self.latest.len().saturating_sub(LATEST_KEPT - 1));
            self.latest.push_back(id.clone());
        } else if !was_open && order.is_open() {
            self.latest.retain(|listed| listed != id);
        }
        self.insert(order);
        self.open.retain(|_, shelf| !shelf.is_empty());
        Some(result)
    }

    pub(super) fn take_report(
        &mut self,
        at: Timestamp,
        report: &OrderReport,
        resurfaced: bool,
        closes: &Closes,
    ) {
        if self.get(&report.order_id).is_none() {
            self.adopt(at, report, closes);
        }
        self.change(&report.order_id, at, |order| order.take_report(report, resurfaced));
    }

    /// Takes in an order that the book lacks. Only the bridge's own have a parent. One that the
    /// daemon named has lost its decision to a failing disk, and must be looked after all the same.
    fn adopt(&mut self, at: Timestamp, report: &OrderReport, closes: &Closes) {
        let OrderReport { order_id: id, terms, parent_id, oco, .. } = report;
        let role = match parent_id {
            None if id.is_ours() && !terms.is_market() => {
                // Every resting exit of ours is in a group, and no entry is.
                let is_exit = oco.as_ref().is_some_and(|oco| !oco.is_empty());
                if is_exit { Role::Protective } else { Role::Entry }
            }
            None => Role::Manual,
            Some(request) if closes.sent(request) || terms.is_market() => Role::Closing,
            Some(entry) => {
                let leg = Leg { id: id.clone(), is_stop: terms.is_stop(), qty: terms.qty };
                self.change(entry, at, |entry| entry.legs.push(leg));
                Role::Protective
            }
        };
        let unpriced = Terms { limit_price: None, stop_price: None, ..*terms };
        let mut order = Order::new(id.clone(), unpriced, role, at);
        order.booked = self.strays.remove(id).map(|(booked, _)| booked).unwrap_or_default();
        self.insert(Box::new(order));
    }

    /// Books a fill to its order, or takes one back if `qty` is negative.
    pub(super) fn book(&mut self, at: Timestamp, id: &OrderId, qty: Qty, price: Price) {
        let known = self.change(id, at, |order| {
            order.booked.add(qty, price);
            // What is taken back will not be booked again, so it must not count as on its way.
            order.reported = (order.reported + qty.min(Qty::ZERO)).at_least_zero();
            order.follow_fills();
        });
        if known.is_none() {
            let (booked, last) = self.strays.entry(id.clone()).or_insert((Booked::default(), at));
            booked.add(qty, price);
            *last = at;
        }
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        Arc::make_mut(&mut self.finished).retain(|_, order| order.changed_at >= horizon);
        self.strays.retain(|_, (_, last)| *last >= horizon);
    }
}
