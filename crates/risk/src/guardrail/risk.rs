//! Limits on what an entry can lose at its stop.

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::Money;

use super::readiness::stale;
use super::{Case, Notes, Unit, Verdict};
use crate::config::Guardrails;
use crate::facts::AtRisk;

/// What the order loses at its stop, with slippage and commission, if it has one.
pub(super) fn loss_at_stop(case: &Case) -> Result<Option<Money>, Refusal> {
    let Some(bracket) = case.order.bracket else { return Ok(None) };
    let from = case.entry_price()?;
    let spec = case.order.spec.at(case.order.terms.instrument, bracket.stop_loss);
    let quoted = case.facts.quote.map(|it| it.stopped_at(case.side(), from, bracket.stop_loss));
    let stop = quoted.unwrap_or(bracket.stop_loss);
    Ok(Some(AtRisk::entry(spec, case.side(), case.qty(), from, stop).loss(case.account)))
}

pub(super) fn require_stop(case: &Case, _: &mut Notes) -> Verdict {
    match case.order.bracket {
        // Without a price, nobody can tell that a market order's stop is on the right side of it.
        Some(_) if case.order.terms.is_market() => case.entry_price().map(drop),
        None if case.is_entry && case.limits().require_stop => Err(ReasonCode::StopRequired
            .because("every entry needs a stop; send it again with a stop_loss price")),
        _ => Ok(()),
    }
}

pub(super) fn max_risk_per_trade(case: &Case, notes: &mut Notes) -> Verdict {
    let Some(limit) = case.for_entries(case.limits().max_risk_per_trade) else { return Ok(()) };
    let loss = loss_at_stop(case)?;
    notes.gauge("loss at the stop", Unit::Money, loss, limit);
    risk_within(loss, limit)
}

fn risk_within(loss: Option<Money>, limit: Money) -> Verdict {
    let detail = match loss {
        Some(loss) if loss <= limit => return Ok(()),
        Some(loss) => format!(
            "the loss at the stop would be {loss} with slippage and commission, limit {limit}; \
             use a nearer stop or a smaller size"
        ),
        None => {
            format!("a trade may risk {limit}, so it needs a stop; send it with a stop_loss price")
        }
    };
    Err(ReasonCode::MaxRiskPerTrade.because(detail))
}

pub(super) fn has_budget(limits: &Guardrails) -> bool {
    limits.require_stop && (limits.daily_loss_halt.is_some() || limits.max_drawdown.is_some())
}

pub(super) fn loss_budget(case: &Case, notes: &mut Notes) -> Verdict {
    if !case.is_entry || !has_budget(case.limits()) {
        return Ok(());
    }
    within_budget(case, notes, loss_at_stop(case)?.unwrap_or(Money::ZERO))
}

/// Whether losing `more`, with all that is already at risk, stays short of both loss limits.
fn within_budget(case: &Case, notes: &mut Notes, more: Money) -> Verdict {
    let (facts, limits) = (case.facts, case.limits());
    let to_halt = limits.daily_loss_halt.map(|limit| Some(limit + facts.day.pnl?));
    let to_floor =
        limits.max_drawdown.map(|floor| Some(facts.equity? - floor.halts_at(facts.peak)));
    // An unknown distance sorts first, so it decides.
    let Some(budget) = to_halt.into_iter().chain(to_floor).min().flatten() else {
        return Err(stale("the P&L or equity that the loss budget needs is unknown"));
    };
    let already = facts.at_risk.map(|at_risk| at_risk.loss(case.account));
    notes.gauge("loss if every stop fills", Unit::Money, already.map(|loss| loss + more), budget);
    let detail = match already {
        Some(already) if already + more < budget => return Ok(()),
        Some(already) => format!(
            "being stopped out of everything would lose {}, and a loss of {budget} reaches a \
             limit; use a nearer stop or a smaller size, or tighten other stops",
            already + more
        ),
        None => "a position or a working entry has no stop that the broker has confirmed, which \
                 leaves no budget; give it one with set_exits, or close it"
            .to_owned(),
    };
    Err(ReasonCode::LossBudget.because(detail))
}

/// The two limits above, for a position whose stop moves away or goes. The facts count the change.
pub(super) fn loosened_stop(case: &Case, notes: &mut Notes) -> Verdict {
    if let Some(limit) = case.limits().max_risk_per_trade {
        let (spec, from) = (case.order.spec, case.entry_price()?);
        let at_risk = |stop| {
            AtRisk::position(
                spec.at(case.order.terms.instrument, stop),
                case.side(),
                case.qty(),
                from,
                stop,
            )
        };
        let loss = case.order.bracket.map(|it| at_risk(it.stop_loss).loss(case.account));
        risk_within(loss, limit)?;
    }
    if has_budget(case.limits()) { within_budget(case, notes, Money::ZERO) } else { Ok(()) }
}
