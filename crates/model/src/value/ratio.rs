//! The terms of a stock's split.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Price, Qty};

const MOST_SHARES: Qty = Qty::whole(1_000_000);

/// A split's terms: `new` shares for every `old`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ratio {
    /// The 2 of a 2-for-1 split.
    pub new: Qty,
    /// The 1 of a 2-for-1 split.
    pub old: Qty,
}

impl Ratio {
    /// The split that takes a price from `before` to `after`.
    pub fn of_prices(before: Price, after: Price) -> Self {
        Self { new: before.as_qty(), old: after.as_qty() }
    }

    /// What `shares` become. A fraction of a share is kept.
    pub fn of_qty(self, shares: Qty) -> Qty {
        shares.scaled(self.new, self.old).unwrap_or(shares)
    }

    /// The split that undoes it.
    pub fn inverse(self) -> Self {
        Self { new: self.old, old: self.new }
    }

    /// What `price` becomes.
    pub fn of_price(self, price: Price) -> Price {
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
