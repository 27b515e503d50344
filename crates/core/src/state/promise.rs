//! The stops that a position has been promised, whether or not they are working.

use jiff::Timestamp;
use pitguard_model::value::{Price, Qty, Side};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Promise {
    /// The side that opened the position.
    pub(crate) side: Side,
    /// So many at each stop, the loosest first.
    pub(crate) stops: Vec<(Qty, Price)>,
    /// Whether the broker has refused a replacement stop.
    pub(crate) refused: bool,
    /// The last two times since the position traded that a missing stop was placed again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced_at: Vec<Timestamp>,
}

impl Promise {
    pub(super) fn new(side: Side) -> Self {
        Self { side, stops: Vec::new(), refused: false, replaced_at: Vec::new() }
    }

    pub(super) fn note_replacement(&mut self, at: Timestamp) {
        self.replaced_at.retain(|earlier| *earlier != at);
        self.replaced_at.drain(..self.replaced_at.len().saturating_sub(1));
        self.replaced_at.push(at);
    }

    pub(crate) fn was_replaced_twice_since(&self, since: Timestamp) -> bool {
        matches!(self.replaced_at[..], [first, _] if first >= since)
    }

    pub(crate) fn qty(&self) -> Qty {
        self.stops.iter().map(|(qty, _)| *qty).sum()
    }

    pub(super) fn add(&mut self, qty: Qty, stop: Price) {
        let side = self.side;
        let place = self.stops.partition_point(|(_, at)| side.signed(*at) < side.signed(stop));
        match self.stops.get_mut(place) {
            Some((promised, at)) if *at == stop => *promised += qty,
            _ => self.stops.insert(place, (qty, stop)),
        }
    }

    /// Shrinks to fit `position` after a trade at `price`. Stops that the price has reached are
    /// taken to be the ones that filled; otherwise the tightest are kept.
    pub(super) fn fit(&mut self, position: Qty, price: Option<Price>) {
        self.replaced_at.clear();
        let side = self.side;
        let mut excess = (self.qty() - side.signed(position)).at_least_zero();
        let reached = |stop: Price| price.is_some_and(|at| side.signed(at) <= side.signed(stop));
        let first_reached = self.stops.partition_point(|(_, stop)| !reached(*stop));
        let (clear, hit) = self.stops.split_at_mut(first_reached);
        for (qty, _) in hit.iter_mut().rev().chain(clear) {
            let cut = excess.min(*qty);
            *qty -= cut;
            excess -= cut;
        }
        self.stops.retain(|(qty, _)| qty.is_positive());
    }
}
