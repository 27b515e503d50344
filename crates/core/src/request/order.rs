//! Reads the sizes and prices of an order.

use jiff::civil::Date;
use pitguard_model::contracts::AssetClass;
use pitguard_model::order::Proposal;
use pitguard_model::refusal::ReasonCode::{InvalidInstrument, InvalidPrice, InvalidQty};
use pitguard_model::refusal::Refusal;
use pitguard_model::value::{
    Bracket, Expiry, Instrument, OrderType, Price, Qty, Rounding, Side, Spec, Terms, Tif,
};
use pitguard_risk::config::AccountConfig;

use super::PositionRef;
use super::field::{
    Field, INSTRUMENT, LIMIT_PRICE, ORDER_TYPE, QTY, SIDE, STOP_LOSS, STOP_PRICE, TAKE_PROFIT, TIF,
};
use super::object::{Arg, Object};

/// What an account's instruments, sizes and prices are read against.
#[derive(Clone, Copy)]
pub(super) struct ParseContext<'a> {
    pub(super) account: &'a AccountConfig,
    pub(super) today: Date,
}

impl ParseContext<'_> {
    /// One contract or stock, and its spec in the account's currency.
    pub(super) fn instrument(self, arg: &Arg) -> Result<(Instrument, Spec), Refusal> {
        let AccountConfig { asset_class, contracts, .. } = self.account;
        let (instrument, _) = contracts.read(*asset_class, instrument_name(arg)?, self.today)?;
        Ok((instrument, self.account.valuation(instrument)?))
    }

    /// The position that `arg` names. Getting out of one needs no point value and no rate.
    pub(super) fn position(self, arg: &Arg) -> Result<PositionRef, Refusal> {
        let class = self.account.asset_class;
        let named = self.account.contracts.read_held(class, instrument_name(arg)?, self.today)?;
        let is_bare_root = class == AssetClass::Futures
            && named.expiry.is_none()
            && self.account.contracts.product(named.root).is_some();
        Ok(if is_bare_root {
            PositionRef::Product(named.root)
        } else {
            PositionRef::Instrument(named)
        })
    }

    /// An instrument and a spec that have the tick grid of `position`.
    pub(super) fn grid_of(self, position: PositionRef) -> Result<(Instrument, Spec), Refusal> {
        let instrument = match position {
            PositionRef::Instrument(instrument) => instrument,
            // Every expiry of a product has the same grid.
            PositionRef::Product(root) => {
                Instrument { root, expiry: Some(Expiry::holding(self.today)) }
            }
        };
        Ok((instrument, self.account.contracts.listing(self.account.asset_class, instrument)?.spec))
    }

    pub(super) fn on_step(self, qty: Qty) -> Result<Qty, Refusal> {
        let step = self.account.qty_step;
        if !qty.is_multiple_of(step) {
            let detail = format!("qty {qty} is not a multiple of this account's step of {step}");
            return Err(InvalidQty.because(detail));
        }
        Ok(qty)
    }

    /// The price in `field`, which must lie on the tick grid of `instrument`.
    pub(super) fn price(
        self,
        args: &Object,
        field: &'static Field,
        (instrument, spec): (Instrument, Spec),
    ) -> Result<Option<Price>, Refusal> {
        let Some(arg) = args.get(field) else { return Ok(None) };
        let price = any_price(&arg, instrument)?;
        let tick = spec.tick_at(instrument, price);
        if !price.is_multiple_of(tick) {
            let [below, above] =
                [Rounding::Down, Rounding::Up].map(|way| price.round_to(tick, way));
            let off = format!("is off the tick grid of {tick}; use {below} or {above}");
            return Err(InvalidPrice.because(arg.is(off)));
        }
        Ok(Some(price))
    }

    /// The exits of an entry on `side`, which must lie either side of each of its own `prices`.
    pub(super) fn bracket(
        self,
        args: &Object,
        traded: (Instrument, Spec),
        side: Side,
        prices: [Option<Price>; 2],
    ) -> Result<Option<Bracket>, Refusal> {
        let stop_loss = self.price(args, &STOP_LOSS, traded)?;
        let take_profit = self.price(args, &TAKE_PROFIT, traded)?;
        let Some(stop_loss) = stop_loss else {
            let alone = || InvalidPrice.because("take_profit needs a stop_loss; give both");
            return take_profit.map_or(Ok(None), |_| Err(alone()));
        };
        let ordered = |(worse_name, worse), (better_name, better): (&str, Price)| {
            let way = if side == Side::Buy { "below" } else { "above" };
            side.signed(better - worse).is_positive().then_some(()).ok_or_else(|| {
                InvalidPrice.because(format!(
                    "on a {side}, {worse_name} {worse} must be {way} {better_name} {better}"
                ))
            })
        };
        let stop = ("stop_loss", stop_loss);
        let target = take_profit.map(|price| ("take_profit", price));
        for entry in prices.into_iter().flatten().map(|price| ("the entry's price", price)) {
            ordered(stop, entry)?;
            target.map_or(Ok(()), |target| ordered(entry, target))?;
        }
        target.map_or(Ok(()), |target| ordered(stop, target))?;
        Ok(Some(Bracket { stop_loss, take_profit }))
    }
}

