//! What the agent, the operator, the market and the clock can do.

use pitguard_core::request::{Call, Operation};
use pitguard_model::link::Brackets;
use pitguard_model::value::{Millis, OrderId, Price, Qty, Side, Terms};

use super::openings::ROLLS_AFTER;
use super::state::{ACCOUNT, State};
use crate::judge::{Rule, Verdict};
use crate::world::{Daemon, SECOND};

/// How far the price moves at a time, in points. That is 50 on one contract.
pub(super) const NEAR: i32 = 10;
/// A stop so far away that one contract fits the loss budget, and two do not.
pub(super) const FAR: i32 = 30;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Move {
    Place(Order),
    /// Puts the stops so many points from the price, against the position.
    SetStop(i32),
    SetTarget,
    /// Gives one contract a nearer target.
    SetPartTarget,
    Trail,
    /// Makes a resting order one larger, and brings its limit nearer to the price.
    Enlarge(OrderId, Qty, Price),
    Reduce(Qty),
    /// A batch that sells one and then buys one.
    SellThenBuy,
    /// A batch whose target is one contract.
    TargetOne,
    ReadBars,
    Cancel(OrderId),
    Close,
    Flatten,
    /// A `wait_for`, which must change nothing, and so is not followed.
    AskForNews,
    Kill,
    TradeByHand(Side),
    /// The price trades through so many points.
    Price(i32),
    Wait(Millis),
    /// Time passes until the trading day has rolled.
    DayRoll,
}

/// An order. Its prices are points from the last price, in the direction that its side gains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Order {
    side: Side,
    qty: Qty,
    limit: Option<i32>,
    stop: Option<i32>,
    stop_loss: Option<i32>,
    take_profit: Option<i32>,
}

impl Order {
    pub(super) const fn market(side: Side, qty: Qty) -> Self {
        Self { side, qty, limit: None, stop: None, stop_loss: None, take_profit: None }
    }

    pub(super) const fn buy(qty: i32) -> Self {
        Self::market(Side::Buy, Qty::whole(qty))
    }

    pub(super) const fn limit(self, points: i32) -> Self {
        Self { limit: Some(points), ..self }
    }

    const fn stop(self, points: i32) -> Self {
        Self { stop: Some(points), ..self }
    }

    pub(super) const fn stop_loss(self, points: i32) -> Self {
        Self { stop_loss: Some(points), ..self }
    }

    pub(super) const fn take_profit(self, points: i32) -> Self {
        Self { take_profit: Some(points), ..self }
    }

