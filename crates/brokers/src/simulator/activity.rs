//! The changes to an account that are not trades, as the operator asks for them.

use pitguard_model::value::{Money, Ratio};
use serde::{Deserialize, Serialize};

/// A split, a rename or a movement of cash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Splits a stock in every account that holds it.
    Split {
        /// Its ticker, in any spelling.
        stock: String,
        /// How many new shares for how many old.
        ratio: Ratio,
        /// What becomes of its working orders.
        orders: RestingOrders,
    },
    /// Moves a stock's price, positions and working orders to a new ticker.
    Rename {
        /// Its ticker, in any spelling.
        stock: String,
        /// Its new ticker.
        to: String,
    },
    /// Pays money into an account, or out of it.
    Cash {
        /// The account, by the agents' name.
        account: String,
        /// Negative for a withdrawal.
        amount: Money,
    },
}

/// Whether the bridge tells the daemon of an [`Activity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// It sends an `activity` frame, and lists the activity in snapshots.
    Reported,
    /// Positions, orders and cash just change.
    Silent,
}

/// What a broker does with the working orders in a stock that splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestingOrders {
    /// Restates their sizes and prices.
    Adjust,
    /// Cancels them.
    Cancel,
    /// Leaves them as they were, so that the new price may fill them.
    Keep,
}
