//! One line of words for a record.

use pitguard_core::record::{Decision, Execution, Record};
use pitguard_journal::{CHECKPOINT, Line};
use pitguard_model::link::{Amendment, OrderReport};
use serde_json::Value;

use crate::text::sanitize;
use crate::words::part;

/// What a record says, apart from its time and type. It may hold an agent's or a broker's text.
pub fn describe(record: &Record) -> String {
    let words = match record {
        Record::Decision(it) => decision(it),
        Record::Execution(it) => execution(it),
        Record::OrderUpdate { order, .. } => order_update(order),
        Record::ConfigLoaded { config, unconfirmed } => {
            format!("config {:.12}{}", config.hash, if *unconfirmed { ", UNCONFIRMED" } else { "" })
        }
        Record::PassphraseSet { .. } => String::new(),
        Record::AgentAdded { agent } => format!("agent={}", agent.name),
        Record::Reconciled { .. } => "the book agrees with the broker".to_owned(),
        Record::AccountOpened { broker_account, day, .. } => {
            format!("broker_account={broker_account} day={}", day.date)
        }
        Record::AccountReset { day, .. }
        | Record::DayStarted { day, .. }
        | Record::DayRewound { day, .. } => format!("day={} until {}", day.date, day.end),
        other => fields(other),
    };
    format!("{}{words}", part("", record.account(), ": "))
}

/// A whole line for a terminal: time, number, type and words.
pub(crate) fn readable(line: Line<'_>) -> String {
    let words = match line.kind() {
        CHECKPOINT => "a new file begins".to_owned(),
        _ => super::intact(line).map_or_else(|error| error.to_string(), |it| describe(&it.record)),
    };
    let time = line.ts().map(|ts| format!("{ts:.3}")).unwrap_or_default();
    sanitize(format!("{time} {:>6} {:<17} {words}", line.seq(), line.kind()).trim_end())
        .into_owned()
}

fn decision(it: &Decision) -> String {
    let Decision { order_id, operation, agent, status, .. } = it;
    let order = part(" ", it.order.map(|order| order.terms), "");
    let why = part(" ", it.reason_code, "") + &part(": ", it.detail.as_ref(), "");
    format!("{operation}{order} by {agent}: {status}{why} [{order_id}]")
}

fn execution(it: &Execution) -> String {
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
