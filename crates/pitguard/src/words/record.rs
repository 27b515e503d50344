//! A record in words, for the log, the audit commands, the console and the alerts.
//!
//! The words may hold an agent's or a broker's text, so whoever shows them must escape them.

use pitguard_core::outcome::Status;
use pitguard_core::record::{Decision, Execution, Mismatch, Record};
use pitguard_model::link::{Amendment, BrokerStatus, OrderReport};
use serde_json::Value;

use super::part;

/// How much a record matters to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// A request was accepted.
    Accepted,
    /// Something ordinary happened.
    Info,
    /// Something is pending, or deserves a look.
    Notice,
    /// Something was refused or stopped.
    Warning,
    /// Something went wrong that could otherwise pass unnoticed.
    Error,
}

/// A record that the log and the console show.
pub(crate) struct Headline {
    pub(crate) severity: Severity,
    /// A word or two in capitals.
    pub(crate) tag: String,
    /// What happened, without the account.
    pub(crate) text: String,
}

/// The headline of a record, or `None` if it is routine and only the audit commands show it.
pub(crate) fn headline(record: &Record) -> Option<Headline> {
    use Severity::*;
    let say = |severity, tag: &dyn ToString, text| {
        Some(Headline { severity, tag: tag.to_string(), text })
    };
    match record {
        Record::Decision(it) => match (it.reason_code, it.status) {
            // A batch can be answered 200 with this element refused.
            (Some(code), _) if it.batch.is_some() => say(Error, &code, decision(it)),
            (Some(code), _) => say(Warning, &code, decision(it)),
            (None, Status::Held | Status::Partial) => say(Notice, &it.status, decision(it)),
            (None, status) => say(Accepted, &status, decision(it)),
        },
        Record::ActionDropped { agent, index, action, reason_code, detail, order_id, .. } => {
            let why = format!("DROPPED {reason_code}: {detail} ({:.200})", action.to_string());
            say(Error, reason_code, format!("action {index} by {agent}: {why} [{order_id}]"))
        }
        Record::RateLimited { agent, count } => {
            say(Warning, &"RATE_LIMITED", format!("{count} requests by {agent} were RATE_LIMITED"))
        }
        Record::RefusalsCounted { agent, count } => {
            let text = format!(
                "{agent} is refused so often that it may be stuck in a loop; {count} records were \
                 only counted; `pitguard agent revoke {agent}` stops it"
            );
            say(Error, &"LOOPING", text)
        }
        Record::ExpiryNear { detail, .. } => say(Notice, &"EXPIRY", detail.clone()),
        Record::Execution(it) if it.operation == Amendment::Add => say(Info, &"FILL", fill(it)),
        Record::Execution(it) => say(Info, &"FILL CORRECTED", fill(it)),
        Record::OrderUpdate { order, .. } if order.status == BrokerStatus::Rejected => {
            say(Warning, &"REJECTED", order_update(order))
        }
        Record::OrderStatus { order_id, status, refusal: Some(refusal), .. } => say(
            Warning,
            &refusal.reason_code,
            format!("an order is {status} {refusal} [{order_id}]"),
        ),
        Record::CloseEnded { order_id, status, refusal: Some(refusal), .. } => say(
            Warning,
            &refusal.reason_code,
            format!("a close is {status} {refusal} [{order_id}]"),
        ),
        Record::OrderStatus { order_id, status: status @ Status::TimedOut, .. } => {
            say(Notice, status, format!("no word from the broker on {order_id}"))
        }
        Record::PositionMismatch(Mismatch { instrument, book_qty, broker_qty, .. }) => {
            let text = format!("the broker holds {broker_qty} {instrument}, not {book_qty}");
            say(Warning, &"MISMATCH", text + "; the ledger now says so too")
        }
        Record::Split { instrument, ratio, .. } => say(
            Notice,
            &"SPLIT",
            format!("{instrument} split {ratio}; its position and stops are restated"),
        ),
        Record::Renamed { instrument, new_instrument, .. } => {
            say(Notice, &"RENAMED", format!("{instrument} is now {new_instrument}"))
        }
        Record::CashMoved { amount, .. } => {
            let way = if amount.is_positive() { "in" } else { "out" };
            say(Info, &"CASH", format!("{} was paid {way}", amount.abs()))
        }
        Record::CancelStuck { order_id, why, .. } => say(
            Error,
            &"NOT CANCELLED",
            format!(
                "the broker has not cancelled an order although {why}; cancel it there [{order_id}]"
            ),
        ),
        Record::CommandFailed { order_id, refusal, .. } => say(
            Warning,
            &refusal.reason_code,
            format!("a change or cancel failed: {refusal} [{order_id}]"),
        ),
        Record::Unprotected { instrument, qty, seconds, .. } => say(
            Error,
            &"UNPROTECTED",
            format!("{qty} {instrument} has had no stop for {seconds} s"),
        ),
        Record::Overfilled { instrument, qty, .. } => say(
            Error,
            &"OVERFILLED",
            format!("exits opened a position of {qty} {instrument}; closing it"),
        ),
        Record::StillUnreconciled { why, .. } => say(
            Warning,
            &"UNRECONCILED",
            format!("entries wait until the ledger agrees with the broker: {why}"),
        ),
        Record::Halted { halt, detail, flatten, .. } => {
            let next = if *flatten { "flattening" } else { "positions stay open" };
            say(Warning, &"HALT", format!("halted by {halt}, {next}: {detail}"))
        }
        Record::LinkUp { bridge, .. } => say(Info, &"LINK UP", format!("served by {bridge}")),
        Record::LinkDown { why, position_open, .. } => {
            let exposed = if *position_open { " with a position open" } else { "" };
            say(Notice, &"LINK DOWN", format!("link down{exposed}: {why}"))
        }
        Record::Armed { .. } => say(Notice, &"ARMED", "armed for live trading".into()),
        Record::Disarmed { why, .. } => say(Notice, &"DISARMED", format!("disarmed: {why}")),
        Record::KillEngaged { by, reason } => {
            say(Warning, &"KILL", format!("kill switch ENGAGED by {by}: {reason}"))
        }
        Record::KillReleased { by, .. } => {
            say(Info, &"KILL RELEASED", format!("kill switch released by {by}"))
        }
        Record::KillFileRestored => {
            say(Warning, &"KILL", "KILL was restored; only `pitguard unkill` releases it".into())
        }
        Record::PassphraseRefused { command } => {
            say(Warning, &"WRONG PASSPHRASE", format!("a wrong passphrase was given for {command}"))
        }
        Record::ConfigIgnored { .. } => {
            let text = "config.toml was edited and is IGNORED until `pitguard config apply`";
            say(Error, &"CONFIG", text.into())
        }
        Record::TornTail { detail } => {
            say(Notice, &"JOURNAL", format!("the journal's last line was torn: {detail}"))
        }
        Record::JournalDamaged { detail } => {
            say(Error, &"JOURNAL", format!("the journal is damaged: {detail}"))
        }
        _ => None,
    }
}

