//! The recent past that duplicates, cooldowns and rates are judged by.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use pitguard_model::order::Order;
use pitguard_model::value::{Instrument, Millis, OrderId, Root, Side, Size, Terms};
use pitguard_risk::facts::Window;

/// How many orders with one duplicate key are remembered, for when the latest ones ended unfilled.
const ALIKE_KEPT: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pace {
    /// The placed orders of the last hour, and always the last two, oldest first.
    pub(super) placed: VecDeque<(Timestamp, OrderId)>,
    pub(super) alike: BTreeMap<DuplicateKey, Vec<(Timestamp, OrderId)>>,
    pub(crate) last_loss: Option<Timestamp>,
    pub(crate) last_exit: BTreeMap<Root, Timestamp>,
}

/// What makes two requests the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DuplicateKey {
    pub(crate) instrument: Instrument,
    pub(crate) side: Side,
    pub(crate) size: Size,
    /// Reductions repeat only reductions.
    pub(crate) reduction: bool,
}

impl DuplicateKey {
    /// What would make a request a repeat of `order`, if an agent asked for it.
    pub(crate) fn of(order: &Order) -> Option<Self> {
        let Terms { instrument, side, .. } = order.terms;
        Some(Self { instrument, side, size: order.asked?, reduction: !order.role.is_placed() })
    }
}

impl Pace {
    pub(super) fn note(&mut self, at: Timestamp, id: &OrderId, key: DuplicateKey) {
        let alike = self.alike.entry(key).or_default();
        if alike.len() == ALIKE_KEPT {
            alike.remove(0);
        }
        alike.push((at, id.clone()));
        if key.reduction {
            return;
        }
        // The list stays sorted even if the clock steps back.
        let at = self.placed.back().map_or(at, |(last, _)| at.max(*last));
        self.placed.push_back((at, id.clone()));
        let expired = self.first_within(at, Window::HOUR).min(self.placed.len().saturating_sub(2));
        self.placed.drain(..expired);
    }

    /// Takes back an order that was never sent after all.
    pub(super) fn withdraw(&mut self, id: &OrderId) {
        self.placed.retain(|(_, placed)| placed != id);
        self.alike.values_mut().for_each(|alike| alike.retain(|(_, placed)| placed != id));
    }

    /// The orders with this key, latest first.
    pub(crate) fn alike(&self, key: &DuplicateKey) -> impl Iterator<Item = &(Timestamp, OrderId)> {
        self.alike.get(key).into_iter().flatten().rev()
    }

    pub(crate) fn last_order(&self, except: Option<&OrderId>) -> Option<Timestamp> {
        self.placed.iter().rev().find(|(_, id)| Some(id) != except).map(|(at, _)| *at)
    }

    /// The orders placed less than `span` before `now`.
    pub(crate) fn window(&self, now: Timestamp, span: Millis, except: Option<&OrderId>) -> Window {
        let mut within = self.placed.range(self.first_within(now, span)..);
        let excepted = except.is_some_and(|id| within.clone().any(|(_, placed)| placed == id));
        Window {
            orders: u32::try_from(within.len() - usize::from(excepted)).unwrap_or(u32::MAX),
            oldest_ms: within.next().map(|(at, _)| Millis::between(*at, now)),
        }
    }

    fn first_within(&self, now: Timestamp, span: Millis) -> usize {
        let start = span.before(now);
        self.placed.partition_point(|(at, _)| *at <= start)
    }

    /// Brings back to `now` whatever a wrong clock dated later.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        let orders = self.placed.iter_mut().chain(self.alike.values_mut().flatten());
        let times = orders.map(|(at, _)| at).chain(&mut self.last_loss);
        times.chain(self.last_exit.values_mut()).for_each(|at| *at = now.min(*at));
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        self.alike.retain(|_, alike| alike.last().is_some_and(|(at, _)| *at >= horizon));
    }
}
