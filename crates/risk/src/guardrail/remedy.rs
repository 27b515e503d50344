//! The size and the stop that would pass, for an order that risks too much.

use pitguard_model::value::{Price, Qty, Rounding, Side};

use super::Case;

/// Says what would pass in place of an entry, of which a size and a stop do if they `fit`.
pub(super) fn for_entry(case: &Case, fit: impl Fn(Qty, Price) -> bool) -> String {
    let (qty, step) = (case.qty(), case.account.qty_step);
    let Some(stop) = case.order.bracket.map(|bracket| bracket.stop_loss) else {
        return NOTHING_NEARER.to_owned();
    };
    let size = last_that(qty.steps(step), |steps| fit(step.times(steps), stop));
    let terms = &case.order.terms;
    // A stop entry waits for the market to come to it. Any other may fill where the market is now.
    let entry = [terms.limit_price, terms.stop_price.or(exit_price(case))];
    let furthest = |qty| furthest_stop(case, entry, |stop| fit(qty, stop));
    match (size.map(|steps| step.times(steps)), furthest(qty)) {
        (Some(size), Some(nearer)) => format!(
            "qty {size} would pass with this stop, and so would qty {qty} with stop_loss {nearer}"
        ),
        (Some(size), None) => format!("qty {size} would pass with this stop"),
        (None, Some(nearer)) => format!("qty {qty} would pass with stop_loss {nearer}"),
        (None, None) => furthest(step).filter(|_| step < qty).map_or_else(
            || NOTHING_NEARER.to_owned(),
            |nearer| format!("qty {step} would pass with stop_loss {nearer}"),
        ),
    }
}

const NOTHING_NEARER: &str =
    "no smaller size or nearer stop would pass; tighten other stops or reduce a position";

/// Says how far the stop of a position may go, given the stops that `fit`.
pub(super) fn for_position(case: &Case, fit: impl Fn(Price) -> bool) -> String {
    match furthest_stop(case, [exit_price(case), None], fit) {
        Some(stop) => format!("stop_loss {stop} would pass"),
        None => "leave the stop where it is, or reduce the position".to_owned(),
    }
}

/// Where what the order holds could be sold, or bought back. A stop there would trigger at once.
fn exit_price(case: &Case) -> Option<Price> {
    case.facts.quote.and_then(|quote| quote.touch(case.side().opposite()).or(quote.last))
}

/// Of the stops between the order's own and the nearest of the `bounds`, the furthest that fits.
fn furthest_stop(
    case: &Case,
    bounds: [Option<Price>; 2],
    fit: impl Fn(Price) -> bool,
) -> Option<Price> {
    let (side, spec, instrument) = (case.side(), case.order.spec, case.order.terms.instrument);
    let asked = case.order.bracket?.stop_loss;
    let bound = bounds.into_iter().flatten().min_by_key(|bound| side.signed(*bound))?;
    let tick = spec.tick_at(instrument, asked.min(bound));
    let outward = if side == Side::Buy { Rounding::Down } else { Rounding::Up };
    let stop = |ticks| spec.round(instrument, bound - side.signed(tick.times(ticks)), outward);
    last_that(side.signed(bound - asked).steps(tick), |ticks| fit(stop(ticks))).map(stop)
}

/// The largest number from 1 to `most` that `passes`, where all below one that passes do too.
pub fn last_that(most: i64, passes: impl Fn(i64) -> bool) -> Option<i64> {
    let (mut good, mut bad) = (0, most.saturating_add(1));
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        *(if passes(middle) { &mut good } else { &mut bad }) = middle;
    }
    (good > 0).then_some(good)
}
