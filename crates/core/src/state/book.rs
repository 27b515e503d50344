//! One account's durable state, and which record changes which part of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::calendar::TradingDay;
use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Digest, Instrument, Millis, Money, Name, OrderId, Price, Qty, Terms};
use serde::{Deserialize, Serialize};

use super::close::Closes;
use super::day::Day;
use super::fills::Seen;
use super::ledger::Ledger;
use super::order::Order;
use super::orders::Orders;
use super::pace::Pace;
use super::promise::Promise;
use crate::exposure::Leanings;
use crate::outcome::{Receipt, Status, Subject};
use crate::record::{Decision, Placement, Record};

/// The daemon's copy of one account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Book {
    pub(crate) account: Name,
    pub(crate) broker_account: Name,
    pub(crate) day: Day,
    /// The day before, in case a wrong clock ended it.
    previous_day: Option<Day>,
    pub(crate) orders: Orders,
    pub(crate) closes: Closes,
    pub(crate) pace: Pace,
    pub(crate) promises: BTreeMap<Instrument, Promise>,
    /// The bracket entries that may lack a report of their exits, with when each last filled.
    pub(super) legs_due: BTreeMap<OrderId, Timestamp>,
    pub(crate) ledger: Ledger,
    /// The bulky parts are shared, so that the copy made for a dry run is cheap.
    pub(crate) executions: Arc<BTreeMap<Name, Box<Seen>>>,
    pub(crate) keys: Arc<BTreeMap<Name, UsedKey>>,
    /// Fills from before this are forgotten, and so are not booked: the positions already hold them.
    pub(crate) horizon: Timestamp,
    /// The start of the last trading day on which the account was reconciled.
    pub(crate) reconciled_day: Option<Timestamp>,
    pub(super) last_adoption: Option<Timestamp>,
    /// The last equity that was journaled.
    pub(crate) equity: Option<Money>,
    /// The highest equity followed, and the starting balance of the account that reached it.
    pub(crate) peak: Option<(Money, Money)>,
    pub(crate) armed: bool,
    #[serde(skip)]
    pub(crate) leanings: Leanings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UsedKey {
    pub(crate) fingerprint: Digest,
    pub(crate) id: OrderId,
    pub(crate) subject: Subject,
    at: Timestamp,
}

impl Book {
    pub(super) fn new(account: Name, broker_account: Name, day: TradingDay) -> Self {
        Self {
            account,
            broker_account,
            day: Day::new(day),
            previous_day: None,
            orders: Orders::default(),
            closes: Closes::default(),
            pace: Pace::default(),
            promises: BTreeMap::new(),
            legs_due: BTreeMap::new(),
            ledger: Ledger::default(),
            executions: Arc::default(),
            keys: Arc::default(),
            horizon: day.start,
            reconciled_day: None,
            last_adoption: None,
            equity: None,
            peak: None,
            armed: false,
            leanings: Leanings::default(),
        }
    }

    /// The trading day that it is on.
    pub fn trading_day(&self) -> TradingDay {
        self.day.span
    }

    /// Its open positions, negative when short.
    pub fn positions(&self) -> impl Iterator<Item = (Instrument, Qty)> {
        self.ledger.positions().map(|(instrument, holding)| (instrument, holding.qty()))
    }

    /// The day's P&L at the last marks that were recorded.
    pub fn recorded_day_pnl(&self) -> Option<Money> {
        self.day_pnl(|instrument| self.ledger.holding(instrument)?.mark())
    }

    pub(crate) fn day_pnl(&self, mark: impl Fn(Instrument) -> Option<Price>) -> Option<Money> {
        let each = self.ledger.holdings().map(|(it, held)| held.day_pnl(mark(it)));
        Some(each.sum::<Option<Money>>()? + self.day.carried)
    }

