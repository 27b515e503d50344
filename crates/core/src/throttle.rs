//! How fast each agent may ask. Each kind of request has an allowance of its own, so that no loop
//! of one kind can keep an agent from getting out.

use std::collections::BTreeMap;

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Millis, Name};

use crate::record::Record;

const BURST: Millis = Millis::seconds(2);
/// How long refusals are counted before the count is journaled.
const COUNTED_FOR: Millis = Millis::seconds(1);
/// One request, in the units that a rate for each second adds each millisecond.
const REQUEST: u64 = 1000;

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// Questions and new orders.
    General,
    /// Waits.
    Waiting,
    /// Any request to cancel, move exits, reduce or close, whether or not it can be carried out.
    GettingOut,
    /// A cancel or a reduction that will be carried out.
    Reducing,
    /// A close of something that is open and is not being closed yet.
    Closing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Throttle {
    buckets: BTreeMap<(Name, Lane), Bucket>,
    /// How many of each agent's requests were refused, and since when.
    refused: BTreeMap<Name, (u64, Millis)>,
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    spent: u64,
    at: Millis,
}

impl Throttle {
    /// Spends one request of an agent's allowance for `lane`, if one is left.
    pub(crate) fn take(&mut self, now: Millis, agent: &Name, lane: Lane, per_second: u32) -> bool {
        let bucket = self.buckets.entry((agent.clone(), lane)).or_default();
        let per_second = u64::from(per_second);
        bucket.spent = bucket.spent.saturating_sub((now - bucket.at).0.saturating_mul(per_second));
        bucket.at = now;
        let fits = bucket.spent + REQUEST <= BURST.0 * per_second;
        if fits {
            bucket.spent += REQUEST;
        }
        fits
    }

    /// Counts a request that no allowance had room for, and gives its refusal.
    pub(crate) fn refuse(&mut self, now: Millis, agent: &Name, per_second: u32) -> Refusal {
        self.refused.entry(agent.clone()).or_insert((0, now)).0 += 1;
        let detail =
            format!("more than {per_second} requests a second; nothing was done; slow down");
        ReasonCode::RateLimited.because(detail).retry_after(COUNTED_FOR)
    }

    /// The counts that are a second old, as records.
    pub(crate) fn poll_counts(&mut self, now: Millis) -> Vec<Record> {
        let due = self.refused.extract_if(.., |_, (_, since)| now - *since >= COUNTED_FOR);
        due.map(|(agent, (count, _))| Record::RateLimited { agent, count }).collect()
    }

    /// When the next count is due.
    pub(crate) fn next_wake(&self) -> Millis {
        self.refused.values().map(|(_, since)| *since + COUNTED_FOR).fold(Millis::NEVER, Ord::min)
    }
}
