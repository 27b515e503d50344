//! Market exits and cancels: getting out in part.

use pitguard_model::link::{Cancel, DaemonFrame};
use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Millis, OrderId, Qty, Side, Size, Terms};
use pitguard_risk::guardrail::{link_refusal, repeat_within};

use super::turn::{Standing, Turn};
use crate::outcome::{Receipt, Status, Subject};
use crate::record::{Decision, Placement, Queue};
use crate::state::{DuplicateKey, Order};

/// The buys of one instrument that earlier elements of a batch have placed, which a sell may count on.
#[derive(Clone, Default)]
pub(super) struct Bought {
    pub(super) orders: Vec<OrderId>,
    pub(super) qty: Qty,
}

impl Standing<'_> {
    /// Whether a command about `instrument` can go out, and no close is in its way.
    pub(super) fn way_is_clear(&self, instrument: Instrument) -> Result<(), Refusal> {
        link_refusal(self.live.link_state()).map_or(Ok(()), Err)?;
        if self.book.closes.cover(instrument) {
            let detail = format!("{instrument} is already being closed; wait for that");
            return Err(ReasonCode::CloseInProgress.because(detail));
        }
        Ok(())
    }

    /// The side that reduces the position in `instrument`.
    pub(super) fn exit_side(&self, instrument: Instrument) -> Result<Side, Refusal> {
        Side::of(self.book.ledger.position(instrument))
            .map(Side::opposite)
            .ok_or_else(|| no_position(instrument))
    }

    /// What a market exit leaves of `available`, if manual exits would still fit in that.
    pub(super) fn left_by(&self, terms: &Terms, available: Qty) -> Result<Qty, Refusal> {
        let (Terms { instrument, qty, .. }, left) = (terms, available - terms.qty);
        let manual = self.exposure(*instrument).unfilled(terms.side).manual;
        let why = if left < Qty::ZERO {
            format!(
                "{qty} is more than the {available} of {instrument} left to reduce; ask for less"
            )
        } else if manual > left {
            format!(
                "orders placed at the broker would close {manual} of {instrument}, and only {left} would remain"
            )
        } else {
            return Ok(left);
        };
        Err(ReasonCode::NotReducing.because(format!("{why}, or use close_position")))
    }

    /// Checks a market exit's size, and says what it must wait for, if anything.
    pub(super) fn queue_for(
        &self,
        terms: &Terms,
        bought: Bought,
    ) -> Result<Option<Queue>, Refusal> {
        let exposure = self.exposure(terms.instrument);
        let Bought { orders: buys, qty: coming } = bought;
        if exposure.held_against(terms.side).is_zero() && coming.is_zero() {
            return Err(self.nothing_held(terms.instrument, terms.side));
        }
        let left = self.left_by(terms, exposure.reducible_with(terms.side, coming))?;
        let must_trim =
            exposure.unfilled(terms.side).our_exits > left || self.cannot_fit_exits(terms);
        Ok(if buys.is_empty() {
            must_trim.then_some(Queue::Trim)
        } else {
            Some(Queue::After(buys))
        })
    }

    /// Whether it is unknown how far our exits must be trimmed for a market exit: some are yet to
    /// be reported, or the broker's position differed from the book and has traded since.
    pub(super) fn cannot_fit_exits(&self, &Terms { instrument, side, .. }: &Terms) -> bool {
        let is_unsure = self.live.has_differed && self.live.current_report().is_none();
        self.awaits_legs(instrument)
            || (is_unsure && self.exposure(instrument).unfilled(side).our_exits.is_positive())
    }

    /// Why an exit on `side` finds nothing to close.
    pub(super) fn nothing_held(&self, instrument: Instrument, side: Side) -> Refusal {
        let booked = self.book.ledger.position(instrument);
        if Side::of(booked) != Some(side.opposite())
            || self.exposure(instrument).held_against(side).is_positive()
        {
            return no_position(instrument);
        }
        let detail = format!(
            "the broker does not show the {booked} {instrument} that its fills add up to; retry \
             shortly, or use close_position"
        );
        ReasonCode::NoPosition.because(detail).retry_after(Millis::seconds(2))
    }
}

