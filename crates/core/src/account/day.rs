//! What is counted afresh each trading day.

use std::collections::BTreeSet;

use pitguard_model::calendar::TradingDay;
use pitguard_model::value::Money;
use pitguard_risk::facts::Halt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Day {
    pub(crate) span: TradingDay,
    pub(crate) halts: BTreeSet<Halt>,
    pub(crate) orders: u32,
    /// Closing orders that realised a loss.
    pub(crate) losses: u32,
    /// Whether `flatten_at` has called for its flatten.
    pub(crate) flatten_called: bool,
    /// P&L that is no longer in the ledger: a past day's result, or what a rewind brought back.
    pub(crate) carried: Money,
}

impl Day {
    pub(super) fn new(span: TradingDay) -> Self {
        let (halts, carried) = (BTreeSet::new(), Money::ZERO);
        Self { span, halts, orders: 0, losses: 0, flatten_called: false, carried }
    }

    /// Takes back the results of a day that a wrong clock ended too soon.
    pub(super) fn resume(&mut self, earlier: Self) {
        self.halts.extend(earlier.halts);
        self.orders = self.orders.saturating_add(earlier.orders);
        self.losses = self.losses.saturating_add(earlier.losses);
        self.carried += earlier.carried;
    }
}
