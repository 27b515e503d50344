//! One order, and how its state moves.

use jiff::Timestamp;
use pitguard_model::link::{BrokerStatus, OrderReport};
use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{
    Bracket, Money, Name, OrderId, PointValue, Price, Qty, Size, Terms, Tif,
};
use serde::{Deserialize, Serialize};

use super::DuplicateKey;
use crate::outcome::Status;
use crate::record::{Placement, Queue};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: OrderId,
    pub(crate) terms: Terms,
    pub(crate) role: Role,
    pub(crate) status: Status,
    pub(crate) placed_at: Timestamp,
    pub(crate) changed_at: Timestamp,
    /// The most that the broker has called filled.
    pub(crate) reported: Qty,
    pub(crate) booked: Booked,
    /// Filled quantity that a snapshot accounted for, executions or not.
    #[serde(default, skip_serializing_if = "Qty::is_zero")]
    pub(crate) settled: Qty,
    /// Filled quantity that the broker took back.
    #[serde(default, skip_serializing_if = "Qty::is_zero")]
    taken_back: Qty,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tif: Option<Tif>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<Size>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bracket: Option<Bracket>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expected_price: Option<Price>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) oco: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) queued: Option<Queue>,
    /// Whether it is an entry against a position, and an exit of ours has since joined it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) undercut: bool,
    /// The exits that the bridge has placed for this entry, as first reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) legs: Vec<Leg>,
    /// The latest `set_exits` that took it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) moved_by: Option<OrderId>,
    /// Who asked for it and why, kept while the operator has yet to answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) plea: Option<Box<(Name, Option<String>)>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<Box<Refusal>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) doubt: Option<Doubt>,
}

/// The executions that have been booked to an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Booked {
    pub(crate) qty: Qty,
    /// The sum of quantity times price.
    points: Money,
}

impl Booked {
    pub(super) fn add(&mut self, qty: Qty, price: Price) {
        self.qty += qty;
        self.points += qty.value(price, PointValue::ONE);
    }

    pub(crate) fn avg_price(self) -> Option<Price> {
        self.points.price_of(self.qty, PointValue::ONE)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leg {
    pub(crate) id: OrderId,
    pub(crate) is_stop: bool,
    pub(crate) qty: Qty,
}

/// Why an order's final status is not the broker's last word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    /// A snapshot lacked it.
    WrittenOff,
    /// It turned out to be working after all, so it counts as exposure until it is cancelled.
    Resurfaced,
}

impl Order {
    pub(super) fn new(id: OrderId, terms: Terms, role: Role, at: Timestamp) -> Self {
        Self {
            id,
            terms,
            role,
            status: Status::Submitted,
            placed_at: at,
            changed_at: at,
            reported: Qty::ZERO,
            booked: Booked::default(),
            settled: Qty::ZERO,
            taken_back: Qty::ZERO,
            tif: None,
            asked: None,
            bracket: None,
            expected_price: None,
            oco: None,
            queued: None,
            undercut: false,
            legs: Vec::new(),
            moved_by: None,
            plea: None,
            refusal: None,
            doubt: None,
        }
    }

    pub(super) fn place(&mut self, proposal: &Proposal, placement: &Placement) {
        (self.tif, self.bracket) = (Some(proposal.tif), proposal.bracket);
        let Placement { role, oco, expected_price, queued } = placement.clone();
        (self.role, self.oco, self.expected_price, self.queued) =
            (role, oco, expected_price, queued);
    }

    /// Whether it may still fill, now or once it leaves the queue.
    pub(crate) fn is_live(&self) -> bool {
        self.status.is_live() || self.doubt == Some(Doubt::Resurfaced)
    }

    /// Whether it is live and has been sent.
    pub(crate) fn is_at_broker(&self) -> bool {
        self.is_live() && self.queued.is_none()
    }

    /// Whether it is held or queued, and so can be ended without the broker.
    pub(crate) fn is_unsent(&self) -> bool {
        self.status == Status::Held || self.queued.is_some()
    }

    /// Whether it ended with nothing filled, so that sending it again is no repeat. One that the
    /// operator denied still counts.
    pub(crate) fn came_to_nothing(&self) -> bool {
        let was_denied = self.status == Status::Blocked && self.role.is_placed();
        !self.is_open() && self.filled().is_zero() && !was_denied
    }

    /// What would make a request a repeat of it, if an agent asked for it.
    pub(crate) fn likeness(&self) -> Option<DuplicateKey> {
        let Terms { instrument, side, .. } = self.terms;
        Some(DuplicateKey {
            instrument,
            side,
            size: self.asked?,
            reduction: !self.role.is_placed(),
        })
    }

    /// When a fill of it was made. Whatever the broker's clock says, a fill is no older than an
    /// order that the daemon sent.
    pub(crate) fn not_before_placed(&self, time: Timestamp) -> Timestamp {
        if self.tif.is_some() { time.max(self.placed_at) } else { time }
    }

    /// Whether anything about it is still to come.
    pub(crate) fn is_open(&self) -> bool {
        self.is_live() || self.status == Status::Held || self.unbooked().is_positive()
    }

    pub(crate) fn was_written_off(&self) -> bool {
        self.doubt == Some(Doubt::WrittenOff)
    }

