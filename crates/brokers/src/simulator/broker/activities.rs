//! What a split, a rename or a movement of cash does to one account.

use pitguard_model::link::{self, ActivityKind, BridgeFrame};
use pitguard_model::value::{Instrument, Money, Price, Qty, Ratio};

use super::Broker;
use crate::simulator::activity::{Notice, RestingOrders};
use crate::simulator::books::{Holding, Order};
use crate::simulator::saved::Posting;

impl Broker<'_> {
    pub(crate) fn split(
        &mut self,
        stock: Instrument,
        ratio: Ratio,
        orders: RestingOrders,
        notice: Notice,
    ) {
        let Ratio { new: new_shares, old: old_shares } = ratio;
        let kind = ActivityKind::Split { instrument: stock, old_shares, new_shares };
        if let Some(held) = self.begin_corporate_action(stock, kind, notice) {
            self.post(Posting::Holding(stock, Holding { qty: ratio.of_qty(held.qty), ..held }));
        }
        for id in self.working_ids(|order| order.report.terms.instrument == stock) {
            match orders {
                RestingOrders::Keep => {}
                RestingOrders::Cancel => self.cancel_now(&id, "the stock was split"),
                RestingOrders::Adjust => {
                    let order = self.account.books.working_order(&id).cloned();
                    match order.and_then(|order| self.adjusted(order, ratio)) {
                        Some(order) => self.update(order),
                        None => self.cancel_now(&id, "the split left nothing of it"),
                    }
                }
            }
        }
    }

    pub(crate) fn rename(&mut self, stock: Instrument, to: Instrument, notice: Notice) {
        let kind = ActivityKind::Rename { instrument: stock, new_instrument: to };
        if let Some(held) = self.begin_corporate_action(stock, kind, notice) {
            self.post(Posting::Holding(stock, Holding { qty: Qty::ZERO, ..held }));
            self.post(Posting::Holding(to, held));
        }
        let working = self.account.books.working().cloned();
        for mut order in Vec::from_iter(working.filter(|it| it.report.terms.instrument == stock)) {
            order.report.terms.instrument = to;
            self.update(order);
        }
    }

    /// Fails with the account's cash if that does not cover a withdrawal.
    pub(crate) fn move_cash(&mut self, amount: Money, notice: Notice) -> Result<(), Money> {
        let cash = self.account.cash();
        if amount < Money::ZERO && cash < -amount {
            return Err(cash);
        }
        self.roll_day();
        self.post(Posting::Balance(self.account.balance() + amount));
        self.announce(ActivityKind::Cash { amount }, notice);
        self.send_state();
        Ok(())
    }

    /// Announces `kind` if the account has a position or an order in `stock`, and gives the position.
    fn begin_corporate_action(
        &mut self,
        stock: Instrument,
        kind: ActivityKind,
        notice: Notice,
    ) -> Option<Holding> {
        self.roll_day();
        let books = &self.account.books;
        let held = books.holdings().get(&stock).copied();
        if held.is_some() || books.working().any(|order| order.report.terms.instrument == stock) {
            self.let_positions_lag();
            self.announce(kind, notice);
        }
        held
    }

    fn announce(&mut self, kind: ActivityKind, notice: Notice) {
        if notice == Notice::Reported {
            let activity_id = self.shared.new_id();
            let activity = link::Activity { activity_id, time: self.now.wall, kind };
            self.post(Posting::Activity(activity.clone()));
            self.send_report(BridgeFrame::Activity { account: self.name(), activity });
        }
    }

    /// `order` after a split, with its prices on the nearest tick, unless nothing is left of it.
    /// What it has filled stays as it was reported.
    fn adjusted(&self, mut order: Order, ratio: Ratio) -> Option<Order> {
        let stock = order.report.terms.instrument;
        let spec = self.spec(stock)?;
        let unfilled = Some(ratio.of_qty(order.unfilled())).filter(|qty| qty.is_positive())?;
        let terms = &mut order.report.terms;
        terms.qty = order.report.filled_qty + unfilled;
        let exits = [&mut order.stop_loss, &mut order.take_profit, &mut order.legs_from];
        let prices = [&mut terms.limit_price, &mut terms.stop_price].into_iter().chain(exits);
        for price in prices.flatten() {
            let exact = ratio.of_price(*price);
            let tick = spec.tick_at(stock, exact);
            *price = nearest(exact, tick).max(tick);
        }
        Some(order)
    }
}

fn nearest(price: Price, tick: Price) -> Price {
    let below = price.round_down_to(tick);
    if (price - below).times(2) < tick { below } else { below + tick }
}
