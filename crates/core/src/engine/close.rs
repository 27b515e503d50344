//! Closing a position or the whole account, and making sure of it.
//!
//! A close is done only when the broker is seen flat. It is tried again only after a snapshot
//! that agrees with the book and shows no closing order still working, so it cannot close twice.

use std::collections::BTreeSet;

use pitguard_model::link::{ClosePosition, DaemonFrame, FlattenAccount};
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Millis, OrderId, Side};

use super::live::{Step, Trust, Try};
use super::reconcile::SETTLING;
use super::timers::Condition;
use super::turn::{Standing, Turn};
use crate::outcome::{Receipt, Status, Subject};
use crate::record::{DAEMON, Decision, Record};
use crate::state::{Close, Order};

const MOST_TRIES: u32 = 3;
/// How long after a failure the daemon starts a close of its own again.
pub(super) const AGAIN_AFTER: Millis = Millis::seconds(60);

/// One instrument, or with none the whole account.
type Scope = Option<Instrument>;

impl Standing<'_> {
    /// The instruments in `scope` in which the book or the broker has a position or an order.
    fn involved(&self, scope: Scope) -> BTreeSet<Instrument> {
        let reported =
            self.live.current_report().into_iter().flatten().map(|position| position.instrument);
        // The fills of an unknown instrument are never booked, so they are not waited for.
        let is_pending = |it: &Instrument| {
            self.spec(*it).is_some() || self.book.orders.open_in(*it).any(Order::is_live)
        };
        let ordered = self.book.orders.instruments().filter(is_pending).chain(self.awaiting_legs());
        let all =
            self.book.positions().map(|(instrument, _)| instrument).chain(reported).chain(ordered);
        all.filter(|instrument| scope.is_none_or(|own| own == *instrument)).collect()
    }

    /// Whether nothing is held or working in `scope`, by a book that is trusted.
    fn is_flat(&self, scope: Scope) -> bool {
        self.is_ready() && self.involved(scope).is_empty()
    }

    /// The same for a close whose command went out at `sent`, on evidence that came after that.
    ///
    /// An unreconciled book may lack orders and fills. It takes the broker's own word on the
    /// positions, and for the orders a snapshot, or a closing order: a bridge cancels them first.
    fn has_ended_flat(&self, close: &Close, sent: Step) -> bool {
        let live = self.live;
        let has_heard = match live.trust {
            Trust::Reconciled => {
                live.filled.max(live.report.as_ref().map(|(_, step)| *step)) > Some(sent)
            }
            _ => {
                (close.order_seen || live.snapshots.answered > sent)
                    && live.current_report().is_some()
            }
        };
        (self.is_ready() || has_heard) && self.involved(close.instrument).is_empty()
    }

    /// Whether `order` is closing a position, as the bridge says or by the look of it.
    fn is_closing(&self, order: &Order) -> bool {
        let held = Side::of(self.book.ledger.position(order.terms.instrument));
        let opposes = order.terms.is_market() && held == Some(order.terms.side.opposite());
        let is_working = matches!(order.status, Status::Working | Status::PartiallyFilled);
        order.role == Role::Closing || (opposes && is_working)
    }
}