    pub(crate) fn apply(&mut self, ts: Timestamp, record: &Record) {
        self.leanings.book_changed();
        match record {
            Record::AccountOpened { account, .. } => self.account = account.clone(),
            Record::AccountReset { account, day } => {
                *self = Self::new(account.clone(), self.broker_account.clone(), *day);
            }
            Record::DayStarted { day, keep_from, .. } => self.start_day(*day, *keep_from),
            Record::DayRewound { day, .. } => self.rewind(ts, *day),
            Record::Decision(decision) => self.take_decision(ts, decision),
            Record::OrderUpdate { order, resurfaced, .. } => {
                let is_new = self.orders.get(&order.order_id).is_none();
                self.orders.take_report(ts, order, *resurfaced, &self.closes);
                self.follow(&order.order_id, is_new);
            }
            Record::OrderStatus { order_id, status, refusal, .. } => {
                self.set_status(ts, order_id, *status, refusal.clone());
            }
            Record::Execution(fill) => self.take_execution(ts, fill),
            Record::PositionMismatch(found) => self.adopt(ts, found),
            Record::Reconcile { written_off, settled, .. } => {
                for id in written_off {
                    self.orders.change(id, ts, Order::write_off);
                }
                settled.iter().for_each(|id| self.settle(ts, id));
            }
            Record::Reconciled { .. } => {
                self.reconciled_day = Some(self.day.span.start);
                self.stop_expecting_legs(ts);
            }
            Record::Marks { marks, equity, .. } => {
                self.ledger.set_marks(ts, marks);
                self.equity = equity.or(self.equity);
            }
            Record::PeakRaised { peak, starting_balance, .. } => {
                self.peak = Some((*peak, *starting_balance));
            }
            Record::Halted { halt, flatten, .. } => {
                self.day.halts.insert(*halt);
                if *flatten {
                    self.closes.owe(halt);
                }
            }
            Record::FlattenOwed { why, scheduled, .. } => {
                self.day.flatten_called |= scheduled;
                self.closes.owe(why);
            }
            Record::CloseRetried { order_id, request_id, .. } => {
                self.closes.retry(order_id, request_id.as_ref());
            }
            Record::CloseEnded { order_id, refusal, .. } => {
                self.closes.end(ts, order_id, refusal.as_ref());
            }
            Record::Armed { .. } => self.armed = true,
            Record::Disarmed { .. } => self.armed = false,
            _ => {}
        }
    }

    fn take_decision(&mut self, ts: Timestamp, decision: &Decision) {
        let id = &decision.order_id;
        if let (Some(proposal), Some(placement)) = (&decision.order, &decision.placement) {
            self.place(ts, decision, proposal, placement);
        } else if let (Some(code), Some(detail)) = (decision.reason_code, &decision.detail) {
            // Only a held order that fails its approval is in the book when it is refused.
            self.set_status(ts, id, decision.status, Some(code.because(detail)));
        }
        match &decision.subject {
            Some(Subject::Close { close_id, instrument }) if close_id == id => {
                self.closes.start(id.clone(), *instrument);
                if decision.status == Status::Done {
                    self.closes.end(ts, id, None);
                }
            }
            Some(Subject::Exits(moved)) => {
                for exit in &moved.orders {
                    self.orders.change(exit, ts, |exit| exit.moved_by = Some(id.clone()));
                }
                moved.stop_loss.inspect(|stop| self.promise_all(moved.instrument, *stop));
            }
            _ => {}
        }
        if let Some(key) = &decision.key {
            let subject = decision.subject.clone().unwrap_or(Subject::Order);
            let used = UsedKey { fingerprint: key.fingerprint, id: id.clone(), subject, at: ts };
            Arc::make_mut(&mut self.keys).insert(key.idempotency_key.clone(), used);
        }
    }

    fn place(&mut self, ts: Timestamp, decision: &Decision, order: &Proposal, how: &Placement) {
        let id = &decision.order_id;
        // Even if the clock has gone back, its fills cannot explain what was adopted before it.
        self.last_adoption = self.last_adoption.map(|at| at.min(Millis(1).before(ts)));
        if how.role.is_our_exit() && decision.status != Status::Held {
            self.note_exit(ts, &order.terms, how.role);
        }
        let enter = |placed: &mut Order| {
            placed.place(order, how);
            placed.status = decision.status;
            placed.plea = (decision.status == Status::Held)
                .then(|| Box::new((decision.agent.clone(), decision.reason.clone())));
        };
        // An approved order was counted when it was held.
        if self.orders.change(id, ts, enter).is_some() {
            return;
        }
        let mut placed = Box::new(Order::new(id.clone(), order.terms, how.role, ts));
        enter(&mut placed);
        placed.asked = decision.asked;
        if let Some(likeness) = placed.likeness() {
            self.pace.note(ts, id, likeness);
            self.day.orders = self.day.orders.saturating_add(u32::from(!likeness.reduction));
        }
        self.orders.insert(placed);
    }

