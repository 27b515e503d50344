//! The changes to an account that are not trades, as the operator asks for them.

use std::fmt;
use std::str::FromStr;

use pitguard_model::value::{Money, Price, Qty};
use serde::{Deserialize, Serialize};

const MOST_SHARES: Qty = Qty::whole(1_000_000);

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

/// A split's terms: `new` shares for every `old`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ratio {
    pub(crate) new: Qty,
    pub(crate) old: Qty,
}

impl Ratio {
    /// What `shares` become. A fraction of a share is kept.
    pub(crate) fn of_qty(self, shares: Qty) -> Qty {
        shares.scaled(self.new, self.old).unwrap_or(shares)
    }

    /// What `price` becomes.
    pub(crate) fn of_price(self, price: Price) -> Price {
        price.scaled(self.old, self.new).unwrap_or(price)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-for-{}", self.new, self.old)
    }
}

/// Text that is not a split's ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "write new shares for old as two different numbers from 1 to {MOST_SHARES}, such as 2:1, \
     or 1:10 for a reverse split"
)]
pub struct BadRatio;

/// Reads `2:1`, `2/1` or `2-for-1`.
impl FromStr for Ratio {
    type Err = BadRatio;

    fn from_str(text: &str) -> Result<Self, BadRatio> {
        let (new, old) =
            text.split_once([':', '/']).or(text.split_once("-for-")).ok_or(BadRatio)?;
        let shares = |text: &str| {
            text.trim().parse().ok().filter(|shares| (Qty::ONE..=MOST_SHARES).contains(shares))
        };
        match (shares(new), shares(old)) {
            (Some(new), Some(old)) if new != old => Ok(Self { new, old }),
            _ => Err(BadRatio),
        }
    }
}
