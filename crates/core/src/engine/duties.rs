//! Supervision: the conditions that the daemon keeps true, however they came to be false.

use pitguard_model::link::{Cancel, DaemonFrame, Modify};
use pitguard_model::order::Role;
use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::{Name, OrderId, Qty};
use pitguard_risk::guardrail;

use super::reconcile::SETTLING;
use super::timers::Condition;
use super::turn::Turn;
use crate::outcome::Status;
use crate::record::Record;
use crate::state::Order;

impl Turn<'_> {
    /// Runs after every input to the account, and at least each second. Running it again changes
    /// nothing.
    pub(super) fn supervise(&mut self) {
        self.live.timers.begin_pass(self.now.mono);
        self.watch_for_drift();
        self.test_halts();
        self.keep_schedule();
        self.keep_arming_honest();
        self.time_orders_out();
        if self.standing().may_command() {
            self.cancel_unwanted_orders();
            self.advance_closes();
            self.pay_owed_flatten();
            self.match_exits_to_positions();
            self.cancel_outgrown_reversals();
        }
        self.advance_queue();
        // Again, so that the orders that this pass sent are timed from now.
        self.time_orders_out();
        self.ask_for_snapshot();
        self.keep_marks();
        self.live.timers.end_pass();
    }

    fn time_orders_out(&mut self) {
        let ack_timeout = self.config.link.ack_timeout;
        let (mut expired, mut silent, mut in_doubt) = (Vec::new(), Vec::new(), false);
        let timers = &mut self.live.timers;
        for order in self.book.orders.open() {
            let id = || order.id.clone();
            match order.status {
                Status::Held
                    if timers.held_for(
                        Condition::Held(id()),
                        self.account.guardrails.confirm_timeout,
                    ) =>
                {
                    expired.push(id());
                }
                Status::Submitted
                    if order.queued.is_none()
                        && timers.held_for(Condition::Unacknowledged(id()), ack_timeout) =>
                {
                    silent.push(id());
                }
                Status::TimedOut => {
                    in_doubt |= timers.every(Condition::Unresolved(id()), ack_timeout)
                }
                Status::Working | Status::PartiallyFilled if order.terms.is_market() => {
                    in_doubt |= timers.after_each(Condition::Unfinished(id()), ack_timeout);
                }
                _ => {}
            }
            in_doubt |= order.unbooked().is_positive()
                && timers.held_for(Condition::Unbooked(id()), SETTLING)
                && self.live.snapshots.wanted_after.is_none();
        }
        if in_doubt {
            self.live.want_snapshot();
        }
        expired.into_iter().for_each(|id| self.expire(id, "nobody approved it in time"));
        silent.into_iter().for_each(|id| self.set_status(id, Status::TimedOut, None));
    }

    pub(super) fn expire_held_orders(&mut self) {
        for id in self.open_orders(|order| order.status == Status::Held) {
            self.expire(id, "the daemon restarted before it was approved");
        }
    }

    fn expire(&mut self, id: OrderId, why: &str) {
        let detail = format!("{why}, so nothing was sent; place it again if it is still wanted");
        self.set_status(id, Status::Blocked, Some(ReasonCode::ConfirmExpired.because(detail)));
    }

    pub(super) fn open_orders(&self, wanted: impl Fn(&Order) -> bool) -> Vec<OrderId> {
        self.book
            .orders
            .open()
            .filter(|order| wanted(order))
            .map(|order| order.id.clone())
            .collect()
    }

    /// Cancels our entries while none may work, and any order that was thought ended.
    fn cancel_unwanted_orders(&mut self) {
        let ban = if self.control.kill.is_some() {
            Some("the kill switch is engaged")
        } else if !self.book.day.halts.is_empty() {
            Some("the account is halted")
        } else {
            self.account.guardrails.blackout_ends(self.now.wall).map(|_| "a blackout is in force")
        };
        if let Some(why) = ban {
            for id in self.open_orders(|order| order.role == Role::Entry && order.is_at_broker()) {
                self.cut(id, None, why);
            }
        }
        for id in self.open_orders(Order::has_resurfaced) {
            self.cut(id, None, "it was thought ended, and is working");
        }
    }

    /// An entry against a position passes the caps by counting on that position. Exits skip the
    /// caps, so they could otherwise take it away and leave the entry to fill from flat.
    fn cancel_outgrown_reversals(&mut self) {
        let standing = self.standing();
        let outgrown = self.open_orders(|order| {
            order.undercut
                && order.is_at_broker()
                && !self.live.disagrees
                && standing.recheck(order, guardrail::within_caps).is_err()
        });
        for id in outgrown {
            self.cut(
                id,
                None,
                "exits take away the position that it counted on, so it could pass a cap",
            );
        }
    }

    /// Cuts an order down to a total of `qty`, or cancels it. Until the broker confirms that, it
    /// is asked again each `ack_timeout`, which is safe because neither command adds anything.
    pub(super) fn cut(&mut self, order_id: OrderId, qty: Option<Qty>, why: &'static str) {
        if !self
            .live
            .timers
            .every(Condition::Unwanted(order_id.clone(), qty), self.config.link.ack_timeout)
        {
            return;
        }
        let (account, why, request_id) = (self.name(), Name::new_static(why), self.next_id());
        self.record(Record::Supervision { account, order_id: order_id.clone(), qty, why });
        if qty.is_some() {
            self.command(
                request_id,
                DaemonFrame::Modify,
                Modify { order_id, qty, limit_price: None, stop_price: None },
            );
        } else {
            self.command(request_id, DaemonFrame::Cancel, Cancel { order_id });
        }
    }
}
