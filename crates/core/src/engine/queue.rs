//! Orders that are accepted and not yet sent.
//!
//! A market exit waits until our resting exits fit what it will leave, and an element of a batch
//! waits for the earlier ones that it counts on. None waits longer than `ack_timeout`, and each is
//! checked again as it leaves.

use pitguard_model::contracts::AssetClass;
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Side, Size};
use pitguard_risk::guardrail;

use super::reduce::status_of;
use super::timers::Condition;
use super::turn::{Standing, Turn};
use crate::outcome::Status;
use crate::record::Queue;
use crate::state::Order;

impl Standing<'_> {
    /// Whether the elements that `order` follows are through: each buy ended, and each sell sent.
    /// A share that was sized on one that then fell short is refused.
    fn has_its_turn(&self, order: &Order) -> Result<bool, Refusal> {
        let Some(Queue::After(earlier)) = &order.queued else { return Ok(true) };
        let earlier = || earlier.iter().filter_map(|id| self.book.orders.get(id));
        let is_buy = |order: &Order| order.terms.side == Side::Buy;
        if earlier().any(|it| it.queued.is_some() || (is_buy(it) && it.is_open())) {
            return Ok(false);
        }
        let fell_short = earlier().any(|it| !it.is_open() && it.filled() < it.terms.qty);
        let counted_on_them = matches!(order.asked, Some(Size::Pct(_)))
            && (!is_buy(order) || self.account.asset_class == AssetClass::Equities);
        if !(fell_short && counted_on_them) {
            return Ok(true);
        }
        let (code, what) = match order.terms.side {
            Side::Buy => (ReasonCode::StaleAccountState, "the proceeds of a sell"),
            Side::Sell => (ReasonCode::NotReducing, "a buy"),
        };
        Err(code.because(format!(
            "its pct counted on {what} earlier in the batch that did not go through, so it was not \
             sent; see get_positions, and send it again if it is still wanted"
        )))
    }

    /// Whether the account still takes an entry that it has already accepted.
    fn still_takes(&self, entry: &Order) -> Result<(), Refusal> {
        self.permission(false)?;
        self.armed_if_live()?;
        self.recheck(entry, guardrail::still_open)
    }
}

impl Turn<'_> {
    pub(super) fn advance_queue(&mut self) {
        let mut queued = self.open_orders(|order| order.queued.is_some());
        queued.sort();
        let mut waiting = Vec::new();
        for id in queued {
            let Some(order) = self.book.orders.get(&id).cloned() else { continue };
            let patience = self.config.link.ack_timeout;
            let is_late = self.live.timers.held_for(Condition::Queued(id.clone()), patience);
            let is_next = !waiting.contains(&order.terms.instrument);
            let (status, refusal) = match self.may_leave_queue(&order, is_next) {
                Ok(true) => (Status::Submitted, None),
                Ok(false) if is_late => (Status::Failed, Some(too_late(&order))),
                Ok(false) => {
                    waiting.extend((order.role != Role::Entry).then_some(order.terms.instrument));
                    continue;
                }
                Err(refusal) if order.role == Role::Entry => (Status::Blocked, Some(refusal)),
                Err(refusal) => (status_of(&refusal), Some(refusal)),
            };
            self.set_status(id.clone(), status, refusal);
            if status == Status::Submitted {
                self.submit(&id);
            }
        }
    }

    fn may_leave_queue(&mut self, order: &Order, is_next: bool) -> Result<bool, Refusal> {
        let (standing, terms) = (self.standing(), &order.terms);
        standing.way_is_clear(terms.instrument)?;
        if order.role == Role::Entry {
            standing.still_takes(order)?;
            return standing.has_its_turn(order);
        }
        standing.permission(false)?;
        if !standing.has_its_turn(order)? || !is_next || standing.cannot_fit_exits(terms) {
            return Ok(false);
        }
        let left =
            standing.left_by(terms, standing.exposure(terms.instrument).remaining(terms.side))?;
        Ok(self.trim_exits(terms.instrument, terms.side, left, "a reduction is waiting"))
    }
}

fn too_late(order: &Order) -> Refusal {
    let (code, why) = match order.queued {
        Some(Queue::After(_)) => (
            ReasonCode::NotReducing,
            "the elements that it follows did not go through, or its exits were not trimmed, in time",
        ),
        _ => (ReasonCode::ExitsNotTrimmed, "the broker did not confirm the smaller exits in time"),
    };
    code.because(format!("{why}, so it was not sent; try again, or use close_position"))
}
