//! The config's own rules, and where each fact that they name comes from.

use pitguard_model::calendar::weekday_name;
use pitguard_model::refusal::{ReasonCode, Refusal};
use smol_str::ToSmolStr;

use super::{Case, Guardrail, Scope, Verdict, price, risk};
use crate::config::{Fact, FactValue, Rule};

const UNKNOWN: &str = "is unknown, so the rule blocks";

/// The verdict of one of the config's rules, or of a plug-in.
pub(super) fn verdict(guardrail: &dyn Guardrail, case: &Case) -> Verdict {
    let refuse = |why| ReasonCode::CustomRule.because(format!("rule {}: {why}", guardrail.name()));
    guardrail.check(case).map_err(refuse)
}

/// Whether `refusal` comes from a rule that could not read one of its facts.
pub(super) fn is_for_unknown(refusal: &Refusal) -> bool {
    refusal.detail.ends_with(UNKNOWN)
}

/// What the facts that `rule` reads depend on.
pub(super) fn scope(rule: &Rule) -> Scope {
    use Fact::*;
    let scopes = rule.block_when.iter().map(|comparison| match comparison.fact {
        OrderHasStop | OrderRisk => Scope::Stop,
        OrderQty | OrderSide | OrderType | OrderInstrument | OrderProduct | OrderValue
        | PositionQty | PositionSize => Scope::Order,
        OrderIsEntry | DayPnl | DayRealizedPnl | DayOrders | DayLosses | AccountEquity
        | TimeOfDay | TimeWeekday => Scope::Account,
    });
    scopes.max().unwrap_or(Scope::Account)
}

impl Guardrail for Rule {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self, case: &Case) -> Result<(), String> {
        let mut all_hold = true;
        for comparison in &self.block_when {
            let Some(value) = read(comparison.fact, case) else {
                return Err(format!("{} {UNKNOWN}", comparison.fact.name()));
            };
            all_hold &= comparison.holds(&value);
        }
        if !all_hold {
            return Ok(());
        }
        let comparisons: Vec<_> = self.block_when.iter().map(ToString::to_string).collect();
        Err(format!("it blocks when {}; change the order or wait", comparisons.join(" and ")))
    }
}

fn read(fact: Fact, case: &Case) -> Option<FactValue> {
    use FactValue::{Flag, Number, Text, Time};
    let (facts, terms) = (case.facts, &case.order.terms);
    let local = || case.account.calendar.local(facts.now);
    Some(match fact {
        Fact::OrderQty => Number(terms.qty.into()),
        Fact::OrderSide => Text(terms.side.to_smolstr()),
        Fact::OrderType => Text(terms.order_type.to_smolstr()),
        Fact::OrderInstrument => Text(terms.instrument.to_smolstr()),
        Fact::OrderProduct => Text(terms.instrument.root.to_smolstr()),
        Fact::OrderIsEntry => Flag(case.is_entry),
        Fact::OrderHasStop => Flag(case.order.bracket.is_some()),
        Fact::OrderValue => Number(price::value_of(case, terms.qty).ok()?.into()),
        Fact::OrderRisk if !case.is_entry => Number(0.into()),
        Fact::OrderRisk => Number(risk::loss_at_stop(case).ok()??.into()),
        Fact::PositionQty => Number(facts.exposure.position.into()),
        Fact::PositionSize => Number(facts.exposure.position.abs().into()),
        Fact::DayPnl => Number(facts.day.pnl?.into()),
        Fact::DayRealizedPnl => Number(facts.day.realized.into()),
        Fact::DayOrders => Number(facts.day.orders.into()),
        Fact::DayLosses => Number(facts.day.losses.into()),
        Fact::AccountEquity => Number(facts.equity?.into()),
        Fact::TimeOfDay => Time(local().time()),
        Fact::TimeWeekday => Text(weekday_name(local().weekday()).into()),
    })
}
