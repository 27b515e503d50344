//! Asking for snapshots, and making the book agree with them.
//!
//! A snapshot is applied in three steps: its fills, then its orders, then its positions. Positions
//! can lag fills, so a difference is believed only when a second snapshot shows it again.

use std::collections::BTreeMap;

use pitguard_model::link::{DaemonFrame, Snapshot};
use pitguard_model::order::Role;
use pitguard_model::value::{Instrument, Millis, OrderId, Qty};
use pitguard_risk::facts::LinkState;

use super::broker::UnknownSpec;
use super::links::known;
use super::live::{Ask, Trust};
use super::timers::Condition;
use super::turn::Turn;
use crate::outcome::Status;
use crate::record::{Mismatch, Record};
use crate::state::Order;

/// How long a broker's reports may take to agree with each other.
pub(super) const SETTLING: Millis = Millis::seconds(2);
/// How many unanswered requests are remembered, for a bridge that answers slowly.
const ASKS_KEPT: usize = 4;

impl Turn<'_> {
    pub(super) fn watch_for_drift(&mut self) {
        if !self.live.is_doubted()
            && self.live.disagrees
            && self.live.timers.held_for(Condition::Disagreement, SETTLING)
        {
            self.doubt("the broker's positions differ from the book");
        }
    }

    pub(super) fn ask_for_snapshot(&mut self) {
        let snapshots = &self.live.snapshots;
        if snapshots.wanted_after.is_none() || self.live.link_state() != LinkState::Up {
            return;
        }
        let answer_due = snapshots.asks.last().map(|ask| ask.at + self.config.link.ack_timeout);
        let settled = snapshots.suspects.as_ref().map(|(_, at)| *at + SETTLING);
        if answer_due.max(settled).is_some_and(|moment| !self.live.timers.reached(moment)) {
            return;
        }
        let orders = self.book.orders.open().filter(|order| order.is_at_broker());
        let orders = orders.map(|order| order.id.clone()).collect();
        let (request_id, step) = (self.next_id(), self.live.next_step());
        let asks = &mut self.live.snapshots.asks;
        asks.drain(..asks.len().saturating_sub(ASKS_KEPT - 1));
        asks.push(Ask { id: request_id.clone(), step, at: self.now.mono, orders });
        self.live.timers.reached(self.now.mono + self.config.link.ack_timeout);
        // A clock that runs ahead hides fills, so a difference is looked into further back.
        let since = match self.live.snapshots.suspects {
            Some(_) => self.book.horizon,
            None => self.book.reconciled_day.unwrap_or(self.book.day.span.start),
        };
        let account = self.account.broker_account.clone();
        self.send(DaemonFrame::SnapshotRequest { request_id, account, since });
    }

    /// Asks without the pause that follows a snapshot with an unknown instrument.
    pub(super) fn want_snapshot_now(&mut self) {
        let snapshots = &mut self.live.snapshots;
        snapshots.asks.retain(|ask| ask.step > snapshots.answered);
        self.live.want_snapshot();
    }

    pub(super) fn take_snapshot(&mut self, snapshot: &Snapshot) {
        let asks = &self.live.snapshots.asks;
        let Some(ask) = asks.iter().find(|ask| ask.id == snapshot.request_id).cloned() else {
            return;
        };
        let reported = snapshot.orders.iter().map(|order| &order.order_id);
        let before: BTreeMap<_, _> =
            reported.chain(&ask.orders).map(|id| (id.clone(), self.status_of(id))).collect();

        let booked = self.book_in_time_order(snapshot);
        snapshot.orders.iter().for_each(|order| self.take_order(order, true));
        self.take_positions(&snapshot.positions);
        let agreed = booked.and_then(|()| self.compare_positions(snapshot));
        self.close_the_books(snapshot, &ask, before, matches!(agreed, Ok(true)));

        let snapshots = &mut self.live.snapshots;
        snapshots.answered = snapshots.answered.max(ask.step);
        // With an unknown instrument, asking again at once would only bring the same answer.
        snapshots.asks.retain(|other| other.step > ask.step || agreed.is_err());
        match agreed {
            Err(unknown) => self.doubt(&unknown.remedy()),
            Ok(false) => self.doubt("a snapshot's positions differ from the book"),
            Ok(true) => {
                snapshots.clean = ask.step;
                snapshots.wanted_after.take_if(|wanted| *wanted < ask.step);
                if snapshots.wanted_after.is_none() && self.live.trust != Trust::Reconciled {
                    self.live.trust = Trust::Applied;
                }
                self.live.disagrees = false;
            }
        }
    }

    fn status_of(&self, id: &OrderId) -> Option<Status> {
        self.book.orders.get(id).map(|order| order.status)
    }

    fn book_in_time_order(&mut self, snapshot: &Snapshot) -> Result<(), UnknownSpec> {
        let mut fills: Vec<_> = snapshot.executions.iter().collect();
        fills.sort_by_key(|fill| fill.time);
        let mut result = Ok(());
        for fill in fills {
            let booked = self.book_execution(fill, true);
            let is_overtaken = |(_, at): &(_, _)| fill.time > *at;
            if matches!(booked, Ok(true))
                && self.live.marks.get(&fill.instrument).is_some_and(is_overtaken)
            {
                self.live.marks.remove(&fill.instrument);
            }
            result = result.and(booked.map(drop));
        }
        result
    }

    /// Adopts each difference that an earlier snapshot showed too. Says whether none is left.
    fn compare_positions(&mut self, snapshot: &Snapshot) -> Result<bool, UnknownSpec> {
        let mut differences = self.live.differences(self.book);
        let earlier = self.live.snapshots.suspects.take();
        let mut since = self.now.mono;
        match earlier {
            Some((suspects, at)) if self.now.mono - at >= SETTLING => {
                let confirmed =
                    suspects.into_iter().filter(|(it, both)| differences.get(it) == Some(both));
                for (instrument, quantities) in confirmed.collect::<Vec<_>>() {
                    if self.adopt(snapshot, instrument, quantities)? {
                        differences.remove(&instrument);
                    }
                }
            }
            Some((suspects, at)) if suspects == differences => since = at,
            _ => {}
        }
        let agreed = differences.is_empty();
        self.live.snapshots.suspects = (!agreed).then_some((differences, since));
        Ok(agreed)
    }

    /// Takes over the broker's position, unless there is no price at all to book it at.
    fn adopt(
        &mut self,
        snapshot: &Snapshot,
        instrument: Instrument,
        (book_qty, broker_qty): (Qty, Qty),
    ) -> Result<bool, UnknownSpec> {
        let point_value = self.point_value(instrument)?;
        // A flat holding's last fill is no mark for quantity that has appeared since.
        let mark = match book_qty.is_zero() {
            true => self.live.mark(instrument),
            false => self.standing().mark(instrument),
        };
        let position = snapshot.positions.iter().find(|position| position.instrument == instrument);
        let ours = self.book.ledger.holding(instrument).and_then(|holding| holding.avg_price());
        let Some(avg_price) =
            position.and_then(|position| known(position.avg_price)).or(mark).or(ours)
        else {
            return Ok(false);
        };
        let (account, broker_account) = (self.name(), self.account.broker_account.clone());
        let found = Mismatch {
            account,
            broker_account,
            instrument,
            book_qty,
            broker_qty,
            avg_price,
            mark,
            point_value,
        };
        self.record(Record::PositionMismatch(found));
        Ok(true)
    }

    /// Writes off the orders that the snapshot lacks, settles reported fills if the positions
    /// `agree`, and records every change of status.
    fn close_the_books(
        &mut self,
        snapshot: &Snapshot,
        ask: &Ask,
        before: BTreeMap<OrderId, Option<Status>>,
        agree: bool,
    ) {
        let listed: std::collections::BTreeSet<_> =
            snapshot.orders.iter().map(|order| &order.order_id).collect();
        let is_live = |id: &&OrderId| self.book.orders.get(id).is_some_and(Order::is_live);
        let written_off: Vec<_> =
            ask.orders.iter().filter(|id| !listed.contains(id)).filter(is_live).cloned().collect();
        // Settling a closing order too soon would let the close be tried again on a stale position.
        let has_waited = |order: &Order| {
            let since = self.live.timers.since(&Condition::Unbooked(order.id.clone()));
            order.role != Role::Closing || since.is_some_and(|since| ask.at - since >= SETTLING)
        };
        let awaits_fills = |order: &Order| order.unbooked().max(order.legs_ahead()).is_positive();
        let unbooked = self.book.orders.open().filter(|order| agree && awaits_fills(order));
        let settled: Vec<_> =
            unbooked.filter(|order| has_waited(order)).map(|order| order.id.clone()).collect();

        let changed = before.into_iter().filter_map(|(id, was)| {
            let status = self.status_of(&id).filter(|status| Some(*status) != was)?;
            Some((id, status))
        });
        let changes: BTreeMap<_, _> =
            changed.chain(written_off.iter().map(|id| (id.clone(), Status::Cancelled))).collect();
        if !(changes.is_empty() && settled.is_empty()) {
            let (account, broker_account) = (self.name(), self.account.broker_account.clone());
            self.record(Record::Reconcile {
                account,
                broker_account,
                changes,
                written_off,
                settled,
            });
        }
    }
}
