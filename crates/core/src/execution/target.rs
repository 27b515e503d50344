//! What a batch's targets come to. All are sized at once, from one reading of equity.

use std::collections::BTreeMap;

use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Millis, Money, Percent, Qty, Side};
use pitguard_risk::guardrail::commands_go_through;

use crate::context::AccountRef;
use crate::request::{Action, Target};

/// The order that meets a target, or none if it is met already.
pub(super) type Sizing = Result<Option<(Side, Qty)>, Refusal>;

/// Sizes each target, by its place among `actions`.
pub(super) fn size_all(account: AccountRef, actions: &[Action]) -> BTreeMap<usize, Sizing> {
    let targets = || {
        actions.iter().enumerate().filter_map(|(index, action)| match action {
            Action::Target(target) => Some((index, target)),
            _ => None,
        })
    };
    let total: Percent = targets().map(|(_, target)| target.pct).sum();
    let would_sell = |(_, target): (usize, &Target)| {
        wanted(account, target, Side::Sell)
            .is_ok_and(|wanted| wanted < surely_held(account, target))
    };
    let are_fractions = total <= Percent::ONE && targets().any(would_sell);
    let size = |target: &Target| {
        let instrument = target.instrument;
        if are_fractions {
            return Err(ReasonCode::InvalidPct.because(format!(
                "the targets add up to {total}% of equity and would sell, so they look like \
                 fractions; write 25 for a quarter, or use a sell"
            )));
        }
        if actions.iter().filter(|other| other.instrument() == Some(instrument)).count() > 1 {
            return Err(ReasonCode::InvalidRequest.because(format!(
                "another action is about {instrument} too; a target must be its ticker's only one"
            )));
        }
        size(account, target)
    };
    targets().map(|(index, target)| (index, size(target))).collect()
}

/// A buy is sized at the ask and a sell at the bid, so the spread alone makes no trade.
fn size(account: AccountRef, target: &Target) -> Sizing {
    let (instrument, step) = (target.instrument, account.settings.qty_step);
    let (least, most) = (wanted(account, target, Side::Buy)?, wanted(account, target, Side::Sell)?);
    if least.min(most).is_zero() {
        return Err(ReasonCode::OrderTooSmall.because(format!(
            "{}% of equity is less than {step} {instrument}, the smallest size; ask for more, or \
             use a sell to hold none",
            target.pct
        )));
    }
    if account.exposure(instrument).held_against(Side::Buy).is_positive() {
        return Err(ReasonCode::OpposingEntry.because(format!(
            "a target is a long holding, and {instrument} is held short; close that first"
        )));
    }
    let orders = [
        (Side::Sell, surely_held(account, target) - most),
        (Side::Buy, least - soon_held(account, target)),
    ];
    let on_step = orders.map(|(side, qty)| (side, qty.round_down_to(step)));
    Ok(on_step.into_iter().find(|(_, qty)| qty.is_positive()))
}

/// The holding that is the target's share of equity, where an order on `side` would trade.
fn wanted(account: AccountRef, target: &Target, side: Side) -> Result<Qty, Refusal> {
    let (instrument, worth) = (target.instrument, equity(account)?.percent(target.pct));
    let price = account.touch(instrument, side).filter(|price| price.is_positive());
    let exact =
        price.and_then(|price| worth.buys(price, target.spec.point_value)).ok_or_else(|| {
            ReasonCode::StaleQuote.because(format!(
            "a target needs a fresh bid and ask for {instrument}; retry once get_quote shows them. \
             A sell needs neither"
        ))
        })?;
    Ok(exact.min(Qty::MAX_ORDER).round_down_to(account.settings.qty_step))
}

fn equity(account: AccountRef) -> Result<Money, Refusal> {
    commands_go_through(account.sync.link_state())?;
    let is_fresh = account.is_ready() && account.sync.has_current_report();
    account.equity().filter(|equity| is_fresh && equity.is_positive()).ok_or_else(|| {
        ReasonCode::StaleAccountState
            .because("a target needs fresh equity above 0; retry once get_account_state shows it. A sell needs none")
            .retry_after(Millis::seconds(1))
    })
}

/// The long position, less the market sells that are on their way.
fn surely_held(account: AccountRef, target: &Target) -> Qty {
    account.exposure(target.instrument).reducible(Side::Sell)
}

/// The position once every market order has filled, with the buys that wait for the operator.
fn soon_held(account: AccountRef, target: &Target) -> Qty {
    let orders = account.ledger.orders.open_in(target.instrument);
    let for_approval = orders
        .filter(|it| it.state.is_held() && it.terms.is_market() && it.terms.side == Side::Buy);
    account.exposure(target.instrument).after_market_orders(Side::Buy)
        + for_approval.map(|it| it.terms.qty).sum()
}