    pub(crate) fn has_resurfaced(&self) -> bool {
        self.doubt == Some(Doubt::Resurfaced)
    }

    pub(crate) fn filled(&self) -> Qty {
        self.reported.max(self.booked.qty)
    }

    /// What may still fill.
    pub(crate) fn resting(&self) -> Qty {
        if self.is_live() { (self.terms.qty - self.filled()).at_least_zero() } else { Qty::ZERO }
    }

    /// What has filled and is not yet in the book's position.
    pub(crate) fn unbooked(&self) -> Qty {
        (self.reported - self.booked.qty.max(self.settled)).at_least_zero()
    }

    /// All by which it may yet move the book's position.
    pub(crate) fn unfilled(&self) -> Qty {
        self.resting() + self.unbooked()
    }

    /// The size of the stops, or of the targets, that the bridge has placed for it.
    pub(crate) fn legs_qty(&self, stops: bool) -> Qty {
        self.legs.iter().filter(|leg| leg.is_stop == stops).map(|leg| leg.qty).sum()
    }

    /// Whether the bridge has yet to report an exit for something that it has filled.
    pub(crate) fn lacks_legs(&self) -> bool {
        let lacks = |stops| self.legs_qty(stops) < self.filled();
        self.bracket.is_some_and(|it| lacks(true) || (it.take_profit.is_some() && lacks(false)))
    }

    /// How much of its exits the bridge has reported ahead of the fills that they are for.
    pub(crate) fn legs_ahead(&self) -> Qty {
        let legs = self.legs_qty(true).max(self.legs_qty(false));
        (legs - self.booked.qty.max(self.settled) - self.taken_back).at_least_zero()
    }

    /// Notes that `qty` of its fills no longer stands, or stands again if that is negative.
    pub(super) fn take_back(&mut self, qty: Qty) {
        self.taken_back = (self.taken_back + qty).at_least_zero();
    }

    /// Whether taking in `report` would change it.
    pub(crate) fn learns_from(&self, report: &OrderReport) -> bool {
        let mut after = self.clone();
        after.take_report(report, false);
        after != *self
    }

    /// Takes in a report, which may be a repeat or older than one already seen.
    pub(super) fn take_report(&mut self, report: &OrderReport, resurfaced: bool) {
        let status = match report.status {
            BrokerStatus::Working | BrokerStatus::PartiallyFilled => Status::Working,
            BrokerStatus::Unknown => Status::TimedOut,
            BrokerStatus::Filled => Status::Filled,
            BrokerStatus::Cancelled => Status::Cancelled,
            BrokerStatus::Rejected => Status::Rejected,
        };
        let all = if status == Status::Filled { report.terms.qty } else { Qty::ZERO };
        let filled = if report.filled_qty.is_zero() { all } else { report.filled_qty };
        self.reported = self.reported.max(filled);
        if resurfaced {
            self.resurface();
        }
        if self.is_live() {
            self.take_terms(report);
        }
        let is_last_word = status == Status::Filled || (!status.is_live() && self.doubt.is_some());
        if self.status.is_live() || is_last_word {
            self.status = status;
            self.doubt = None;
            self.refusal =
                (status == Status::Rejected).then(|| rejection(report.reason.as_deref()));
        }
        self.follow_fills();
    }

    /// An order of ours stays finished and is cancelled. One that we may not cancel lives again.
    fn resurface(&mut self) {
        match self.role {
            Role::Manual | Role::Closing => (self.status, self.doubt) = (Status::Working, None),
            _ => self.doubt = Some(Doubt::Resurfaced),
        }
    }

    /// Its terms with whatever `report` gives of them. A zero gives nothing.
    pub(crate) fn terms_after(&self, report: &OrderReport) -> Terms {
        let Terms { qty, limit_price, stop_price, .. } = report.terms;
        let given = |price: Option<Price>| price.filter(|price| !price.is_zero());
        Terms {
            qty: if qty.is_positive() { qty } else { self.terms.qty },
            limit_price: given(limit_price).or(self.terms.limit_price),
            stop_price: given(stop_price).or(self.terms.stop_price),
            ..self.terms
        }
    }

    fn take_terms(&mut self, report: &OrderReport) {
        self.terms = self.terms_after(report);
        self.oco = report.oco.clone().filter(|oco| !oco.is_empty()).or(self.oco.take());
    }

    /// Fills outrank any status: the broker can fill an order after it has cancelled it.
    pub(super) fn follow_fills(&mut self) {
        if self.filled().is_zero() {
            return;
        }
        if self.filled() >= self.terms.qty {
            (self.status, self.doubt, self.refusal) = (Status::Filled, None, None);
        } else if matches!(self.status, Status::Submitted | Status::Working) {
            self.status = Status::PartiallyFilled;
        }
    }

    pub(super) fn write_off(&mut self) {
        (self.status, self.doubt) = (Status::Cancelled, Some(Doubt::WrittenOff));
    }
}

fn rejection(reason: Option<&str>) -> Box<Refusal> {
    let reason = reason.unwrap_or("it gave no reason");
    Box::new(ReasonCode::BrokerRejected.because(format!("the broker refused the order: {reason}")))
}