    /// What a new exit of ours means for the entries on its side, and for a promised stop.
    fn note_exit(&mut self, ts: Timestamp, exit: &Terms, role: Role) {
        let beside = self.orders.open_in(exit.instrument).filter(|it| it.terms.side == exit.side);
        let entries = beside.filter(|it| it.role == Role::Entry && !it.undercut);
        for entry in entries.map(|it| it.id.clone()).collect::<Vec<_>>() {
            self.orders.change(&entry, ts, |entry| entry.undercut = true);
        }
        if role == Role::Replacement {
            self.promises.entry(exit.instrument).and_modify(|it| it.note_replacement(ts));
        }
    }

    fn set_status(&mut self, ts: Timestamp, id: &OrderId, status: Status, why: Option<Refusal>) {
        let is_withdrawn = |(order, why): (&Order, &Refusal)| {
            order.queued.is_some()
                || (order.is_open() && why.reason_code == ReasonCode::AuditUnavailable)
        };
        if self.orders.get(id).zip(why.as_ref()).is_some_and(is_withdrawn) {
            self.withdraw(id);
        }
        self.orders.change(id, ts, |order| {
            (order.status, order.refusal) = (status, why.map(Box::new));
            (order.queued, order.plea) = (None, None);
        });
        self.follow(id, false);
    }

    /// Undoes the counting of an order that was accepted and then refused before it could be sent.
    fn withdraw(&mut self, id: &OrderId) {
        self.pace.withdraw(id);
        let orders = &self.orders;
        let was_counted = orders.get(id).is_some_and(|order| order.role.is_placed());
        self.day.orders = self.day.orders.saturating_sub(was_counted.into());
        let stands = |element: &Receipt| match element {
            Receipt::Open { id: other, .. } if other != id => orders
                .get(other)
                .is_some_and(|order| !matches!(order.status, Status::Blocked | Status::Failed)),
            _ => false,
        };
        Arc::make_mut(&mut self.keys).retain(|_, used| match &used.subject {
            Subject::Batch(elements) if elements.iter().any(|it| it.id() == id) => {
                elements.iter().any(stands)
            }
            _ => used.id != *id,
        });
    }

    /// What a change to one order means for the closes and the promises.
    fn follow(&mut self, id: &OrderId, is_new: bool) {
        let Some(order) = self.orders.get(id) else { return };
        let instrument = order.terms.instrument;
        match (order.role, order.status) {
            (Role::Closing, _) if is_new => self.closes.see_closing_order(instrument),
            (Role::Replacement, Status::Rejected) => {
                self.promises.entry(instrument).and_modify(|promise| promise.refused = true);
            }
            _ => {}
        }
    }

    fn start_day(&mut self, day: TradingDay, keep_from: Timestamp) {
        let mut ended = std::mem::replace(&mut self.day, Day::new(day));
        ended.carried += self.ledger.roll();
        // A snapshot will ask for everything since the last reconciled day, so all that is kept.
        let needed_from = self.reconciled_day.unwrap_or(self.horizon).min(ended.span.start);
        let horizon = self.horizon.max(keep_from.min(needed_from));
        (self.horizon, self.previous_day) = (horizon, Some(ended));

        Arc::make_mut(&mut self.executions).retain(|_, seen| seen.kept_from >= horizon);
        Arc::make_mut(&mut self.keys).retain(|_, used| used.at >= keep_from);
        self.closes.failed.retain(|_, (at, _)| *at >= horizon);
        self.orders.forget_before(horizon);
        self.pace.forget_before(horizon);
    }

    fn rewind(&mut self, now: Timestamp, day: TradingDay) {
        if let Some(earlier) = self.previous_day.take_if(|earlier| earlier.span.date == day.date) {
            self.day.resume(earlier);
        }
        (self.day.span, self.day.flatten_called) = (day, false);
        self.horizon = self.horizon.min(now);
        self.reconciled_day = self.reconciled_day.map(|start| start.min(day.start));
        self.last_adoption = self.last_adoption.map(|at| at.min(now));
        self.pace.rewind(now);
    }
}