impl Turn<'_> {
    /// Starts a close, or joins the one that covers it.
    pub(super) fn close(&mut self, mut decision: Box<Decision>, scope: Scope) -> Receipt {
        let covers = |close: &&Close| close.instrument.is_none() || close.instrument == scope;
        let joined = self.book.closes.running.iter().find(covers).map(|close| close.id.clone());
        let id = decision.order_id.clone();
        decision.subject = Some(Subject::Close {
            close_id: joined.clone().unwrap_or(id.clone()),
            instrument: scope,
        });
        if joined.is_some() {
            return self.accept(decision, Status::Sent);
        }
        let in_scope = |instrument| scope.is_none_or(|own| own == instrument);
        for unsent in
            self.open_orders(|order| order.is_unsent() && in_scope(order.terms.instrument))
        {
            self.set_status(unsent, Status::Cancelled, None);
        }
        if self.standing().is_flat(scope) {
            return self.accept(decision, Status::Done);
        }
        let receipt = self.accept(decision, Status::Sent);
        self.send_close(&id, scope, id.clone());
        receipt
    }

    /// The daemon's own close.
    pub(super) fn close_because(&mut self, scope: Scope, why: String) {
        let mut decision =
            self.draft(DAEMON, if scope.is_some() { "close_position" } else { "flatten_account" });
        decision.reason = Some(why);
        self.close(decision, scope);
    }

    /// The instruments that closes inside `scope` are already seeing to.
    fn narrower(&self, scope: Scope) -> Vec<Instrument> {
        self.book
            .closes
            .running
            .iter()
            .filter_map(|close| close.instrument)
            .filter(|_| scope.is_none())
            .collect()
    }

    fn send_close(&mut self, id: &OrderId, scope: Scope, request_id: OrderId) {
        let narrower = self.narrower(scope);
        match scope {
            Some(instrument) => {
                self.command(request_id, DaemonFrame::ClosePosition, ClosePosition { instrument })
            }
            None if narrower.is_empty() => {
                self.command(request_id, DaemonFrame::FlattenAccount, FlattenAccount {})
            }
            // A flatten on top of a running close could close that position twice.
            None => {
                for instrument in
                    self.standing().involved(None).into_iter().filter(|it| !narrower.contains(it))
                {
                    self.command(
                        request_id.clone(),
                        DaemonFrame::ClosePosition,
                        ClosePosition { instrument },
                    );
                }
            }
        }
        let sent = self.live.next_step();
        self.live.tries.insert(id.clone(), Try { sent, since: self.now.mono, checking: None });
        if self.live.trust != Trust::Reconciled {
            self.want_snapshot_now();
        }
    }

    pub(super) fn advance_closes(&mut self) {
        for close in self.book.closes.running.clone() {
            self.advance(&close);
        }
    }

    fn advance(&mut self, close: &Close) {
        // After a restart or a lost link, nobody knows how far the try got.
        let attempt = self
            .live
            .tries
            .get(&close.id)
            .copied()
            .unwrap_or_else(|| self.begin_check(close, None));
        let is_shadowed = !self.narrower(close.instrument).is_empty();
        if !is_shadowed && self.standing().has_ended_flat(close, attempt.sent) {
            return self.end_close(close, None);
        }
        let closing = |order: &Order| {
            close.covers(order.terms.instrument) && self.standing().is_closing(order)
        };
        let is_working = is_shadowed || self.book.orders.open().any(closing);
        let ack_timeout = self.config.link.ack_timeout;
        match attempt.checking {
            None => {
                if (close.order_seen && !is_working)
                    || self.live.timers.reached(attempt.since + ack_timeout)
                {
                    self.begin_check(close, Some(attempt));
                }
            }
            Some(step) if self.live.snapshots.clean > step && is_working => {
                self.live.tries.insert(
                    close.id.clone(),
                    Try { since: self.now.mono, checking: None, ..attempt },
                );
            }
            Some(step) if self.live.snapshots.clean > step => self.try_again(close, true),
            // What is flat by every report has not failed. It only lacks its snapshot.
            Some(_)
                if self.live.current_report().is_some()
                    && self.standing().involved(close.instrument).is_empty() => {}
            Some(_) => {
                if self.live.timers.reached(attempt.since + ack_timeout + SETTLING) {
                    self.try_again(close, false);
                }
            }
        }
    }

    fn begin_check(&mut self, close: &Close, attempt: Option<Try>) -> Try {
        let step = self.live.want_snapshot();
        let sent = attempt.map_or(step, |attempt| attempt.sent);
        let attempt = Try { sent, since: self.now.mono, checking: Some(step) };
        self.live.tries.insert(close.id.clone(), attempt);
        attempt
    }

    /// Uses up a try. Unless the book is `reconciled`, nothing is sent: that would be a guess.
    fn try_again(&mut self, close: &Close, reconciled: bool) {
        if close.tries >= MOST_TRIES {
            let what = close
                .instrument
                .map_or("the account".to_owned(), |instrument| instrument.to_string());
            let why = format!("{what} was not seen flat after {MOST_TRIES} tries");
            let detail = format!(
                "{why}; the kill switch is engaged; tell the operator to close it at the broker"
            );
            self.end_close(close, Some(ReasonCode::CloseFailed.because(detail)));
            return self.engage_kill(format!("a close failed on {}: {why}", self.account.name));
        }
        let request_id = reconciled.then(|| self.next_id());
        self.record(Record::CloseRetried {
            account: self.name(),
            order_id: close.id.clone(),
            request_id: request_id.clone(),
        });
        match request_id {
            Some(request_id) => self.send_close(&close.id, close.instrument, request_id),
            None => _ = self.begin_check(close, self.live.tries.get(&close.id).copied()),
        }
    }

    fn end_close(&mut self, close: &Close, refusal: Option<Refusal>) {
        self.live.tries.remove(&close.id);
        let status = if refusal.is_some() { Status::Failed } else { Status::Done };
        self.record(Record::CloseEnded {
            account: self.name(),
            order_id: close.id.clone(),
            status,
            refusal,
        });
    }

    pub(super) fn pay_owed_flatten(&mut self) {
        let closes = &self.book.closes;
        let Some(owed) = &closes.owed else { return };
        if closes.running.iter().any(|close| close.instrument.is_none()) {
            return;
        }
        let why = format!("owed because of {}", owed.why);
        if !owed.has_failed
            || self.standing().is_flat(None)
            || self.live.timers.held_for(Condition::FlattenFailed, AGAIN_AFTER)
        {
            self.close_because(None, why);
        }
    }
}
