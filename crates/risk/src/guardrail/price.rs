//! Limits that need the market's price.

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Money, Qty};

use super::readiness::stale;
use super::{Case, Notes, Unit, Verdict};

pub(super) fn price_collar_pct(case: &Case, notes: &mut Notes) -> Verdict {
    let Some(collar) = case.limits().price_collar_pct else { return Ok(()) };
    let terms = &case.order.terms;
    for price in [terms.limit_price, terms.stop_price].into_iter().flatten() {
        let last = case.last()?;
        let (distance, band) = ((price - last).abs(), last.abs().percent(collar));
        notes.gauge("distance from the last price", Unit::Points, Some(distance), band);
        if distance > band {
            let (low, high) = (last - band, last + band);
            return Err(ReasonCode::PriceOutOfBand.because(format!(
                "{price} is more than {collar}% from the last price {last}; use a price from {low} to {high}"
            )));
        }
    }
    Ok(())
}

/// What `qty` is worth at the larger of the order's prices and the last price.
pub(super) fn value_of(case: &Case, qty: Qty) -> Result<Money, Refusal> {
    let terms = &case.order.terms;
    let own = [terms.limit_price, terms.stop_price].into_iter().flatten();
    let price = own.fold(case.last()?.abs(), |most, price| most.max(price.abs()));
    Ok(case.order.spec.value(qty, price))
}

pub(super) fn max_order_value(case: &Case, notes: &mut Notes) -> Verdict {
    let (limit, code) = (case.limits().max_order_value, ReasonCode::MaxOrderValue);
    worth_at_most(case, notes, "value of the order", case.qty(), limit, code)
}

pub(super) fn max_position_value(case: &Case, notes: &mut Notes) -> Verdict {
    let (limit, code) = (case.limits().max_position_value, ReasonCode::MaxPositionValue);
    worth_at_most(
        case,
        notes,
        "worst-case value of the position",
        case.worst_in_product(),
        limit,
        code,
    )
}

pub(super) fn max_position_pct(case: &Case, notes: &mut Notes) -> Verdict {
    let Some(pct) = case.for_entries(case.limits().max_position_pct) else { return Ok(()) };
    let equity = case
        .facts
        .equity
        .ok_or_else(|| stale("max_position_pct needs equity, which is unknown"))?;
    let (what, limit) = ("worst-case value of the position", equity.at_least_zero().percent(pct));
    worth_at_most(
        case,
        notes,
        what,
        case.worst_in_product(),
        Some(limit),
        ReasonCode::MaxPositionPct,
    )
    .map_err(|mut refusal| {
        refusal.detail += &format!(". One position may be {pct}% of the equity of {equity}");
        refusal
    })
}

fn worth_at_most(
    case: &Case,
    notes: &mut Notes,
    what: &'static str,
    qty: Qty,
    limit: Option<Money>,
    code: ReasonCode,
) -> Verdict {
    let Some(limit) = case.for_entries(limit) else { return Ok(()) };
    let value = if qty.is_zero() { Ok(Money::ZERO) } else { value_of(case, qty) };
    notes.gauge(what, Unit::Money, value.as_ref().ok().copied(), limit);
    match value? {
        value if value <= limit => Ok(()),
        value => Err(code.because(format!(
            "the {what} would be {value}, limit {limit}; ask for less (check_order gives the most that passes)"
        ))),
    }
}
