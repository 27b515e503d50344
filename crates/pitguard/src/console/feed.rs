//! The feed: each decision with its checks, among the fills and events that explain it.

use std::sync::Arc;

use maud::{Markup, html};
use pitguard_core::outcome::Status;
use pitguard_core::record::{Decision, JournalEntry, Record};
use pitguard_model::link::{Amendment, BrokerStatus};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Check;

use super::gauge::figure;
use super::page::local;
use crate::audit::why::checks;
use crate::text::sanitize;
use crate::words::{known, mismatch, part};

/// How many rows a page keeps.
pub(super) const ROWS_MAX: usize = 100;

/// A record that the feed shows.
pub(super) struct Item {
    entry: JournalEntry,
    headline: Headline,
    /// The config that a decision was made under.
    config: Option<Arc<Config>>,
}

struct Headline {
    tone: &'static str,
    word: String,
    text: String,
}

impl Item {
    pub(super) fn of(entry: JournalEntry, config: Option<&Arc<Config>>) -> Option<Self> {
        let hash = entry.decision().map(|decision| decision.config);
        let config = config.filter(|config| Some(config.source.hash) == hash).cloned();
        Some(Self { headline: headline(&entry.record)?, entry, config })
    }
}

fn headline(record: &Record) -> Option<Headline> {
    let say = |tone, word: &dyn ToString, text: String| {
        Some(Headline { tone, word: word.to_string(), text })
    };
    match record {
        Record::Decision(it) => {
            let terms = it.order.map(|order| order.terms.to_string().replace(" MARKET", ""));
            let text = terms.unwrap_or_else(|| it.operation.to_string());
            match it.reason_code {
                Some(code) => say("bad", &code, text),
                None if matches!(it.status, Status::Held | Status::Partial) => {
                    say("warn", &it.status, text)
                }
                None => say("good", &it.status, text),
            }
        }
        Record::ActionDropped { index, reason_code, detail, .. } => {
            say("bad", reason_code, format!("action {index} dropped: {detail}"))
        }
        Record::Execution(it) => {
            let word = if it.operation == Amendment::Add { "FILL" } else { "FILL CORRECTED" };
            say("", &word, format!("{} {} {} at {}", it.side, it.qty, it.instrument, it.price))
        }
        Record::OrderUpdate { order, .. } if order.status == BrokerStatus::Rejected => say(
            "bad",
            &"REJECTED",
            format!("{}{}", order.terms, part(": ", order.reason.as_ref(), "")),
        ),
        Record::OrderStatus { refusal: Some(it), .. }
        | Record::CloseEnded { refusal: Some(it), .. } => {
            say("bad", &it.reason_code, it.detail.clone())
        }
        Record::OrderStatus { status: status @ Status::TimedOut, order_id, .. } => {
            say("warn", status, format!("no word from the broker on {order_id}"))
        }
        Record::PositionMismatch(it) => say("bad", &"MISMATCH", mismatch(it)),
        Record::RateLimited { agent, count } => {
            say("bad", &"RATE_LIMITED", format!("{count} requests from {agent}"))
        }
        Record::Halted { detail, .. } => say("bad", &"HALT", detail.clone()),
        Record::KillEngaged { by, reason } => say("bad", &"KILL", format!("by {by}: {reason}")),
        Record::KillReleased { by, .. } => say("", &"KILL RELEASED", format!("by {by}")),
        Record::KillFileRestored => {
            say("bad", &"KILL", "its file was deleted, and is restored".into())
        }
        Record::LinkDown { why, .. } => say("warn", &"LINK DOWN", why.to_string()),
        Record::LinkUp { bridge, .. } => say("", &"LINK UP", bridge.to_string()),
        Record::PassphraseRefused { command } => {
            say("bad", &"WRONG PASSPHRASE", format!("for {command}"))
        }
        Record::Armed { .. } => say("warn", &"ARMED", "for live trading".into()),
        Record::Disarmed { why, .. } => say("", &"DISARMED", why.clone()),
        _ => None,
    }
}

pub(super) fn row(Item { entry, headline, config }: &Item) -> Markup {
    let who = [entry.record.account(), entry.decision().map(|decision| &decision.agent)];
    let who: Vec<_> = who.into_iter().flatten().map(|name| name.as_str()).collect();
    let line = html! {
        time title=(local(entry.ts, "%F %T %Z")) { (local(entry.ts, "%H:%M:%S")) }
        span.what { span.tag.(headline.tone) { (headline.word) } span { (sanitize(&headline.text)) } }
        span.who { (sanitize(&who.join(" · "))) }
    };
    html! {
        li {
            @match entry.decision() {
                Some(decision) => details { summary.line { (line) } (why(decision, config.as_deref())) },
                None => div.line { (line) },
            }
        }
    }
}

fn why(decision: &Decision, config: Option<&Config>) -> Markup {
    let checks = config.and_then(|config| checks(decision, || Ok(config)).ok()).unwrap_or_default();
    html! {
        div.why {
            @if let Some(detail) = &decision.detail { p { (sanitize(detail)) } }
            @if let Some(reason) = &decision.reason {
                blockquote { small { "The agent's reason" } (sanitize(reason)) }
            }
            ul.checks {
                @for it in checks.iter().filter(|it| it.is_set || it.refusal.is_some()) { (check(it)) }
            }
            @if let ([], Some(request)) = (&checks[..], &decision.request) { code.request { (sanitize(request)) } }
            code.request { "pitguard audit why " (decision.order_id) }
        }
    }
}

fn check(Check { name, gauges, refusal, .. }: &Check) -> Markup {
    html! {
        li.refused[refusal.is_some()] title=[refusal.as_ref().map(|it| sanitize(&it.detail))] {
            span { @if refusal.is_some() { "✕ " } @else { "✓ " } (name) }
            span.numbers {
                @for it in gauges {
                    span {
                        small { (it.label) } " "
                        (known(it.used.map(|used| figure(it.unit, used)))) " / " (figure(it.unit, it.limit))
                    }
                }
            }
        }
    }
}
