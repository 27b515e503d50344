//! `submit_actions`: sizing each element, and sending it down the path of any other order.

use std::collections::BTreeMap;

use pitguard_model::contracts::AssetClass;
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Money, OrderId, Percent, Price, Qty, Side, Size};
use pitguard_risk::guardrail::link_refusal;

use super::Outbox;
use super::receipt::batch_verdict;
use super::reduce::Bought;
use super::turn::{Standing, Turn};
use crate::outcome::{Outcome, Receipt, Status, Subject};
use crate::record::{Decision, Record};
use crate::request::{Action, Trade};

/// What the earlier elements leave to the later ones.
struct Purse {
    /// Unknown once an element that moves it has no price.
    cash: Option<Money>,
    bought: BTreeMap<Instrument, Bought>,
    /// The sells that could not be sent at once. No buy may overtake them.
    unsent_sells: Vec<OrderId>,
}

impl Standing<'_> {
    fn touch(&self, instrument: Instrument, side: Side) -> Option<Price> {
        self.fresh_quote(instrument)?.touch(side)
    }

    /// The broker's cash, less what our unfilled stock purchases will take. It is unknown until
    /// an account state has followed the last fill.
    fn free_cash(&self) -> Option<Money> {
        let spends = self.account.asset_class == AssetClass::Equities;
        let buys =
            self.book.orders.open().filter(|order| {
                spends && order.role == Role::Entry && order.terms.side == Side::Buy
            });
        let cost = buys.map(|buy| {
            let price = buy
                .terms
                .price()
                .or(buy.expected_price)
                .or(self.touch(buy.terms.instrument, Side::Buy))?;
            Some(self.spec(buy.terms.instrument)?.value(buy.unfilled(), price))
        });
        let cash =
            self.live.cash.filter(|_| self.is_ready() && self.live.current_report().is_some())?;
        Some(cash - cost.sum::<Option<Money>>()?)
    }

    /// The quantity that `pct` stands for, before rounding.
    fn share(&self, trade: &Trade, pct: Percent, purse: &Purse) -> Result<Qty, Refusal> {
        let instrument = trade.instrument;
        if trade.side == Side::Sell {
            let coming = purse.bought.get(&instrument).map_or(Qty::ZERO, |bought| bought.qty);
            let long = self.exposure(instrument).reducible_with(Side::Sell, coming);
            return if long.is_positive() {
                Ok(long.percent(pct))
            } else {
                Err(self.nothing_held(instrument, Side::Sell))
            };
        }
        let stale_quote = || {
            ReasonCode::StaleQuote.because(format!(
                "a pct needs the ask of {instrument}, and there is none; see get_quote"
            ))
        };
        let no_cash = || {
            ReasonCode::StaleAccountState.because("a pct needs the account's cash and the price of each earlier element, and one is unknown; retry shortly")
        };
        let ask = self
            .touch(instrument, Side::Buy)
            .filter(|ask| ask.is_positive())
            .ok_or_else(stale_quote)?;
        let cash = purse.cash.ok_or_else(no_cash)?.at_least_zero();
        cash.percent(pct).buys(ask, trade.spec.point_value).ok_or_else(stale_quote)
    }

    fn size(&self, trade: &Trade, purse: &Purse) -> Result<Qty, Refusal> {
        let pct = match trade.size {
            Size::Qty(qty) => return Ok(qty),
            Size::Pct(pct) => pct,
        };
        link_refusal(self.live.link_state()).map_or(Ok(()), Err)?;
        let (exact, step) = (self.share(trade, pct, purse)?, self.account.qty_step);
        let qty = exact.min(Qty::MAX_ORDER).round_down_to(step);
        if qty.is_zero() {
            return Err(ReasonCode::OrderTooSmall.because(format!(
                "{pct}% comes to {exact}, and the smallest size is {step}; ask for more"
            )));
        }
        Ok(qty)
    }
}

