//! How fast each agent may ask. Getting out has an allowance of its own, so nothing starves it.

use std::collections::BTreeMap;

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Millis, Name, Now};

use super::Engine;
use crate::record::Record;

const BURST: Millis = Millis::seconds(2);
/// How long refusals are counted before the count is journaled.
const COUNTED_FOR: Millis = Millis::seconds(1);
/// One request, in the units that a rate for each second adds each millisecond.
const REQUEST: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct Allowances(BTreeMap<Name, Allowance>);

#[derive(Clone, Debug, Default)]
struct Allowance {
    general: Bucket,
    getting_out: Bucket,
    /// How many were refused, and since when.
    refused: Option<(u64, Millis)>,
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    spent: u64,
    at: Millis,
}

impl Bucket {
    fn take(&mut self, now: Millis, per_second: u64) -> bool {
        self.spent = self.spent.saturating_sub((now - self.at).0.saturating_mul(per_second));
        self.at = now;
        let fits = self.spent + REQUEST <= BURST.0 * per_second;
        self.spent += if fits { REQUEST } else { 0 };
        fits
    }
}

impl Engine {
    pub(super) fn admit(
        &mut self,
        now: Now,
        agent: &Name,
        getting_out: bool,
    ) -> Result<(), Refusal> {
        let per_second = self.config.daemon.max_requests_per_s;
        let allowance = self.allowances.0.entry(agent.clone()).or_default();
        let bucket = if getting_out { &mut allowance.getting_out } else { &mut allowance.general };
        if bucket.take(now.mono, per_second.into()) {
            return Ok(());
        }
        let (count, since) = allowance.refused.get_or_insert((0, now.mono));
        *count += 1;
        self.wake = self.wake.min(*since + COUNTED_FOR);
        let detail =
            format!("more than {per_second} requests a second; nothing was done; slow down");
        Err(ReasonCode::RateLimited.because(detail).retry_after(COUNTED_FOR))
    }

    /// Journals the counts that are a second old. Says when the next is due.
    pub(super) fn tend_allowances(&mut self, now: Now) -> Millis {
        let (mut due, mut wake) = (Vec::new(), Millis::NEVER);
        for (agent, allowance) in &mut self.allowances.0 {
            let counted = allowance.refused.take_if(|(_, since)| now.mono - *since >= COUNTED_FOR);
            due.extend(
                counted.map(|(count, _)| Record::RateLimited { agent: agent.clone(), count }),
            );
            wake = allowance.refused.map_or(wake, |(_, since)| wake.min(since + COUNTED_FOR));
        }
        due.into_iter().for_each(|record| self.record(now, record));
        wake
    }
}
