//! How often orders may come.

use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::Millis;

use super::{Case, Notes, Unit, Verdict};
use crate::config::Guardrails;
use crate::facts::{PriorOrder, Window};

pub(super) fn duplicate_protection(case: &Case, notes: &mut Notes) -> Verdict {
    let (prior, window) = (case.facts.pace.prior_order.as_ref(), case.limits().duplicate_window);
    if let Some(window) = window {
        let waited = prior.map_or(window, |prior| prior.age_ms.min(window));
        notes.gauge("wait before the same order", Unit::Seconds, Some(waited), window);
    }
    match prior {
        Some(PriorOrder { order_id, unresolved: true, .. }) => Err(ReasonCode::DuplicateOrder.because(format!(
            "the same order, {order_id}, is unresolved: it timed out and may have filled; do not \
             send it again, follow it with get_orders"
        ))),
        prior => repeat_within(prior, window),
    }
}

/// Refuses if `prior` passed less than `window` ago.
pub fn repeat_within(prior: Option<&PriorOrder>, window: Option<Millis>) -> Verdict {
    match prior.zip(window) {
        Some((PriorOrder { order_id, age_ms: age, .. }, window)) if *age < window => {
            let detail = format!(
                "the same order, {order_id}, passed {age} ago, and repeats are refused for \
                 {window}; if this is a retry, look that one up with get_orders"
            );
            Err(ReasonCode::DuplicateOrder.because(detail).retry_after(window - *age))
        }
        _ => Ok(()),
    }
}

pub(super) fn has_cooldown(set: &Guardrails) -> bool {
    set.cooldown_after_loss.or(set.cooldown_after_exit).or(set.cooldown_after_order).is_some()
}

pub(super) fn cooldown(case: &Case, notes: &mut Notes) -> Verdict {
    use ReasonCode::{CooldownAfterExit, CooldownAfterLoss, CooldownAfterOrder};
    let (set, pace) = (case.limits(), &case.facts.pace);
    let cooldowns = [
        (CooldownAfterLoss, "wait after a loss", set.cooldown_after_loss, pace.since_loss_ms),
        (CooldownAfterExit, "wait after an exit", set.cooldown_after_exit, pace.since_exit_ms),
        (CooldownAfterOrder, "wait after an order", set.cooldown_after_order, pace.since_order_ms),
    ];
    let mut verdict = Ok(());
    for (code, what, pause, since) in cooldowns {
        let Some(pause) = pause else { continue };
        let left = pause - since.unwrap_or(Millis::NEVER);
        notes.gauge(what, Unit::Seconds, Some(pause - left), pause);
        if left > Millis(0) && verdict.is_ok() {
            let detail = format!("the {what} is {pause}, and {left} of it is left; retry then");
            verdict = Err(code.because(detail).retry_after(left));
        }
    }
    verdict
}

pub(super) fn max_orders(case: &Case, notes: &mut Notes) -> Verdict {
    use ReasonCode::{MaxOrdersPerDay, MaxOrdersPerHour, MaxOrdersPerMinute};
    let (facts, most) = (case.facts, case.limits().max_orders);
    let rolling = |window: Window, span| (window.orders, span - window.oldest_ms.unwrap_or(span));
    let today = (facts.day.orders, Millis::between(facts.now, facts.day.span.end));
    let rates = [
        (
            MaxOrdersPerMinute,
            "orders in the last minute",
            most.per_minute,
            rolling(facts.pace.minute, Window::MINUTE),
        ),
        (
            MaxOrdersPerHour,
            "orders in the last hour",
            most.per_hour,
            rolling(facts.pace.hour, Window::HOUR),
        ),
        (MaxOrdersPerDay, "orders today", most.per_day, today),
    ];
    let mut verdict = Ok(());
    for (code, what, limit, (placed, wait)) in rates {
        let Some(limit) = limit else { continue };
        notes.gauge(what, Unit::Orders, Some(placed), limit);
        if placed >= limit && verdict.is_ok() {
            let detail =
                format!("{placed} {what}, limit {limit}; the next can be placed in {wait}");
            verdict = Err(code.because(detail).retry_after(wait));
        }
    }
    verdict
}