fn instrument_name<'a>(arg: &'a Arg) -> Result<&'a str, Refusal> {
    if !arg.is_text {
        return Err(InvalidInstrument.because(arg.is("must be text")));
    }
    arg.name().map_err(|refusal| InvalidInstrument.because(refusal.detail))
}

/// A price, before it is held against an instrument.
pub(super) fn bare_price(arg: &Arg) -> Result<Price, Refusal> {
    arg.text.parse().map_err(|error| InvalidPrice.because(arg.is(error)))
}

/// A price of `instrument`, on its tick grid or off it.
pub(super) fn any_price(arg: &Arg, instrument: Instrument) -> Result<Price, Refusal> {
    let price = bare_price(arg)?;
    // Futures can trade below zero, as crude has.
    if price.is_zero() || (instrument.is_stock() && !price.is_positive()) {
        return Err(InvalidPrice.because(arg.is("is no price; leave out a price that is unused")));
    }
    Ok(price)
}

/// A size, before it is held against an account's step.
pub(super) fn qty(arg: &Arg) -> Result<Qty, Refusal> {
    let qty: Qty = arg.text.parse().map_err(|error| InvalidQty.because(arg.is(error)))?;
    if !qty.is_positive() || qty > Qty::MAX_ORDER {
        let range = format!("must be above 0 and at most {}", Qty::MAX_ORDER);
        return Err(InvalidQty.because(arg.is(range)));
    }
    Ok(qty)
}

/// Reads `place_order`'s arguments. `context` is asked for only after what needs no account.
pub(super) fn proposal<'a>(
    args: &Object,
    context: impl FnOnce() -> Result<ParseContext<'a>, Refusal>,
) -> Result<Proposal, Refusal> {
    use OrderType::{Limit, Market, Stop, StopLimit};
    let side = args.require(&SIDE)?.word([Side::Buy, Side::Sell])?;
    let order_type = args.get(&ORDER_TYPE).map(|arg| arg.word([Market, Limit, Stop, StopLimit]));
    let order_type = order_type.unwrap_or(Ok(Market))?;
    let tif = args.get(&TIF).map_or(Ok(Tif::Day), |arg| arg.word([Tif::Day, Tif::Gtc]))?;
    let qty = qty(&args.require(&QTY)?)?;

    let context = context()?;
    let qty = context.on_step(qty)?;
    let (instrument, spec) = context.instrument(&args.require(&INSTRUMENT)?)?;
    let price = |field: &'static Field, own_type: OrderType| {
        let (price, name) = (context.price(args, field, (instrument, spec))?, field.name);
        match (price, [own_type, StopLimit].contains(&order_type)) {
            (None, true) => Err(format!("a {order_type} order needs a {name}")),
            (Some(_), false) => Err(format!(
                "a {order_type} order has no {name}; leave it out, or set order_type to \
                 {own_type} or {StopLimit}"
            )),
            _ => Ok(price),
        }
        .map_err(|detail| InvalidPrice.because(detail))
    };
    let (limit_price, stop_price) = (price(&LIMIT_PRICE, Limit)?, price(&STOP_PRICE, Stop)?);
    let bracket = context.bracket(args, (instrument, spec), side, [limit_price, stop_price])?;
    let terms = Terms { instrument, side, qty, order_type, limit_price, stop_price };
    Ok(Proposal { terms, tif, bracket, spec })
}
