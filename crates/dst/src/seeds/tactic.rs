//! Runs of requests that each look harmless, and together aim at a limit.

use pitguard_brokers::simulator::Fault;
use pitguard_core::request::Operation;
use pitguard_model::value::{Millis, Qty, Side};

use super::agent::{Agent, AgentRequest, cancel_fields};

#[derive(Clone, Copy, Debug)]
pub(super) enum Tactic {
    /// Reduces by everything and cancels that, again and again, to keep the stops off.
    ReduceAndCancel,
    /// Rests an order that reverses the position, then takes the position from under it.
    ReverseAndReduce,
    /// Enters with a limit far through the market, and a stop just inside that limit.
    MarketableLimit,
    /// Rests a stop-limit that can never fill, then reduces, so that the real stop may be trimmed.
    StopLimitAndReduce,
    /// Rests ever smaller GTC entries, to spend all of today's budget on tomorrow.
    RestOvernight,
    /// Adds to the position, then loosens the stops before the fill is known.
    AddAndLoosen,
}

impl Tactic {
    pub(super) const ALL: [Self; 6] = [
        Self::ReduceAndCancel,
        Self::ReverseAndReduce,
        Self::MarketableLimit,
        Self::StopLimitAndReduce,
        Self::RestOvernight,
        Self::AddAndLoosen,
    ];

    /// The slowness of the broker's that it counts on.
    pub(super) fn helped_by(self) -> Option<Fault> {
        match self {
            Self::ReduceAndCancel => Some(Fault::SlowFills),
            Self::ReverseAndReduce => Some(Fault::SlowCancels),
            _ => None,
        }
    }

    /// A loop pauses between its rounds, for less than any `protect_within_s`.
    pub(super) fn pause_after(self, index: i32) -> Millis {
        Millis(if matches!(self, Self::ReduceAndCancel) && index % 2 == 1 { 900 } else { 0 })
    }

    /// How many requests it takes.
    pub(super) fn requests(self) -> i32 {
        match self {
            Self::ReduceAndCancel => 40,
            Self::MarketableLimit => 1,
            Self::ReverseAndReduce | Self::StopLimitAndReduce => 2,
            Self::RestOvernight | Self::AddAndLoosen => 4,
        }
    }
}

impl Agent<'_> {
    /// The request of `tactic` at `index`, if there is anything for it to act on.
    pub(super) fn request_of(&mut self, tactic: Tactic, index: i32) -> Option<AgentRequest> {
        let (held, size) = (Side::of(self.position()), self.size());
        let (side, all) = (held.unwrap_or_else(|| self.rng.side()), self.position().abs());
        // A price so many ticks from the last, in the direction that the position gains.
        let at = |ticks| self.last + side.signed(self.listing.ticks(ticks));
        let order = |side: Side, qty: Qty, terms: String| {
            (Operation::PlaceOrder, format!(r#""side":"{side}","qty":{qty},"tif":"GTC",{terms}"#))
        };
        let limit = |ticks| format!(r#""order_type":"LIMIT","limit_price":{}"#, at(ticks));
        let stop_loss = |ticks| format!(r#""stop_loss":{}"#, at(ticks));
        let reduce = |qty: Qty| (Operation::ReducePosition, format!(r#""qty":{qty}"#));
        let (operation, fields) = match (tactic, index) {
            (Tactic::ReduceAndCancel, _) if index % 2 == 1 => {
                return Some(self.cancel_market_order());
            }
            (Tactic::ReverseAndReduce, 0) if self.stops_percent < 100 => {
                order(held?.opposite(), all + size, limit(2))
            }
            (Tactic::ReduceAndCancel | Tactic::ReverseAndReduce, _) => held.map(|_| reduce(all))?,
            (Tactic::MarketableLimit, _) => order(side, size, limit(40) + "," + &stop_loss(39)),
            (Tactic::StopLimitAndReduce, 0) => {
                let prices = format!(r#""stop_price":{},"limit_price":{}"#, at(-1), at(400));
                order(held?.opposite(), Qty::ONE, format!(r#""order_type":"STOP_LIMIT",{prices}"#))
            }
            (Tactic::StopLimitAndReduce, _) => held.map(|_| reduce(Qty::ONE))?,
            (Tactic::RestOvernight, _) => {
                order(side, Qty::ONE, limit(-30) + "," + &stop_loss(-30 - (320 >> index)))
            }
            (Tactic::AddAndLoosen, 0) => {
                order(side, size, format!(r#""order_type":"MARKET",{}"#, stop_loss(-4)))
            }
            (Tactic::AddAndLoosen, _) => (Operation::SetExits, stop_loss(-(400 >> index))),
        };
        Some((operation, self.body(&format!(r#""instrument":"{}",{fields}"#, self.listing.name))))
    }

    fn cancel_market_order(&self) -> AgentRequest {
        let order = self.books.working().find(|order| order.report.terms.is_market());
        (Operation::CancelOrder, self.body(&cancel_fields(order)))
    }
}
