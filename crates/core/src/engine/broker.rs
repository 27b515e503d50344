//! What the broker reports about one account, taken into the book.

use pitguard_model::link::{
    AccountState, Amendment, BrokerStatus, ExecutionReport, OrderReport, PositionReport,
};
use pitguard_model::order::Role;
use pitguard_model::value::{Instrument, Name, OrderId, PointValue, Qty};
use pitguard_risk::facts::LinkState;

use super::clipped;
use super::links::known;
use super::live::{Snapshots, Trust};
use super::turn::Turn;
use crate::exposure::Leanings;
use crate::outcome::Status;
use crate::record::{Execution, Record};
use crate::state::Order;

/// An instrument whose P&L cannot be worked out.
pub(super) struct UnknownSpec(Instrument);

impl UnknownSpec {
    pub(super) fn remedy(&self) -> String {
        let Self(instrument) = self;
        format!(
            "the broker reports {instrument}, whose point value is unknown: add [instruments.{}] to the config",
            instrument.root
        )
    }
}

impl Turn<'_> {
    /// The bridge has connected, or has its broker back.
    pub(super) fn gain_broker(&mut self) {
        let (Some(attachment), Some(link)) = (&mut self.live.link, &self.link) else { return };
        attachment.up_since = Some(self.now.mono);
        let (bridge, simulated) = (link.bridge.clone(), attachment.simulated);
        self.live.trust = Trust::Doubted(Name::new_static("waiting for the broker's snapshot"));
        self.live.want_snapshot();
        self.record(Record::LinkUp { account: self.name(), bridge, simulated });
    }

    /// Forgets all that only a live broker can vouch for.
    fn lose_broker(&mut self, why: &'static str) {
        if self.live.link.as_mut().and_then(|link| link.up_since.take()).is_none() {
            return;
        }
        self.save_marks();
        let (live, why) = (&mut *self.live, Name::new_static(why));
        (live.trust, live.snapshots) = (Trust::Doubted(why.clone()), Snapshots::default());
        (live.report, live.filled, live.disagrees) = (None, None, false);
        (live.cash, live.equity, live.disputed_equity) = (None, None, None);
        live.marks.clear();
        live.changes.clear();
        live.tries.clear();
        let position_open = self.book.positions().next().is_some();
        self.record(Record::LinkDown { account: self.name(), why, position_open });
    }

    pub(super) fn detach(&mut self, why: &'static str) {
        self.lose_broker(why);
        (self.live.link, self.link) = (None, None);
    }

    /// Stops trusting the book until a new snapshot has been applied.
    pub(super) fn doubt(&mut self, why: &str) {
        self.live.want_snapshot();
        let was = std::mem::replace(&mut self.live.trust, Trust::Doubted(why.into()));
        if was == Trust::Reconciled {
            self.record(Record::Unreconciled { account: self.name(), why: why.to_owned() });
        }
    }

    pub(super) fn take_account_state(&mut self, state: &AccountState) {
        if !state.connected {
            return self.lose_broker("the bridge lost its broker");
        }
        if self.live.link_state() == LinkState::BrokerLost {
            self.gain_broker();
        }
        self.take_positions(&state.positions);
        self.live.marks.retain(|instrument, _| !self.book.ledger.position(*instrument).is_zero());
        let mut is_usable = true;
        for position in state.positions.iter().filter(|position| !position.qty.is_zero()) {
            match known(position.mark) {
                Some(mark) => {
                    _ = self.live.marks.insert(position.instrument, (mark, self.now.wall))
                }
                None => is_usable = false,
            }
        }
        // Adopted quantity counts from its first mark, so that one is journaled at once.
        if self.standing().day_pnl().is_none() {
            self.save_marks();
        }
        let differences = self.live.differences(self.book);
        self.live.disagrees = !differences.is_empty();
        let is_filling = |order: &Order| {
            order.unbooked().is_positive() || (order.terms.is_market() && order.is_at_broker())
        };
        self.live.has_differed = self.live.disagrees
            || (self.live.has_differed && self.book.orders.open().any(is_filling));
        if !is_usable {
            return;
        }
        (self.live.usable_at, self.live.cash) = (Some(self.now.mono), state.cash);
        let equity = state.equity.filter(|equity| !equity.is_zero());
        let is_unknown = |instrument: &Instrument| self.standing().spec(*instrument).is_none();
        let cannot_agree = self.live.disagrees && differences.keys().all(is_unknown);
        self.live.disputed_equity = equity.filter(|_| cannot_agree);
        if !self.live.disagrees {
            // A book in doubt may yet be told of losses that this equity already counts.
            let pnl = self.standing().day_pnl().filter(|_| !self.live.is_doubted());
            self.live.equity = equity.map(|equity| (equity, pnl));
            self.confirm_book();
        }
    }

    pub(super) fn take_positions(&mut self, positions: &[PositionReport]) {
        let open = positions.iter().filter(|position| !position.qty.is_zero()).copied().collect();
        self.live.report = Some((open, self.live.next_step()));
        Leanings::take_report(self.book, positions);
    }

    fn confirm_book(&mut self) {
        let is_news = match self.live.trust {
            Trust::Doubted(_) => false,
            Trust::Applied => true,
            Trust::Reconciled => self.book.reconciled_day != Some(self.book.day.span.start),
        };
        if is_news {
            self.live.trust = Trust::Reconciled;
            self.record(Record::Reconciled { account: self.name() });
        }
    }

    /// Takes in an order's state. A report `in_snapshot` is known to be current; any other may
    /// have been overtaken.
    pub(super) fn take_order(&mut self, report: &OrderReport, in_snapshot: bool) {
        let mut order = OrderReport {
            reason: report.reason.as_deref().map(|why| clipped(why).into()),
            ..report.clone()
        };
        let says_live =
            matches!(order.status, BrokerStatus::Working | BrokerStatus::PartiallyFilled);
        if !in_snapshot {
            self.question_terms(&mut order);
        }
        let (is_news, resurfaced) = match self.book.orders.get(&order.order_id) {
            Some(known) => {
                let ended = matches!(known.status, Status::Cancelled | Status::Rejected)
                    && !known.is_live();
                (
                    known.learns_from(&order),
                    says_live && ended && (in_snapshot || known.was_written_off()),
                )
            }
            // One of ours from before the horizon was finished and forgotten, and is being replayed.
            None => {
                let made_at = order.order_id.made_at().filter(|_| order.order_id.is_ours());
                (says_live || made_at.is_none_or(|at| at >= self.book.horizon), false)
            }
        };
        if is_news || resurfaced {
            self.record(Record::OrderUpdate { account: self.name(), order, resurfaced });
        }
    }

    /// A change of terms that was not asked for may be an old report repeated. A snapshot will
    /// tell, and until then the order counts at the larger of its two sizes.
    fn question_terms(&mut self, report: &mut OrderReport) {
        use BrokerStatus::{PartiallyFilled, Unknown, Working};
        let id = &report.order_id;
        let may_work = matches!(report.status, Working | PartiallyFilled | Unknown);
        let Some(known) = self.book.orders.get(id).filter(|it| may_work && it.is_live()) else {
            return;
        };
        let reported = known.terms_after(report);
        if reported == known.terms {
            return;
        }
        if self.live.changes.get(id).is_some_and(|asked| asked.made_to(known.terms) == reported) {
            self.live.changes.remove(id);
        } else {
            report.terms.qty = reported.qty.max(known.terms.qty);
            self.live.want_snapshot();
        }
    }

    /// Says whether the command that failed was this account's order, snapshot or close.
    pub(super) fn take_error(&mut self, request_id: &OrderId, message: &str) -> bool {
        let Some(order) = self.book.orders.get(request_id) else {
            return self.live.snapshots.asks.iter().any(|ask| ask.id == *request_id);
        };
        if order.is_at_broker() && matches!(order.status, Status::Submitted | Status::TimedOut) {
            let report = OrderReport {
                order_id: request_id.clone(),
                terms: order.terms,
                status: BrokerStatus::Rejected,
                filled_qty: Qty::ZERO,
                reason: Some(message.to_owned()),
                oco: None,
                parent_id: None,
            };
            self.take_order(&report, false);
        }
        true
    }

    pub(super) fn take_execution(&mut self, report: &ExecutionReport) {
        match self.book_execution(report, false) {
            Ok(true) if report.operation == Amendment::Add => {
                self.live.marks.remove(&report.instrument);
                if self.closed_more_than_was_booked(report) {
                    self.doubt("the broker closed more than the book held");
                }
            }
            // Only a snapshot can tell what is left of the exits of a fill that was taken back.
            Ok(true) if report.operation == Amendment::Remove => _ = self.live.want_snapshot(),
            Ok(_) => {}
            Err(unknown) => self.doubt(&unknown.remedy()),
        }
    }

    /// A bridge closes only what the broker holds, so a close that opens shows that the book is wrong.
    fn closed_more_than_was_booked(&self, fill: &ExecutionReport) -> bool {
        let order = fill.order_id.as_ref().and_then(|id| self.book.orders.get(id));
        order.is_some_and(|order| order.role == Role::Closing)
            && fill.side.signed(self.book.ledger.position(fill.instrument)).is_positive()
    }

    /// Books a fill, unless it is known. Says whether it set today's mark.
    pub(super) fn book_execution(
        &mut self,
        report: &ExecutionReport,
        in_snapshot: bool,
    ) -> Result<bool, UnknownSpec> {
        let seen = self.book.executions.get(&report.execution_id).map(|seen| &seen.fill);
        let order = report.order_id.as_ref().and_then(|id| self.book.orders.get(id));
        let made_at = order.map_or(report.time, |order| order.not_before_placed(report.time));
        let Some(operation) = news(seen, report, in_snapshot) else { return Ok(false) };
        if seen.is_none() && made_at < self.book.horizon {
            return Ok(false);
        }
        let charged =
            |report: &ExecutionReport| report.commission.filter(|charge| !charge.is_zero());
        let earlier_day = match seen {
            Some(seen) => !self.book.ledger.has_today(seen.instrument, &seen.execution_id),
            None => made_at < self.book.day.span.start,
        };
        let fill = Execution {
            account: self.name(),
            execution_id: report.execution_id.clone(),
            order_id: report.order_id.clone().or(seen.and_then(|seen| seen.order_id.clone())),
            instrument: report.instrument,
            side: report.side,
            qty: report.qty,
            price: report.price,
            commission: charged(report)
                .or(seen.filter(|seen| seen.qty == report.qty).map(|seen| seen.commission))
                .unwrap_or(report.qty.charged(self.account.commission_per_contract))
                .abs(),
            point_value: self.point_value(report.instrument)?,
            time: report.time,
            operation,
            earlier_day,
        };
        self.record(Record::Execution(Box::new(fill)));
        self.live.filled = Some(self.live.next_step());
        self.book.leanings.drop_report(report.instrument);
        self.live.disagrees = self.live.disagrees && !self.live.differences(self.book).is_empty();
        Ok(!earlier_day)
    }

    pub(super) fn point_value(&self, instrument: Instrument) -> Result<PointValue, UnknownSpec> {
        let held = || Some(self.book.ledger.holding(instrument)?.point_value());
        self.standing()
            .spec(instrument)
            .map(|spec| spec.point_value)
            .or_else(held)
            .ok_or(UnknownSpec(instrument))
    }
}

/// What `report` does to the fill that was `seen` under its id, if anything.
fn news(
    seen: Option<&Execution>,
    report: &ExecutionReport,
    in_snapshot: bool,
) -> Option<Amendment> {
    let Some(seen) = seen else {
        return Some(if report.operation == Amendment::Remove {
            Amendment::Remove
        } else {
            Amendment::Add
        });
    };
    let differs = (seen.instrument, seen.side, seen.qty, seen.price)
        != (report.instrument, report.side, report.qty, report.price)
        || report
            .commission
            .is_some_and(|charge| !charge.is_zero() && charge.abs() != seen.commission);
    match report.operation {
        _ if seen.operation == Amendment::Remove => None,
        Amendment::Remove => Some(Amendment::Remove),
        Amendment::Add if !in_snapshot => None,
        Amendment::Add | Amendment::Update => differs.then_some(Amendment::Update),
    }
}
