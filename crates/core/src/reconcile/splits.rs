//! Recognising a split that no bridge has reported.

use pitguard_model::link::PositionReport;
use pitguard_model::value::{Price, Qty, Ratio, Side};

use crate::account::AccountLedger;

/// The split that would explain why `report` differs from the ledger, whose last mark is `mark`.
///
/// A trade changes what a position cost, and a split does not. Where the broker counts the cost in
/// another way, or pays a fraction of a share in cash, the mark must have moved as well.
pub(super) fn apparent_split(
    ledger: &AccountLedger,
    mark: Option<Price>,
    report: &PositionReport,
) -> Option<Ratio> {
    let stock = Some(report.instrument).filter(|it| it.is_stock())?;
    let holding = ledger.positions.holding(stock)?;
    let (booked, reported) = (holding.qty(), report.qty);
    let lacks_a_fill = ledger.orders.open_in(stock).any(|it| it.fills.unbooked().is_positive());
    if booked == reported || lacks_a_fill || Side::of(booked)? != Side::of(reported)? {
        return None;
    }
    let by_size = Ratio { new: reported.abs(), old: booked.abs() };
    let costs = holding.avg_price().zip(stock.real_price(report.avg_price));
    let marks = mark.zip(stock.real_price(report.mark));
    // Whether a price has gone where the ratio would take it, and not stayed where it was.
    let follows = |ratio: Ratio, (before, after): (Price, Price)| {
        (after - ratio.of_price(before)).abs() < (after - before).abs()
    };
    let Some((ours, theirs)) = costs else {
        return marks.is_some_and(|marks| follows(by_size, marks)).then_some(by_size);
    };
    let miss = (theirs - by_size.of_price(ours)).abs();
    if miss.times(10) < (theirs - ours).abs() && miss.times(50) < theirs {
        return Some(by_size);
    }
    let by_cost = Ratio::of_prices(ours, theirs);
    let paid_out = by_cost.of_qty(by_size.old) - by_size.new;
    // No trade adds shares for less than nothing, and no reverse split is smaller than 2-for-3.
    let is_split_like = match by_size.new > by_size.old {
        true => paid_out >= Qty::ZERO,
        false => theirs.times(2) >= ours.times(3),
    };
    let leaves_a_fraction = is_split_like && paid_out.abs() < Qty::ONE;
    let ratio = if leaves_a_fraction { by_cost } else { by_size };
    (follows(ratio, (ours, theirs)) && marks.is_some_and(|it| follows(ratio, it))).then_some(ratio)
}