/// What any record says, apart from its time, type and account.
pub(crate) fn describe(record: &Record) -> String {
    if let Some(headline) = headline(record) {
        return headline.text;
    }
    match record {
        Record::OrderUpdate { order, .. } => order_update(order),
        Record::ConfigLoaded { config, unconfirmed } => {
            format!("config {:.12}{}", config.hash, if *unconfirmed { ", UNCONFIRMED" } else { "" })
        }
        Record::PassphraseSet { .. } => String::new(),
        Record::AgentAdded { agent } => format!("agent={}", agent.name),
        Record::Reconciled { .. } => "the ledger agrees with the broker".to_owned(),
        Record::AccountOpened { broker_account, day, .. } => {
            format!("broker_account={broker_account} day={}", day.date)
        }
        Record::AccountReset { day, .. }
        | Record::DayStarted { day, .. }
        | Record::DayRewound { day, .. } => format!("day={} until {}", day.date, day.end),
        other => fields(other),
    }
}

/// What a request asked for: its order, or else its operation.
pub(crate) fn request(it: &Decision) -> String {
    let terms = it.order.map(|order| order.terms.to_string().replace(" MARKET", ""));
    terms.unwrap_or_else(|| it.operation.to_string())
}

fn decision(it: &Decision) -> String {
    let Decision { order_id, operation, agent, status, .. } = it;
    let order = part(" ", it.order.map(|order| order.terms), "");
    let why = part(" ", it.reason_code, "") + &part(": ", it.detail.as_ref(), "");
    let element = part(", action ", it.batch.as_ref().map(|(_, index)| index), ",");
    format!("{operation}{order}{element} by {agent}: {status}{why} [{order_id}]")
}

fn fill(it: &Execution) -> String {
    let Execution { side, qty, instrument, price, commission, execution_id, .. } = it;
    let change = match it.operation {
        Amendment::Add => "",
        Amendment::Update => "amended to ",
        Amendment::Remove => "took back ",
    };
    format!(
        "{change}{side} {qty} {instrument} at {price}, commission {commission}, fill {execution_id}{}",
        part(" [", it.order_id.as_ref(), "]")
    )
}

fn order_update(it: &OrderReport) -> String {
    let OrderReport { order_id, terms, status, filled_qty, .. } = it;
    let (status, why) = (plain(&serde_json::json!(status)), part(": ", it.reason.as_ref(), ""));
    format!("{terms} is {status}, {filled_qty} filled{why} [{order_id}]")
}

/// Every other record reads well enough as its own fields.
fn fields(record: &Record) -> String {
    let Ok(Value::Object(fields)) = serde_json::to_value(record) else { return String::new() };
    let shown = fields
        .iter()
        .filter(|(name, value)| !matches!(name.as_str(), "type" | "account") && !value.is_null());
    shown.map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(" ")
}

/// One word needs no quotes.
fn plain(value: &Value) -> String {
    let word = value.as_str().filter(|text| !text.is_empty() && !text.contains([' ', '=', '"']));
    word.map_or_else(|| value.to_string(), str::to_owned)
}
