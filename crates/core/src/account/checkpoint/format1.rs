//! The parts of a format 1 checkpoint that format 2 stores differently, and how they are migrated.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use pitguard_model::order::{Role, Wait};
use pitguard_model::refusal::Refusal;
use pitguard_model::value::{Instrument, Name, OrderId, Price, Qty, Side, Terms};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::orders::{self, Booked, Details, State};
use super::{Exit, WantedExits};
use crate::outcome::Status;

#[derive(Deserialize)]
pub(crate) struct Orders {
    open: BTreeMap<Name, BTreeMap<OrderId, Order>>,
    finished: BTreeMap<OrderId, Order>,
    latest: VecDeque<OrderId>,
    strays: BTreeMap<OrderId, (Booked, Timestamp)>,
}

#[derive(Deserialize)]
struct Order {
    id: OrderId,
    terms: Terms,
    role: Role,
    status: Status,
    queued: Option<Wait>,
    /// Who asked for a held order, and why.
    plea: Option<(Name, Option<String>)>,
    refusal: Option<Box<Refusal>>,
    doubt: Option<Doubt>,
    #[serde(flatten)]
    details: Details,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Doubt {
    WrittenOff,
    Resurfaced,
}

#[derive(Deserialize)]
pub(crate) struct AllRequiredStops(
    #[serde(deserialize_with = "by_instrument")] BTreeMap<Instrument, RequiredStops>,
);

#[derive(Deserialize)]
struct RequiredStops {
    side: Side,
    stops: Vec<(Qty, Price)>,
    refused: bool,
    #[serde(default)]
    replaced_at: Vec<Timestamp>,
}

impl From<Orders> for orders::Orders {
    fn from(old: Orders) -> Self {
        let open = old.open.into_values().flat_map(BTreeMap::into_values);
        let all = open.chain(old.finished.into_values()).map(Into::into).collect();
        Self { all, latest: old.latest, orphan_fills: old.strays }
    }
}

impl From<Order> for orders::Order {
    fn from(mut old: Order) -> Self {
        old.details.revived = old.doubt == Some(Doubt::Resurfaced);
        let state = match (old.status, old.doubt, old.queued, old.plea, old.refusal) {
            (_, Some(Doubt::Resurfaced), ..) => State::Working,
            (_, Some(Doubt::WrittenOff), ..) => State::WrittenOff,
            (_, _, Some(wait), ..) => State::Queued(wait),
            (Status::Held, .., Some((agent, reason)), _) => State::Held { agent, reason },
            (Status::Submitted, ..) => State::PendingNew,
            (Status::TimedOut, ..) => State::Unknown,
            (Status::Working | Status::PartiallyFilled, ..) => State::Working,
            (Status::Filled, ..) => State::Filled,
            (Status::Rejected, .., Some(why)) => State::Rejected(why),
            (Status::Failed, .., Some(why)) => State::Failed(why),
            (.., Some(why)) => State::Blocked(why),
            (.., None) => State::Cancelled,
        };
        Self { id: old.id, terms: old.terms, role: old.role, state, details: old.details }
    }
}

impl From<RequiredStops> for WantedExits {
    fn from(old: RequiredStops) -> Self {
        let exit = |(qty, stop)| Exit { qty, stop: Some(stop), target: None, order_id: None };
        Self {
            side: old.side,
            exits: old.stops.into_iter().map(exit).collect(),
            trail: None,
            split_off: None,
            due_now: false,
            refused: old.refused,
            replaced_at: old.replaced_at,
            way_out_failed_at: None,
            way_out_was_close: false,
        }
    }
}

impl From<AllRequiredStops> for BTreeMap<Instrument, WantedExits> {
    fn from(old: AllRequiredStops) -> Self {
        old.0.into_iter().map(|(instrument, stops)| (instrument, stops.into())).collect()
    }
}

/// What format 1 kept apart for each spelling of a share class.
pub(super) trait Merge {
    fn merge(&mut self, other: Self);
}

impl Merge for RequiredStops {
    fn merge(&mut self, mut other: Self) {
        if self.side == other.side {
            self.stops.append(&mut other.stops);
        }
    }
}

/// Reads a map in which `BRK.B` and `BRK-B` may both be keys.
pub(super) fn by_instrument<'de, D: Deserializer<'de>, T: Deserialize<'de> + Merge>(
    from: D,
) -> Result<BTreeMap<Instrument, T>, D::Error> {
    let mut merged = BTreeMap::<Instrument, T>::new();
    for (spelling, value) in BTreeMap::<Name, T>::deserialize(from)? {
        match merged.entry(spelling.parse().map_err(D::Error::custom)?) {
            Entry::Occupied(known) => known.into_mut().merge(value),
            Entry::Vacant(place) => _ = place.insert(value),
        }
    }
    Ok(merged)
}
