//! The recent past that duplicates, cooldowns and rates are judged by.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use pitguard_model::value::{Instrument, Millis, OrderId, Root, Side, Size};
use pitguard_risk::facts::Window;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How many orders of one likeness are remembered, for when the latest ones ended unfilled.
const ALIKE_KEPT: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pace {
    /// The placed orders of the last hour, and always the last two, oldest first.
    placed: VecDeque<(Timestamp, OrderId)>,
    #[serde(serialize_with = "to_pairs", deserialize_with = "from_pairs")]
    alike: Alike,
    pub(crate) last_loss: Option<Timestamp>,
    pub(crate) last_exit: BTreeMap<Root, Timestamp>,
}

type Alike = BTreeMap<DuplicateKey, Vec<(Timestamp, OrderId)>>;

/// What makes two requests the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DuplicateKey {
    pub(crate) instrument: Instrument,
    pub(crate) side: Side,
    pub(crate) size: Size,
    /// Reductions repeat only reductions.
    pub(crate) reduction: bool,
}

impl Pace {
    pub(super) fn note(&mut self, at: Timestamp, id: &OrderId, likeness: DuplicateKey) {
        let alike = self.alike.entry(likeness).or_default();
        if alike.len() == ALIKE_KEPT {
            alike.remove(0);
        }
        alike.push((at, id.clone()));
        if likeness.reduction {
            return;
        }
        // The list stays sorted even if the clock steps back.
        let at = self.placed.back().map_or(at, |(last, _)| at.max(*last));
        self.placed.push_back((at, id.clone()));
        let expired = self.first_within(at, Window::HOUR).min(self.placed.len().saturating_sub(2));
        self.placed.drain(..expired);
    }

    /// Takes back an order that was never sent after all.
    pub(super) fn withdraw(&mut self, id: &OrderId) {
        self.placed.retain(|(_, placed)| placed != id);
        self.alike.values_mut().for_each(|alike| alike.retain(|(_, placed)| placed != id));
    }

    /// The orders of this likeness, latest first.
    pub(crate) fn alike(
        &self,
        likeness: &DuplicateKey,
    ) -> impl Iterator<Item = &(Timestamp, OrderId)> {
        self.alike.get(likeness).into_iter().flatten().rev()
    }

    pub(crate) fn last_order(&self, except: Option<&OrderId>) -> Option<Timestamp> {
        self.placed.iter().rev().find(|(_, id)| Some(id) != except).map(|(at, _)| *at)
    }

    /// The orders placed less than `span` before `now`.
    pub(crate) fn window(&self, now: Timestamp, span: Millis, except: Option<&OrderId>) -> Window {
        let mut within = self.placed.range(self.first_within(now, span)..);
        let excepted = except.is_some_and(|id| within.clone().any(|(_, placed)| placed == id));
        Window {
            orders: u32::try_from(within.len() - usize::from(excepted)).unwrap_or(u32::MAX),
            oldest_ms: within.next().map(|(at, _)| Millis::between(*at, now)),
        }
    }

    fn first_within(&self, now: Timestamp, span: Millis) -> usize {
        let start = span.before(now);
        self.placed.partition_point(|(at, _)| *at <= start)
    }

    /// Brings back to `now` whatever a wrong clock dated later.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        let orders = self.placed.iter_mut().chain(self.alike.values_mut().flatten());
        let times = orders.map(|(at, _)| at).chain(&mut self.last_loss);
        times.chain(self.last_exit.values_mut()).for_each(|at| *at = now.min(*at));
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        self.alike.retain(|_, alike| alike.last().is_some_and(|(at, _)| *at >= horizon));
    }
}

/// JSON has only text for keys, so the map is stored as a list.
fn to_pairs<S: Serializer>(alike: &Alike, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(alike)
}

fn from_pairs<'de, D: Deserializer<'de>>(from: D) -> Result<Alike, D::Error> {
    Vec::deserialize(from).map(Alike::from_iter)
}
