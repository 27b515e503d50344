//! An order, from the request for it to its end.

mod fills;
mod placed;
mod role;
mod state;

use serde::{Deserialize, Serialize};

pub use fills::{Booked, Fills};
pub use placed::{HeldChange, Leg, Order, Unconfirmed};
pub use role::{Actor, Role};
pub use state::{ApprovalRequest, OrderEvent, OrderState, Outstanding, Wait};

use crate::value::{Bracket, OrderId, Price, Qty, Spec, Terms, Tif};

/// An order that is well formed, and not yet judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// Its size and prices.
    #[serde(flatten)]
    pub terms: Terms,
    /// How long it stays.
    pub tif: Tif,
    /// Its exits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bracket: Option<Bracket>,
    /// Its instrument's tick size and point value.
    #[serde(flatten)]
    pub spec: Spec,
}

/// The stop and the target that a part of a position should have, whether or not they are working.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedExit {
    /// How much of the position it covers.
    pub qty: Qty,
    /// Its required stop.
    pub stop: Option<Price>,
    /// Its target.
    pub target: Option<Price>,
    /// The bracket entry, or the agent's own stop order, that asked for it.
    pub order_id: Option<OrderId>,
}
