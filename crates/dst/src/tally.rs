//! How often each fault, reason code and rare path was reached.

use std::collections::BTreeMap;
use std::fmt;

use pitguard_brokers::simulator::Fault;
use pitguard_core::outcome::Status;
use pitguard_core::record::Record;
use pitguard_model::link::{Amendment, BrokerStatus};
use pitguard_model::order::Role;
use pitguard_model::refusal::ReasonCode;

const FILL: &str = "fill booked";

/// Counts, which print as the tables of the manual.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    events: BTreeMap<&'static str, u64>,
    faults: BTreeMap<Fault, u64>,
    codes: BTreeMap<ReasonCode, u64>,
}

fn add<K: Ord>(counts: &mut BTreeMap<K, u64>, more: impl IntoIterator<Item = (K, u64)>) {
    more.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
}

impl Tally {
    /// Adds another run's counts.
    pub fn merge(&mut self, other: Self) {
        add(&mut self.events, other.events);
        add(&mut self.faults, other.faults);
        add(&mut self.codes, other.codes);
    }

    /// The faults and reason codes that were never reached.
    pub fn unreached(&self) -> Vec<String> {
        let faults = Fault::ALL.iter().filter(|fault| !self.faults.contains_key(fault));
        let codes = ReasonCode::ALL.iter().filter(|code| !self.codes.contains_key(code));
        faults.map(Fault::to_string).chain(codes.map(ReasonCode::to_string)).collect()
    }

    /// How many fills were booked on the day that they were made.
    pub fn fills(&self) -> u64 {
        self.events.get(FILL).copied().unwrap_or_default()
    }

    pub(crate) fn count(&mut self, event: &'static str) {
        add(&mut self.events, [(event, 1)]);
    }

    pub(crate) fn count_fault(&mut self, fault: Fault) {
        add(&mut self.faults, [(fault, 1)]);
    }

    pub(crate) fn count_record(&mut self, record: &Record) {
        add(&mut self.events, event_in(record).map(|event| (event, 1)));
        add(&mut self.codes, code_in(record).map(|code| (code, 1)));
    }
}

fn code_in(record: &Record) -> Option<ReasonCode> {
    match record {
        Record::Decision(decision) => decision.reason_code,
        Record::ActionDropped { reason_code, .. } => Some(*reason_code),
        Record::OrderStatus { refusal, .. } | Record::CloseEnded { refusal, .. } => {
            refusal.as_ref().map(|refusal| refusal.reason_code)
        }
        Record::OrderUpdate { order, .. } => {
            (order.status == BrokerStatus::Rejected).then_some(ReasonCode::BrokerRejected)
        }
        Record::RateLimited { .. } => Some(ReasonCode::RateLimited),
        _ => None,
    }
}

fn event_in(record: &Record) -> Option<&'static str> {
    Some(match record {
        Record::Decision(decision) => match decision.placement.as_ref()?.role {
            _ if decision.status == Status::Held => "order held",
            Role::Replacement => "missing stop replaced",
            _ => "order accepted",
        },
        Record::Execution(fill) if fill.operation != Amendment::Add => "fill corrected",
        Record::Execution(fill) if fill.earlier_day => "fill of an earlier day",
        Record::Execution(_) => FILL,
        Record::OrderStatus { status: Status::TimedOut, .. } => "order timed out",
        Record::Reconcile { written_off, .. } if !written_off.is_empty() => "order written off",
        Record::Supervision { .. } => "order trimmed or cancelled by the daemon",
        Record::PositionMismatch(_) => "position adopted",
        Record::Replayed { .. } => "key replayed",
        Record::Halted { .. } => "halt",
        Record::CloseRetried { .. } => "close retried",
        Record::DayStarted { .. } => "day rolled",
        Record::DayRewound { .. } => "day rewound",
        Record::TornTail { .. } => "torn line set aside",
        Record::KillEngaged { .. } => "kill switch engaged",
        Record::KillFileRestored => "kill file restored",
        Record::LinkDown { .. } => "link lost",
        _ => return None,
    })
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "| Event | Times |\n|---|--:|")?;
        self.events.iter().try_for_each(|(event, count)| writeln!(f, "| {event} | {count} |"))?;
        writeln!(f, "\n| Fault | Times |\n|---|--:|")?;
        self.faults.iter().try_for_each(|(fault, count)| writeln!(f, "| `{fault}` | {count} |"))?;
        writeln!(f, "\n| Reason code | Times |\n|---|--:|")?;
        self.codes.iter().try_for_each(|(code, count)| writeln!(f, "| `{code}` | {count} |"))?;
        write!(f, "\nNever reached: {:?}", self.unreached())
    }
}
