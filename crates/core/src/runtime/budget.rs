//! How much of the journal one agent's fruitless requests may fill. The rest are only counted.
//!
//! Each byte runs up a debt, which time repays. The debt is journaled as it grows, so a restart
//! does not forgive it. Nothing here can touch a record that changes the state, or an answer.

use std::collections::BTreeMap;

use pitguard_model::order::Actor;
use pitguard_model::value::{Millis, Name, Now};

use crate::outcome::{Receipt, Status, Subject};
use crate::record::Record;
use crate::state::State;

/// With the checkpoints that they bring on, these stay under 5 MB at once and 100 MB a day.
const BURST_BYTES: u64 = 4_000_000;
const BYTES_A_DAY: u64 = 60_000_000;
/// What closes of nothing may add to the burst, so that a loop of refusals hides no flatten.
const RESERVE_BYTES: u64 = 250_000;
/// The most that is spent before the debt is journaled.
const JOURNALED_EVERY_BYTES: u64 = 64_000;
/// How long requests are counted before the count is journaled. The first is journaled at once.
const COUNTED_FOR: Millis = Millis::seconds(60);

#[derive(Default)]
pub(super) struct RefusalBudgets(BTreeMap<Name, Budget>);

#[derive(Default)]
pub(super) struct Budget {
    /// When the debt will have been repaid, by the monotonic clock.
    repaid_at: Millis,
    unjournaled_bytes: u64,
    /// How many records were left out and are not yet in a count.
    counted: u64,
    /// The earliest time for the next count.
    count_at: Millis,
}

/// What the budget makes of one record.
pub(super) enum Admission<'a> {
    /// It is journaled at no charge.
    Free,
    /// It is journaled, and its size must be [spent](Budget::spend).
    Charged(&'a mut Budget),
    /// It has been counted, and is left out.
    Counted,
}

impl RefusalBudgets {
    pub(super) fn admit(&mut self, now: Now, record: &Record, state: &State) -> Admission<'_> {
        let Some((agent, room)) = charged_to(record) else { return Admission::Free };
        let budget = self.0.entry(agent.clone()).or_insert_with(|| {
            let stored = state.control.refusal_debts.get(agent).filter(|at| **at > now.wall);
            // A clock that was set back must not make the debt larger than it can be.
            let debt = stored.map_or(Millis(0), |at| Millis::between(now.wall, *at));
            let repaid_at = now.mono + debt.min(time_to_repay(BURST_BYTES + RESERVE_BYTES));
            Budget { repaid_at, ..Budget::default() }
        });
        if budget.repaid_at - now.mono < time_to_repay(room) {
            return Admission::Charged(budget);
        }
        budget.counted += if let Record::RateLimited { count, .. } = record { *count } else { 1 };
        Admission::Counted
    }

    /// The debts that have grown, and the counts that are due by `counts_due_by`, as records.
    pub(super) fn poll(&mut self, now: Now, counts_due_by: Millis) -> Vec<Record> {
        let mut records = Vec::new();
        for (agent, budget) in &mut self.0 {
            if budget.unjournaled_bytes >= JOURNALED_EVERY_BYTES {
                budget.unjournaled_bytes = 0;
                let repaid_at = (budget.repaid_at - now.mono).after(now.wall);
                records.push(Record::RefusalDebt { agent: agent.clone(), repaid_at });
            }
            if budget.counted > 0 && budget.count_at <= counts_due_by {
                budget.count_at = now.mono + COUNTED_FOR;
                let count = std::mem::take(&mut budget.counted);
                records.push(Record::RefusalsCounted { agent: agent.clone(), count });
            }
        }
        records
    }

    /// When the next count is due.
    pub(super) fn next_wake(&self) -> Millis {
        let counting = self.0.values().filter(|budget| budget.counted > 0);
        counting.map(|budget| budget.count_at).fold(Millis::NEVER, Ord::min)
    }
}

impl Budget {
    pub(super) fn spend(&mut self, now: Now, bytes: u64) {
        self.repaid_at = self.repaid_at.max(now.mono) + time_to_repay(bytes);
        self.unjournaled_bytes += bytes;
    }
}

fn time_to_repay(bytes: u64) -> Millis {
    Millis((bytes * Millis::seconds(86_400).0).div_ceil(BYTES_A_DAY))
}

/// The agent who pays for a record that says that nothing was done, and the debt in bytes at which
/// such a record is left out.
fn charged_to(record: &Record) -> Option<(&Name, u64)> {
    let decision = match record {
        Record::Decision(decision) => decision,
        Record::ActionDropped { agent, .. }
        | Record::Replayed { agent, .. }
        | Record::RateLimited { agent, .. } => return Some((agent, BURST_BYTES)),
        _ => return None,
    };
    let Actor::Agent(agent) = &decision.agent else { return None };
    let is_final = |receipt: &Receipt| matches!(receipt, Receipt::Final(_));
    let room = match &decision.subject {
        _ if decision.key.is_some() => return None,
        _ if record.is_refusal() => BURST_BYTES,
        Some(Subject::Batch(elements)) if elements.iter().all(is_final) => BURST_BYTES,
        Some(Subject::Close { .. }) if decision.status == Status::Done => {
            BURST_BYTES + RESERVE_BYTES
        }
        _ => return None,
    };
    Some((agent, room))
}
