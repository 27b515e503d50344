//! One account as the broker keeps it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;
use pitguard_model::link::{Activity, Amendment, BrokerStatus, ExecutionReport, OrderReport};
use pitguard_model::value::{Instrument, Money, Name, OrderId, Price, Qty, Side, Spec, Terms, Tif};
use serde::{Deserialize, Serialize};

use crate::simulator::saved::Posting;

/// An order, with what only the broker knows of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// What the bridge says of it.
    pub report: OrderReport,
    /// How long it stays.
    pub tif: Tif,
    /// The stop to place for each fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_loss: Option<Price>,
    /// The target to place for each fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub take_profit: Option<Price>,
    /// Whether its exits wait until all of it has filled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub legs_wait: bool,
    /// The price from which its exits were measured, if they keep that distance from the fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub legs_from: Option<Price>,
    /// Whether its stop price has traded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub triggered: bool,
    /// Whether a close or a flatten made it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closing: bool,
    /// When it ended, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
}

impl Order {
    pub(crate) fn new(order_id: OrderId, terms: Terms, tif: Tif) -> Self {
        let report = OrderReport {
            order_id,
            terms,
            status: BrokerStatus::Working,
            filled_qty: Qty::ZERO,
            reason: None,
            oco: None,
            parent_id: None,
        };
        Self {
            report,
            tif,
            stop_loss: None,
            take_profit: None,
            legs_wait: false,
            legs_from: None,
            triggered: false,
            closing: false,
            ended: None,
        }
    }

    /// How much of it has not filled.
    pub fn unfilled(&self) -> Qty {
        self.report.terms.qty - self.report.filled_qty
    }
}

/// A position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// Negative when short.
    pub qty: Qty,
    /// What it cost, at the average price. Negative when short.
    pub cost: Money,
    /// What a move is worth.
    pub spec: Spec,
}

impl Holding {
    /// What it was opened at.
    pub fn avg_price(&self) -> Option<Price> {
        self.cost.price_of(self.qty, self.spec.point_value)
    }

    /// What is held after a signed `change` at `price`.
    pub(crate) fn after(self, change: Qty, price: Price) -> Self {
        let qty = self.qty + change;
        let cost = if Side::of(qty) != Side::of(self.qty) {
            self.spec.value(qty, price)
        } else if Side::of(change) == Side::of(qty) {
            self.cost + self.spec.value(change, price)
        } else {
            self.spec.value(qty, self.avg_price().unwrap_or(price))
        };
        Self { qty, cost, ..self }
    }
}

/// An account's money, positions and orders, and the history of this trading day and the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Books {
    /// Unset until the first trade, so that an unused account follows `starting_cash`.
    pub(crate) balance: Option<Money>,
    pub(crate) day: Option<Range<Timestamp>>,
    holdings: BTreeMap<Instrument, Holding>,
    working: BTreeMap<OrderId, Order>,
    ended: BTreeMap<OrderId, Order>,
    /// The working members of each OCO group. An empty group is spent.
    groups: BTreeMap<Name, BTreeSet<OrderId>>,
    executions: Vec<ExecutionReport>,
    activities: Vec<Activity>,
}

impl Books {
    /// The open positions.
    pub fn holdings(&self) -> &BTreeMap<Instrument, Holding> {
        &self.holdings
    }

    /// How much of `instrument` is held; negative when short.
    pub fn position(&self, instrument: Instrument) -> Qty {
        self.holdings.get(&instrument).map_or(Qty::ZERO, |holding| holding.qty)
    }

    /// The orders that can still fill.
    pub fn working(&self) -> impl Iterator<Item = &Order> {
        self.working.values()
    }

    /// The order with this id, whether it is working or has ended.
    pub fn order(&self, id: &OrderId) -> Option<&Order> {
        self.working.get(id).or_else(|| self.ended.get(id))
    }

    /// The fills, oldest first.
    pub fn executions(&self) -> &[ExecutionReport] {
        &self.executions
    }

    /// The splits, renames and movements of cash that were reported at `since` or later.
    pub(crate) fn activities_since(&self, since: Timestamp) -> impl Iterator<Item = &Activity> {
        self.activities.iter().filter(move |activity| activity.time >= since)
    }

    pub(crate) fn working_order(&self, id: &OrderId) -> Option<&Order> {
        self.working.get(id)
    }

    pub(crate) fn group(&self, oco: &Name) -> Option<&BTreeSet<OrderId>> {
        self.groups.get(oco)
    }

    /// The orders that ended at `since` or later, then the working ones.
    pub(crate) fn orders_since(&self, since: Timestamp) -> impl Iterator<Item = &Order> {
        self.ended.values().filter(move |order| order.ended >= Some(since)).chain(self.working())
    }

    pub(crate) fn apply(&mut self, posting: Posting) {
        match posting {
            Posting::Order(order) => self.store_order(order),
            Posting::Execution(fill) => self.store_execution(fill),
            Posting::Activity(activity) => self.activities.push(activity),
            Posting::Holding(instrument, holding) if holding.qty.is_zero() => {
                self.holdings.remove(&instrument);
            }
            Posting::Holding(instrument, holding) => {
                self.holdings.insert(instrument, holding);
            }
            Posting::Balance(balance) => self.balance = Some(balance),
            Posting::Day { start, end } => {
                if let Some(last) = self.day.replace(start..end) {
                    self.forget_before(last.start);
                }
            }
            Posting::Reset => *self = Self::default(),
        }
    }

    /// The postings that make these books from nothing.
    pub(crate) fn postings(&self) -> impl Iterator<Item = Posting> {
        let day = self.day.iter().map(|day| Posting::Day { start: day.start, end: day.end });
        day.chain(self.balance.map(Posting::Balance))
            .chain(self.holdings.iter().map(|(name, held)| Posting::Holding(*name, *held)))
            .chain(self.orders_since(Timestamp::MIN).cloned().map(Posting::Order))
            .chain(self.executions.iter().cloned().map(Posting::Execution))
            .chain(self.activities.iter().cloned().map(Posting::Activity))
    }

    fn store_order(&mut self, order: Order) {
        let id = order.report.order_id.clone();
        let group = order.report.oco.clone().map(|oco| self.groups.entry(oco).or_default());
        if order.ended.is_some() {
            group.map(|members| members.remove(&id));
            self.working.remove(&id);
            self.ended.insert(id, order);
        } else {
            group.map(|members| members.insert(id.clone()));
            self.working.insert(id, order);
        }
    }

    fn store_execution(&mut self, fill: ExecutionReport) {
        if fill.operation != Amendment::Add {
            self.executions.retain(|known| known.execution_id != fill.execution_id);
        }
        if fill.operation != Amendment::Remove {
            self.executions.push(ExecutionReport { operation: Amendment::Add, ..fill });
        }
    }

    fn forget_before(&mut self, time: Timestamp) {
        self.executions.retain(|fill| fill.time >= time);
        self.executions.shrink_to_fit();
        self.activities.retain(|activity| activity.time >= time);
        self.ended.retain(|_, order| order.ended >= Some(time));
        let remembered: BTreeSet<_> =
            self.ended.values().filter_map(|order| order.report.oco.as_ref()).collect();
        self.groups.retain(|oco, members| !members.is_empty() || remembered.contains(oco));
    }
}