impl Turn<'_> {
    pub(super) fn submit_actions(
        &mut self,
        mut decision: Box<Decision>,
        actions: &[Action],
    ) -> Receipt {
        let cash = self.standing().free_cash();
        let mut purse = Purse { cash, bought: BTreeMap::new(), unsent_sells: Vec::new() };
        let run = |(index, action)| self.run_element(&decision, index, action, &mut purse);
        let elements: Vec<_> = actions.iter().enumerate().map(run).collect();

        let status_of = |element: &Receipt| match element {
            Receipt::Final(outcome) => outcome.status,
            Receipt::Open { .. } => Status::Submitted,
        };
        let (status, refusal) = batch_verdict(elements.iter().map(status_of));
        (decision.reason_code, decision.detail) =
            refusal.map(|refusal| (refusal.reason_code, refusal.detail)).unzip();
        // Like any refused request, a batch that sent and held nothing does not use up its key.
        decision
            .key
            .take_if(|_| elements.iter().all(|element| matches!(element, Receipt::Final(_))));
        decision.subject = Some(Subject::Batch(elements));
        self.accept(decision, status)
    }

    /// Says what a batch would do, by running it on a copy of the account.
    pub(super) fn rehearse_actions(
        &mut self,
        decision: Box<Decision>,
        actions: &[Action],
    ) -> Receipt {
        let (mut book, mut live, mut discarded) =
            (self.book.clone(), self.live.clone(), Outbox::default());
        let mut copy =
            Turn { book: &mut book, live: &mut live, batch: &mut discarded, ..self.reborrow() };
        let receipt = copy.submit_actions(decision, actions);
        let mut outcome = super::receipt::read(Some(&book), &Default::default(), &receipt);
        for result in outcome.results.iter_mut().flatten().filter(|result| result.placed.is_some())
        {
            result.status =
                if result.status == Status::Held { Status::Held } else { Status::Allowed };
            (result.detail, result.exits, result.settled) = (None, None, true);
        }
        Outcome {
            detail: Some("this was a dry run: nothing was sent".to_owned()),
            settled: true,
            ..outcome
        }
        .into()
    }

    fn run_element(
        &mut self,
        batch: &Decision,
        index: usize,
        action: &Action,
        purse: &mut Purse,
    ) -> Receipt {
        let (account, batch_id) = (self.name(), batch.order_id.clone());
        match action {
            Action::Hold => Outcome::new(self.next_id(), Some(account), Status::Hold).into(),
            Action::Dropped { received, refusal } => {
                let outcome = Outcome::new(self.next_id(), Some(account.clone()), Status::Dropped)
                    .because(refusal.clone());
                let (order_id, agent, action) =
                    (outcome.order_id.clone(), batch.agent.clone(), received.clone());
                let Refusal { reason_code, detail, .. } = refusal.clone();
                self.record(Record::ActionDropped {
                    account,
                    order_id,
                    batch_id,
                    agent,
                    index,
                    action,
                    reason_code,
                    detail,
                });
                outcome.into()
            }
            Action::Trade(trade) => match self.standing().size(trade, purse) {
                Err(refusal) if refusal.reason_code == ReasonCode::OrderTooSmall => {
                    let dropped = Action::Dropped { received: as_written(trade), refusal };
                    echo(self.run_element(batch, index, &dropped, purse), trade)
                }
                sized => {
                    let mut decision = self.draft(&batch.agent, "submit_actions");
                    (decision.batch, decision.asked) = (Some((batch_id, index)), Some(trade.size));
                    decision.reason = batch.reason.clone();
                    match sized {
                        Ok(qty) => self.trade(decision, trade, qty, batch.key.is_some(), purse),
                        Err(refusal) if trade.side == Side::Sell => {
                            echo(self.refuse_exit(decision, refusal), trade)
                        }
                        Err(refusal) => {
                            echo(self.refuse(decision, Status::Blocked, refusal), trade)
                        }
                    }
                }
            },
        }
    }

    fn trade(
        &mut self,
        decision: Box<Decision>,
        trade: &Trade,
        qty: Qty,
        new_key: bool,
        purse: &mut Purse,
    ) -> Receipt {
        let (Trade { instrument, spec, side, size, .. }, order) = (*trade, trade.at_market(qty));
        let bought = purse.bought.entry(instrument).or_default();
        let receipt = match side {
            Side::Buy => self.place_after(decision, (order, size), None, &purse.unsent_sells),
            Side::Sell => self.reduce(decision, (order, size), new_key, bought.clone()),
        };
        let Some(placed) = self.book.orders.get(receipt.id()) else { return receipt };
        if side == Side::Buy && placed.is_live() {
            bought.orders.push(placed.id.clone());
            bought.qty += qty;
        } else if placed.queued.is_some() {
            purse.unsent_sells.push(placed.id.clone());
        }
        if side == Side::Buy || self.account.asset_class == AssetClass::Equities {
            let cost = self
                .standing()
                .touch(instrument, side)
                .map(|price| spec.value(side.signed(qty), price));
            purse.cash = purse.cash.zip(cost).map(|(cash, cost)| cash - cost);
        }
        receipt
    }
}

/// Says in a refusal which trade it is about.
fn echo(receipt: Receipt, trade: &Trade) -> Receipt {
    let Receipt::Final(outcome) = receipt else { return receipt };
    Outcome { instrument: Some(trade.instrument), side: Some(trade.side), ..*outcome }
        .asked_as(Some(trade.size))
        .into()
}

/// `trade` in the shape of the element that it was read from.
fn as_written(trade: &Trade) -> serde_json::Value {
    let mut element = serde_json::json!(trade.size);
    element["ticker"] = trade.instrument.to_string().into();
    element["action"] = trade.side.to_string().to_lowercase().into();
    element
}
