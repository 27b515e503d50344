//! The log line, if any, that each record gets.

use pitguard_core::record::{Decision, Record};
use pitguard_model::link::BrokerStatus;
use tracing::{error, info, warn};

use crate::text::sanitize;
use crate::words::mismatch;

/// Logs one line, which no text from an agent or a broker can break out of.
macro_rules! say {
    ($level:ident, $($message:tt)*) => { $level!("{}", sanitize(&format!($($message)*))) };
}

pub(super) fn narrate(record: &Record) {
    match record {
        Record::Decision(decision) => decided(decision),
        Record::ActionDropped { account, agent, index, action, reason_code, detail, .. } => {
            let action = action.to_string();
            say!(
                error,
                "{account}: action {index} from {agent} DROPPED {reason_code}: {detail} ({action:.200})"
            );
        }
        Record::RateLimited { agent, count } => {
            say!(warn, "{count} requests from {agent} were RATE_LIMITED");
        }
        Record::Execution(fill) => {
            let (account, instrument) = (&fill.account, fill.instrument);
            say!(info, "{account}: fill {} {} {instrument} at {}", fill.side, fill.qty, fill.price);
        }
        Record::OrderUpdate { account, order, .. } if order.status == BrokerStatus::Rejected => {
            let why = order.reason.as_deref().unwrap_or("the broker gave no reason");
            say!(warn, "{account}: order {} REJECTED: {why:.200}", order.order_id);
        }
        Record::OrderStatus { account, order_id, status, refusal: Some(refusal) }
        | Record::CloseEnded { account, order_id, status, refusal: Some(refusal) } => {
            say!(warn, "{account}: {order_id} {status} {refusal}");
        }
        Record::PositionMismatch(it) => {
            say!(warn, "{}: {}; the book now says so too", it.account, mismatch(it));
        }
        Record::Halted { account, detail, .. } => say!(warn, "{account}: halted: {detail}"),
        Record::LinkUp { account, bridge, .. } => say!(info, "{account}: served by {bridge}"),
        Record::LinkDown { account, why, .. } => say!(warn, "{account}: link down: {why}"),
        Record::Armed { account, .. } => say!(warn, "{account}: armed for live trading"),
        Record::Disarmed { account, why } => say!(warn, "{account}: disarmed: {why}"),
        Record::KillEngaged { by, reason } => say!(warn, "kill switch ENGAGED by {by}: {reason}"),
        Record::KillReleased { by, .. } => say!(info, "kill switch released by {by}"),
        Record::KillFileRestored => warn!("KILL was restored; only `pitguard unkill` releases it"),
        Record::PassphraseRefused { command } => say!(warn, "wrong passphrase for {command}"),
        Record::ConfigIgnored { .. } => {
            error!("config.toml was edited and is IGNORED until `pitguard config apply`");
        }
        Record::TornTail { detail } => say!(warn, "the journal's last line was torn: {detail}"),
        Record::JournalDamaged { detail } => say!(error, "the journal is damaged: {detail}"),
        _ => {}
    }
}

fn decided(decision: &Decision) {
    let Decision { order_id, operation, agent, status, .. } = decision;
    let account = decision.account.as_deref().unwrap_or("-");
    let detail = decision.detail.as_deref().unwrap_or_default();
    match (decision.reason_code, &decision.batch) {
        (Some(code), Some((_, index))) => {
            say!(error, "{account}: action {index} from {agent} {status} {code}: {detail}");
        }
        (Some(code), None) => {
            say!(warn, "{account}: {operation} {order_id} from {agent} {status} {code}: {detail}");
        }
        (None, _) => say!(info, "{account}: {operation} {order_id} from {agent} {status}"),
    }
}
