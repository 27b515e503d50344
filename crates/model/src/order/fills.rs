//! How much of an order has filled, by each of the broker's ways of saying so.

use crate::value::{Money, PointValue, Price, Qty};

/// An order's reports and its executions come apart, in either order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fills {
    /// The most that a report of the order has called filled.
    pub reported: Qty,
    /// Its executions.
    pub booked: Booked,
    /// Filled quantity that a snapshot accounted for, executions or not.
    pub settled: Qty,
    /// Filled quantity that the broker took back.
    pub taken_back: Qty,
}

impl Fills {
    /// All that is known to have filled.
    pub fn qty(&self) -> Qty {
        self.reported.max(self.booked.qty)
    }

    /// What the ledger's position already holds of it.
    pub fn in_position(&self) -> Qty {
        self.booked.qty.max(self.settled)
    }

    /// What has filled and is not yet in the ledger's position.
    pub fn unbooked(&self) -> Qty {
        (self.reported - self.in_position()).at_least_zero()
    }

    /// Notes that `qty` of them no longer stands, or stands again if that is negative.
    pub fn take_back(&mut self, qty: Qty) {
        self.taken_back = (self.taken_back + qty).at_least_zero();
    }
}

/// The executions that have been booked to one order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Booked {
    /// Their total size.
    pub qty: Qty,
    /// The sum of each one's size times its price.
    pub points: Money,
    /// What they realised, before commission.
    pub gain: Money,
}

impl Booked {
    /// Adds an execution, or takes one back if `qty` is negative.
    pub fn add(&mut self, qty: Qty, price: Price, gain: Money) {
        self.qty += qty;
        self.points += qty.value(price, PointValue::ONE);
        self.gain += gain;
    }

    /// Their average price, if there are any.
    pub fn avg_price(self) -> Option<Price> {
        self.points.price_of(self.qty, PointValue::ONE)
    }
}
