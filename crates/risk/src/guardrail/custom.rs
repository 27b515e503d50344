//! The config's own rules, and where each fact that they name comes from.

use pitguard_model::calendar::weekday_name;
use smol_str::ToSmolStr;

use super::{Case, Guardrail, price, risk};
use crate::config::{Fact, FactValue, Rule};

impl Guardrail for Rule {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self, case: &Case) -> Result<(), String> {
        let mut all_hold = true;
        for comparison in &self.block_when {
            let Some(value) = read(comparison.fact, case) else {
                return Err(format!("{} is unknown, so the rule blocks", comparison.fact.name()));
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
