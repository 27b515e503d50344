//! An account's positions as a checkpoint stores them. Their totals are added up again on reading.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pitguard_model::value::{Instrument, Money, Name, PointValue, Price, Qty, Ratio};
use serde::{Deserialize, Serialize};

use super::format1::Merge;
use super::{each, same_fields};
use crate::account::positions as own;

#[derive(Serialize, Deserialize)]
pub(super) struct Positions {
    #[serde(deserialize_with = "super::format1::by_instrument")]
    holdings: BTreeMap<Instrument, Holding>,
}

impl Merge for Holding {
    fn merge(&mut self, mut other: Self) {
        self.opening.qty += other.opening.qty;
        self.opening.cost += other.opening.cost;
        self.postings.append(&mut other.postings);
        for (own, theirs) in
            [(&mut self.opening_mark, other.opening_mark), (&mut self.mark, other.mark)]
        {
            *own = [own.take(), theirs].into_iter().flatten().max_by_key(|mark| mark.at);
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Holding {
    point_value: PointValue,
    opening: Lot,
    opening_mark: Option<Mark>,
    postings: Vec<Posting>,
    mark: Option<Mark>,
}

#[derive(Serialize, Deserialize)]
struct Lot {
    qty: Qty,
    cost: Money,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    price: Price,
    at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Posting {
    qty: Qty,
    price: Price,
    source: Source,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Fill { id: Name, commission: Money },
    Adopted { at: Timestamp, first_mark: Option<Price> },
    Split { new: Qty, old: Qty },
}

same_fields! {
    Lot = own::Lot { qty, cost }
    Mark = own::Mark { price, at }
}

impl From<&own::Positions> for Positions {
    fn from(positions: &own::Positions) -> Self {
        let holding = |(instrument, holding): (Instrument, &own::Holding)| {
            let stored = Holding {
                point_value: holding.point_value,
                opening: (&holding.opening).into(),
                opening_mark: holding.opening_mark.as_ref().map(Into::into),
                postings: each(&holding.postings),
                mark: holding.mark.as_ref().map(Into::into),
            };
            (instrument, stored)
        };
        Self { holdings: positions.holdings().map(holding).collect() }
    }
}

impl From<Positions> for own::Positions {
    fn from(stored: Positions) -> Self {
        let holding = |(instrument, stored): (Instrument, Holding)| {
            let holding = own::Holding::new(
                stored.point_value,
                stored.opening.into(),
                stored.opening_mark.map(Into::into),
                each(stored.postings),
                stored.mark.map(Into::into),
            );
            (instrument, holding)
        };
        Self { holdings: stored.holdings.into_iter().map(holding).collect() }
    }
}

impl From<&own::Posting> for Posting {
    fn from(posting: &own::Posting) -> Self {
        let source = match posting.source.clone() {
            own::Source::Fill { id, commission } => Source::Fill { id, commission },
            own::Source::Adopted { at, first_mark } => Source::Adopted { at, first_mark },
            own::Source::Split(Ratio { new, old }) => Source::Split { new, old },
        };
        Self { qty: posting.qty, price: posting.price, source }
    }
}

impl From<Posting> for own::Posting {
    fn from(stored: Posting) -> Self {
        let source = match stored.source {
            Source::Fill { id, commission } => own::Source::Fill { id, commission },
            Source::Adopted { at, first_mark } => own::Source::Adopted { at, first_mark },
            Source::Split { new, old } => own::Source::Split(Ratio { new, old }),
        };
        Self { qty: stored.qty, price: stored.price, source }
    }
}
