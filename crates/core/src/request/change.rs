//! Reads `modify_order`, whose prices mean something only beside the order that it names.

use jiff::civil::Date;
use pitguard_model::order::{Order, Proposal};
use pitguard_model::refusal::ReasonCode::{InvalidPrice, MissingField};
use pitguard_model::refusal::Refusal;
use pitguard_model::value::{Bracket, OrderId, Price, Qty, Terms};
use pitguard_risk::config::AccountConfig;
use serde::Serialize;
use serde_json::json;

use super::field::{CHANGED_LIMIT, CHANGED_QTY, CHANGED_STOP, CHANGED_TARGET, CHANGED_TRIGGER};
use super::object::Object;
use super::order::{self, ParseContext};

/// What an agent would change in one order. What it leaves out stays.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The order.
    pub order_id: OrderId,
    qty: Option<Qty>,
    limit_price: Option<Price>,
    stop_price: Option<Price>,
    stop_loss: Option<Price>,
    take_profit: Option<Price>,
}

impl Change {
    pub(super) fn read(args: &Object, order_id: OrderId) -> Result<Self, Refusal> {
        let qty = args.get(&CHANGED_QTY).as_ref().map(order::qty).transpose()?;
        let price = |field| args.get(field).as_ref().map(order::bare_price).transpose();
        let (limit_price, stop_price) = (price(&CHANGED_LIMIT)?, price(&CHANGED_TRIGGER)?);
        let (stop_loss, take_profit) = (price(&CHANGED_STOP)?, price(&CHANGED_TARGET)?);
        if qty.is_none() && limit_price.or(stop_price).or(stop_loss).or(take_profit).is_none() {
            return Err(MissingField.because(
                "give at least one of `qty`, `limit_price`, `stop_price`, `stop_loss` and `take_profit`",
            ));
        }
        Ok(Self { order_id, qty, limit_price, stop_price, stop_loss, take_profit })
    }

    /// The order that it makes of `order`, read as `place_order` would read that.
    pub(crate) fn made_to(
        &self,
        order: &Order,
        account: &AccountConfig,
        today: Date,
    ) -> Result<Proposal, Refusal> {
        let Terms { instrument, side, qty, order_type, limit_price, stop_price } = order.terms;
        for (name, new, old) in [
            ("limit_price", self.limit_price, limit_price),
            ("stop_price", self.stop_price, stop_price),
        ] {
            if new.is_some() && old.is_none() {
                return Err(InvalidPrice.because(format!(
                    "a {order_type} order has no {name}; for another type, cancel it and place a new one"
                )));
            }
        }
        let (stop_loss, take_profit) = order
            .bracket
            .map(|Bracket { stop_loss, take_profit }| (stop_loss, take_profit))
            .unzip();
        let whole = json!({
            "instrument": instrument, "side": side, "order_type": order_type, "tif": order.tif,
            "qty": self.qty.unwrap_or(qty),
            "limit_price": self.limit_price.or(limit_price),
            "stop_price": self.stop_price.or(stop_price),
            "stop_loss": self.stop_loss.or(stop_loss),
            "take_profit": self.take_profit.or(take_profit.flatten()),
        });
        let whole = whole.to_string();
        order::proposal(&Object::parse(&whole, "the order")?, || {
            Ok(ParseContext { account, today })
        })
    }
}