pub(super) fn no_position(what: impl std::fmt::Display) -> Refusal {
    ReasonCode::NoPosition.because(format!(
        "no position in {what} is held to reduce; see get_positions, or use close_position to be sure of being flat"
    ))
}

impl Turn<'_> {
    /// Refuses getting out. It has failed if the link is why, and is blocked otherwise.
    pub(super) fn refuse_exit(&mut self, decision: Box<Decision>, refusal: Refusal) -> Receipt {
        self.refuse(decision, status_of(&refusal), refusal)
    }

    /// Sends a reduction. With a `new_key`, it is no duplicate of an earlier one.
    pub(super) fn reduce(
        &mut self,
        mut decision: Box<Decision>,
        (order, size): (Proposal, Size),
        new_key: bool,
        bought: Bought,
    ) -> Receipt {
        (decision.order, decision.asked) = (Some(order), Some(size));
        let Terms { instrument, side, .. } = order.terms;
        let standing = self.standing();
        let judged = standing.way_is_clear(instrument).and_then(|()| {
            let twin =
                standing.twin(&DuplicateKey { instrument, side, size, reduction: true }, None);
            repeat_within(
                twin.as_ref().filter(|_| !new_key),
                self.account.guardrails.duplicate_window,
            )?;
            standing.queue_for(&order.terms, bought)
        });
        match judged {
            Ok(queued) => {
                self.enter(decision, Placement { queued, ..Placement::of(Role::Reduction) })
            }
            Err(refusal) => self.refuse_exit(decision, refusal),
        }
    }

    pub(super) fn cancel(&mut self, mut decision: Box<Decision>, order_id: &OrderId) -> Receipt {
        let order = match self.cancellable(order_id) {
            Ok(order) => order.clone(),
            Err(refusal) => return self.refuse_exit(decision, refusal),
        };
        decision.subject = Some(Subject::Cancel(order.id.clone()));
        let request_id = decision.order_id.clone();
        let receipt =
            self.accept(decision, if order.is_at_broker() { Status::Sent } else { Status::Done });
        if order.is_at_broker() {
            self.command(request_id, DaemonFrame::Cancel, Cancel { order_id: order.id });
        } else if order.is_unsent() {
            self.set_status(order.id, Status::Cancelled, None);
        }
        receipt
    }

    fn cancellable(&self, id: &OrderId) -> Result<&Order, Refusal> {
        let Some(order) = self.book.orders.get(id).filter(|order| order.role != Role::Manual)
        else {
            let detail = format!("pitguard placed no order {id} on this account; see get_orders");
            return Err(ReasonCode::UnknownOrder.because(detail));
        };
        let Terms { instrument, side, .. } = order.terms;
        if order.queued.is_some()
            && order.role.is_our_exit()
            && self.book.promises.contains_key(&instrument)
        {
            return Err(ReasonCode::ProtectiveOrder.because(
                "the position's stops are making way for this order, which is about to be sent",
            ));
        }
        if !order.is_at_broker() {
            return Ok(order);
        }
        // Cancelling one order of a group cancels them all.
        let in_group =
            |other: &&Order| other.id == *id || (other.oco.is_some() && other.oco == order.oco);
        let protects = self
            .book
            .orders
            .open_in(instrument)
            .filter(in_group)
            .any(|other| other.role.protects());
        if protects && self.standing().exposure(instrument).leans(side.opposite()) {
            return Err(ReasonCode::ProtectiveOrder.because(
                "this order protects an open position; move it with set_exits, or use close_position",
            ));
        }
        if order.role == Role::Closing {
            return Err(
                ReasonCode::CloseInProgress.because("a close's own order is never cancelled")
            );
        }
        link_refusal(self.live.link_state()).map_or(Ok(order), Err)
    }
}

pub(super) fn status_of(refusal: &Refusal) -> Status {
    if refusal.reason_code == ReasonCode::LinkDown { Status::Failed } else { Status::Blocked }
}