    fn fields(self, last: Price) -> String {
        let order_type = match (self.stop, self.limit) {
            (None, None) => "MARKET",
            (None, Some(_)) => "LIMIT",
            (Some(_), None) => "STOP",
            (Some(_), Some(_)) => "STOP_LIMIT",
        };
        let prices = [
            ("limit_price", self.limit),
            ("stop_price", self.stop),
            ("stop_loss", self.stop_loss),
            ("take_profit", self.take_profit),
        ];
        let prices = prices.into_iter().filter_map(|(key, points)| {
            Some(format!(r#","{key}":{}"#, last + self.side.signed(Price::whole(points?))))
        });
        let Self { side, qty, .. } = self;
        format!(r#""side":"{side}","qty":{qty},"order_type":"{order_type}","tif":"GTC""#)
            + &prices.collect::<String>()
    }
}

impl State<'_> {
    /// Every move that has something to act on.
    pub(super) fn moves(&self) -> Vec<Move> {
        let position = self.position();
        let mut moves: Vec<_> = self.entries().into_iter().map(Move::Place).collect();
        if let Some(closing) = Side::of(-position) {
            let (one, all) =
                (Order::market(closing, Qty::ONE), Order::market(closing, position.abs()));
            let reversal = Order::market(closing, position.abs() + Qty::whole(2));
            let orders = [
                one,
                all.stop(NEAR),
                all.limit(-NEAR),
                // Once the price has gone through its stop, this one cannot fill.
                one.stop(NEAR / 2).limit(-FAR),
                reversal.limit(-NEAR),
            ];
            moves.extend(orders.map(Move::Place));
            moves.extend([Move::SetStop(NEAR / 2), Move::SetStop(FAR), Move::SetTarget]);
            moves.push(Move::Trail);
            moves.extend((position.abs() > Qty::ONE).then_some(Move::SetPartTarget));
            moves.extend([Move::Reduce(Qty::ONE), Move::SellThenBuy, Move::Close]);
            moves.extend((position.abs() > Qty::ONE).then_some(Move::Reduce(position.abs())));
        }
        let working = self.world.books().working(ACCOUNT).map(|order| &order.report.order_id);
        let in_flight = self.world.submits_in_flight().map(|(_, submit)| &submit.order_id);
        moves.extend(working.chain(in_flight).cloned().map(Move::Cancel));
        let resting = self.world.books().working(ACCOUNT).filter(|it| it.stop_loss.is_some());
        moves.extend(resting.filter_map(|order| {
            let (id, terms) = (order.report.order_id.clone(), order.report.terms);
            let limit = terms.limit_price? + terms.side.signed(Price::whole(NEAR / 2));
            Some(Move::Enlarge(id, terms.qty + Qty::ONE, limit))
        }));
        moves.extend([Move::Flatten, Move::TradeByHand(Side::Buy), Move::TradeByHand(Side::Sell)]);
        moves.push(Move::AskForNews);
        moves.extend((!self.world.judge.is_killed).then_some(Move::Kill));
        moves.extend([Move::TargetOne, Move::ReadBars]);
        moves.extend([Move::Price(NEAR), Move::Price(-NEAR)]);
        // The longer wait outlasts one timeout.
        let timeouts = self.world.plan.timeouts;
        let longer = Millis::seconds(timeouts.ack_s.max(timeouts.protect_within_s)) + SECOND;
        moves.extend([Move::Wait(SECOND), Move::Wait(longer)]);
        moves.extend((self.world.now.mono < ROLLS_AFTER).then_some(Move::DayRoll));
        moves
    }

    /// Without `require_stop`, those that lack a stop can pass too.
    fn entries(&self) -> [Order; 9] {
        let sell_two = Order::market(Side::Sell, Qty::whole(2));
        [
            Order::buy(1),
            Order::buy(2).limit(-NEAR),
            Order::buy(1).stop_loss(-FAR),
            Order::buy(2).stop_loss(-NEAR).take_profit(NEAR),
            Order::buy(2).limit(-NEAR).stop_loss(-2 * NEAR),
            Order::buy(1).stop(NEAR).stop_loss(0),
            // Its limit is through the market, and its stop is only just inside the limit.
            Order::buy(1).limit(NEAR).stop_loss(NEAR - 1),
            sell_two.stop_loss(-NEAR),
            sell_two.limit(-NEAR),
        ]
    }

    /// Makes a move. Says whether it changed anything, which a refused request does not.
    pub(super) fn make_move(&mut self, step: &Move) -> Verdict<bool> {
        // No two moves are simultaneous, so the times of their fills tell which came first.
        self.world.sleep(Millis(1));
        if let Some((operation, fields)) = self.request(step) {
            if operation.hints().read_only {
                return self.read(operation, &fields).map(|()| false);
            }
            let before = self.world.daemon.progress();
            self.call(operation, &fields)?;
            return Ok(self.world.daemon.progress() != before);
        }
        let (now, price, world) = (self.world.now, self.price(), &mut self.world);
        match *step {
            Move::Kill => {
                world.judge.is_killed = true;
                world
                    .daemon
                    .engine_mut()
                    .into_iter()
                    .for_each(|it| it.kill(now, "operator", "", false));
            }
            Move::TradeByHand(side) => {
                world.trade_by_hand(
                    ACCOUNT,
                    Terms::market(self.listing.instrument, side, Qty::ONE),
                )?;
            }
            Move::Price(points) => {
                world.move_price(self.listing, price + Price::whole(points), true)?
            }
            Move::Wait(time) => self.waits_until = now.mono + time,
            Move::DayRoll => self.waits_until = ROLLS_AFTER + SECOND,
            _ => {}
        }
        world.commit().map(|()| true)
    }

    /// Asks a question and lets the broker answer it, which must leave the state as it was.
    fn read(&mut self, operation: Operation, fields: &str) -> Verdict {
        self.world.daemon.tick(self.world.now);
        self.world.commit()?;
        while self.proceed()? {}
        let state = |it: &Self| it.world.daemon.engine().map(|engine| engine.state().clone());
        let before = state(self);
        self.call(operation, fields)?;
        while self.proceed()? {}
        Rule::ReadsChangeNothing
            .holds(state(self) == before, || format!("{operation} changed the state"))
    }

    pub(super) fn call(&mut self, operation: Operation, fields: &str) -> Verdict {
        let body = format!(r#"{{"account":"{ACCOUNT}",{fields}}}"#);
        self.world.daemon.call(self.world.now, Call::from_json(operation, body.as_bytes()));
        self.world.commit()
    }

    pub(super) fn describe_move(&self, step: &Move) -> String {
        if let Some((operation, fields)) = self.request(step) {
            let fields = fields.replace(&self.instrument_field(), "").replace('"', "");
            let fields = fields.trim_start_matches(',').replace(',', " ").replace(':', "=");
            return format!("the agent asks {} {fields}", operation.name());
        }
        match step {
            Move::TradeByHand(side) => format!("someone trades by hand: {side} 1"),
            Move::Price(points) => {
                format!("the price goes to {}", self.price() + Price::whole(*points))
            }
            Move::Wait(time) => format!("{time} pass"),
            Move::DayRoll => "time passes until the day has rolled".to_owned(),
            _ => "the operator engages the kill switch".to_owned(),
        }
    }

    /// The operation and the fields of a move that is the agent's.
    fn request(&self, step: &Move) -> Option<(Operation, String)> {
        let held = Side::of(self.position()).unwrap_or(Side::Buy);
        let at = |points| self.price() + held.signed(Price::whole(points));
        let about = |fields: String| format!("{},{fields}", self.instrument_field());
        Some(match step {
            Move::Place(order) => {
                let broker = self.world.plan.profile.capabilities();
                let pairs_exits = broker.oco || broker.brackets != Brackets::None;
                let order =
                    Order { take_profit: order.take_profit.filter(|_| pairs_exits), ..*order };
                (Operation::PlaceOrder, about(order.fields(self.price())))
            }
            Move::SetStop(points) => {
                (Operation::SetExits, about(format!(r#""stop_loss":{}"#, at(-points))))
            }
            Move::SetTarget => {
                (Operation::SetExits, about(format!(r#""take_profit":{}"#, at(2 * NEAR))))
            }
            Move::SetPartTarget => {
                (Operation::SetExits, about(format!(r#""qty":1,"take_profit":{}"#, at(NEAR))))
            }
            Move::Trail => (Operation::SetExits, about(format!(r#""trail":{NEAR}"#))),
            Move::Enlarge(id, qty, limit) => (
                Operation::ModifyOrder,
                format!(r#""order_id":"{id}","qty":{qty},"limit_price":{limit}"#),
            ),
            Move::Reduce(qty) => (Operation::ReducePosition, about(format!(r#""qty":{qty}"#))),
            Move::SellThenBuy => {
                let one = format!(r#""ticker":"{}","qty":1"#, self.listing.name);
                let stop = self.price() - Price::whole(NEAR);
                let actions = format!(
                    r#"{{"action":"sell",{one}}},{{"action":"buy",{one},"stop_loss":{stop}}}"#
                );
                (Operation::SubmitActions, format!(r#""actions":[{actions}],"dry_run":false"#))
            }
            Move::AskForNews => (Operation::WaitFor, about(r#""seconds":0"#.to_owned())),
            Move::TargetOne => {
                let (name, stop) = (self.listing.name, self.price() - Price::whole(NEAR));
                let target = format!(
                    r#"{{"action":"target","ticker":"{name}","pct":75,"stop_loss":{stop}}}"#
                );
                (Operation::SubmitActions, format!(r#""actions":[{target}],"dry_run":false"#))
            }
            Move::ReadBars => {
                (Operation::GetBars, about(r#""interval":"1m","limit":1"#.to_owned()))
            }
            Move::Cancel(id) => (Operation::CancelOrder, format!(r#""order_id":"{id}""#)),
            Move::Close => (Operation::ClosePosition, self.instrument_field()),
            Move::Flatten => (Operation::FlattenAccount, r#""reason":"enough""#.to_owned()),
            _ => return None,
        })
    }

    pub(super) fn instrument_field(&self) -> String {
        format!(r#""instrument":"{}""#, self.listing.name)
    }

    fn position(&self) -> Qty {
        self.world.books().position(ACCOUNT, self.listing.instrument)
    }

    fn price(&self) -> Price {
        self.world.judge.price(self.listing.instrument).unwrap_or(self.listing.opening)
    }
}
