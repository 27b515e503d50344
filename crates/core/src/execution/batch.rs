//! `submit_actions`: sizing each element, and sending it down the path of any other order.

use std::collections::BTreeMap;

use pitguard_model::contracts::AssetClass;
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Money, OrderId, Qty, Side, Size};
use pitguard_risk::guardrail::commands_go_through;

use super::reduce::{self, Bought};
use super::target::{self, Sizing};
use super::{Ticket, entry};
use crate::context::{AccountMut, AccountRef};
use crate::outcome::{Outcome, Receipt, Status, Subject};
use crate::receipt::{self, batch_verdict};
use crate::record::Record;
use crate::request::{Action, Target, Trade};

/// A batch that is being run, with what its earlier elements leave to the later ones.
struct Batch<'a> {
    ticket: &'a Ticket,
    /// What each target comes to, by its place.
    targets: BTreeMap<usize, Sizing>,
    /// Unknown once an element that moves it has no price.
    available_cash: Option<Money>,
    bought: BTreeMap<Instrument, Bought>,
    /// The sells that could not be sent at once. No buy may overtake them.
    unsent_sells: Vec<OrderId>,
}

pub(super) fn run(account: &mut AccountMut, mut ticket: Ticket, actions: &[Action]) -> Receipt {
    let available_cash = available_cash(account.view());
    let mut batch = Batch {
        ticket: &ticket,
        targets: target::size_all(account.view(), actions),
        available_cash,
        bought: BTreeMap::new(),
        unsent_sells: Vec::new(),
    };
    // Targets that sell go first, to pay for the rest. The answer keeps the order that was given.
    let mut turns: Vec<_> = actions.iter().enumerate().collect();
    turns.sort_by_key(|(index, _)| {
        !matches!(batch.targets.get(index), Some(Ok(Some((Side::Sell, _)))))
    });
    let elements: BTreeMap<_, _> = turns
        .into_iter()
        .map(|(index, action)| (index, batch.run(account, index, action)))
        .collect();
    let elements: Vec<_> = elements.into_values().collect();

    let status_of = |element: &Receipt| match element {
        Receipt::Final(outcome) => outcome.status,
        Receipt::Open { .. } => Status::Submitted,
    };
    let (status, refusal) = batch_verdict(elements.iter().map(status_of));
    // Like any refused request, a batch that sent and held nothing does not spend its key.
    ticket.key.take_if(|_| elements.iter().all(|element| matches!(element, Receipt::Final(_))));
    ticket.conclude(account, status, refusal.as_ref(), Subject::Batch(elements))
}

/// Says what a batch would do, by running it on a copy of the account.
pub(super) fn dry_run(account: &mut AccountMut, ticket: Ticket, actions: &[Action]) -> Receipt {
    let mut outcome = account.dry_run(|copy| {
        let receipt = run(copy, ticket, actions);
        receipt::read(Some(copy.ledger()), &receipt)
    });
    for result in outcome.results.iter_mut().flatten().filter(|result| result.placed.is_some()) {
        result.status = if result.status == Status::Held { Status::Held } else { Status::Allowed };
        (result.detail, result.exits, result.settled) = (None, None, true);
    }
    let detail = Some("this was a dry run: nothing was sent".to_owned());
    Outcome { detail, settled: true, ..outcome }.into()
}

/// The broker's cash, less what our unfilled stock purchases will take. It is unknown until an
/// account state has followed the last fill.
fn available_cash(account: AccountRef) -> Option<Money> {
    let spends = account.settings.asset_class == AssetClass::Equities;
    let orders = account.ledger.orders.open();
    let buys = orders.filter(|it| spends && it.role == Role::Entry && it.terms.side == Side::Buy);
    let costs = buys.map(|buy| {
        let instrument = buy.terms.instrument;
        let price =
            buy.terms.price().or(buy.expected_price).or(account.touch(instrument, Side::Buy))?;
        Some(account.spec(instrument)?.value(buy.unfilled(), price))
    });
    let is_current = account.is_ready() && account.sync.has_current_report();
    Some(account.sync.valuation().cash().filter(|_| is_current)? - costs.sum::<Option<Money>>()?)
}

impl Batch<'_> {
    fn run(&mut self, account: &mut AccountMut, index: usize, action: &Action) -> Receipt {
        match action {
            Action::Hold => hold(account).into(),
            Action::Dropped { received, refusal } => {
                self.drop(account, index, received.clone(), refusal.clone())
            }
            Action::Trade(trade) => match self.size(account.view(), trade) {
                Ok(qty) => self.trade(account, index, trade, qty),
                Err(refusal) => self.refuse(account, index, trade, Some(trade.side), refusal),
            },
            Action::Target(target) => self.meet(account, index, target),
        }
    }

    fn meet(&mut self, account: &mut AccountMut, index: usize, target: &Target) -> Receipt {
        let unsided = target.trade(Side::Buy);
        match self.targets.remove(&index).unwrap_or(Ok(None)) {
            Ok(Some((side, qty))) => self.trade(account, index, &target.trade(side), qty),
            Ok(None) => {
                let detail =
                    Some("the holding is at its target, with the orders on their way".into());
                echo(Outcome { detail, ..hold(account) }.into(), &unsided, None)
            }
            Err(refusal) => self.refuse(account, index, &unsided, None, refusal),
        }
    }

    /// Refuses an element that could not be sized, and so may have no `side` yet.
    fn refuse(
        &self,
        account: &mut AccountMut,
        index: usize,
        trade: &Trade,
        side: Option<Side>,
        refusal: Refusal,
    ) -> Receipt {
        let receipt = match (refusal.reason_code, side) {
            (ReasonCode::OrderTooSmall | ReasonCode::InvalidRequest, _) => {
                self.drop(account, index, as_written(trade), refusal)
            }
            (_, Some(Side::Sell)) => {
                self.ticket(account, index, trade).refuse_exit(account, refusal)
            }
            _ => self.ticket(account, index, trade).refuse(account, refusal),
        };
        echo(receipt, trade, side)
    }

    fn ticket(&self, account: &mut AccountMut, index: usize, trade: &Trade) -> Ticket {
        let mut ticket =
            Ticket::new(account.next_id(), self.ticket.actor.clone(), self.ticket.verb);
        (ticket.batch, ticket.asked) = (Some((self.ticket.id.clone(), index)), Some(trade.size));
        ticket.reason = self.ticket.reason.clone();
        ticket
    }

    fn drop(
        &self,
        account: &mut AccountMut,
        index: usize,
        action: serde_json::Value,
        why: Refusal,
    ) -> Receipt {
        let order_id = account.next_id();
        account.record(Record::ActionDropped {
            account: account.name(),
            order_id: order_id.clone(),
            batch_id: self.ticket.id.clone(),
            agent: self.ticket.actor.name().into(),
            index,
            action,
            reason_code: why.reason_code,
            detail: why.detail.clone(),
        });
        Outcome::new(order_id, Some(account.name()), Status::Dropped).because(why).into()
    }

    fn size(&self, account: AccountRef, trade: &Trade) -> Result<Qty, Refusal> {
        if let Size::Qty(qty) = trade.size {
            return Ok(qty);
        }
        commands_go_through(account.sync.link_state())?;
        let step = account.settings.qty_step;
        let (exact, qty) = match (trade.side, trade.size) {
            (Side::Sell, Size::Pct(pct)) => {
                let long = self.held(account, trade.instrument)?;
                (long.percent(pct), reduce::share_of(account, long, pct))
            }
            _ => {
                let exact = self.affordable(account, trade)?;
                (exact, exact.min(Qty::MAX_ORDER).round_down_to(step))
            }
        };
        if qty.is_zero() {
            return Err(ReasonCode::OrderTooSmall.because(format!(
                "the size comes to {exact}, and the smallest is {step}; ask for more"
            )));
        }
        Ok(qty)
    }

    /// The long position that is left to sell, with what earlier elements have bought.
    fn held(&self, account: AccountRef, instrument: Instrument) -> Result<Qty, Refusal> {
        let coming = self.bought.get(&instrument).map_or(Qty::ZERO, |bought| bought.qty);
        let long = account.exposure(instrument).reducible_with(Side::Sell, coming);
        match long.is_positive() {
            true => Ok(long),
            false => Err(reduce::nothing_held(account, instrument, Side::Sell)),
        }
    }

    /// How many a buy's `notional`, or its `pct` of the available cash, pays for, before rounding.
    fn affordable(&self, account: AccountRef, trade: &Trade) -> Result<Qty, Refusal> {
        let instrument = trade.instrument;
        let no_ask = || {
            let detail = format!(
                "this size needs the ask of {instrument}, and there is none; see get_quote"
            );
            ReasonCode::StaleQuote.because(detail)
        };
        let no_cash = || {
            ReasonCode::StaleAccountState.because(
                "a pct needs the account's cash and the price of each earlier element, and one is \
                 unknown; retry shortly",
            )
        };
        let ask = account
            .touch(instrument, Side::Buy)
            .filter(|ask| ask.is_positive())
            .ok_or_else(no_ask)?;
        let amount = match trade.size {
            Size::Notional(amount) => amount,
            Size::Pct(pct) => self.available_cash.ok_or_else(no_cash)?.at_least_zero().percent(pct),
            Size::Qty(_) | Size::Target(_) => Money::ZERO,
        };
        amount.buys(ask, trade.spec.point_value).ok_or_else(no_ask)
    }

    fn trade(
        &mut self,
        account: &mut AccountMut,
        index: usize,
        trade: &Trade,
        qty: Qty,
    ) -> Receipt {
        let ticket = self.ticket(account, index, trade);
        let (Trade { instrument, spec, side, size, .. }, order) = (*trade, trade.at_market(qty));
        let bought = self.bought.entry(instrument).or_default();
        let receipt = match side {
            Side::Buy => {
                entry::place(account, ticket.about(order, size), &order, None, &self.unsent_sells)
            }
            Side::Sell => reduce::reduce(
                account,
                ticket,
                (order, size),
                self.ticket.key.is_some(),
                bought.clone(),
            ),
        };
        let Some(placed) = account.ledger().orders.get(receipt.id()) else { return receipt };
        if side == Side::Buy && placed.state.is_live() {
            bought.orders.push(placed.id.clone());
            bought.qty += qty;
        } else if placed.state.is_queued() {
            self.unsent_sells.push(placed.id.clone());
        }
        if side == Side::Buy || account.settings().asset_class == AssetClass::Equities {
            let cost =
                account.view().touch(instrument, side).map(|at| spec.value(side.signed(qty), at));
            self.available_cash = self.available_cash.zip(cost).map(|(cash, cost)| cash - cost);
        }
        receipt
    }
}

fn hold(account: &mut AccountMut) -> Outcome {
    Outcome::new(account.next_id(), Some(account.name()), Status::Hold)
}

/// Says in an answer that has no order which trade it is about.
fn echo(receipt: Receipt, trade: &Trade, side: Option<Side>) -> Receipt {
    let Receipt::Final(outcome) = receipt else { return receipt };
    Outcome { instrument: Some(trade.instrument), side, ..*outcome }
        .asked_as(Some(trade.size))
        .into()
}

/// `trade` in the shape of the element that it was read from.
fn as_written(trade: &Trade) -> serde_json::Value {
    let (verb, size) = match trade.size {
        Size::Target(pct) => ("target".to_owned(), Size::Pct(pct)),
        size => (trade.side.to_string().to_lowercase(), size),
    };
    let mut element = serde_json::json!(size);
    element["ticker"] = trade.instrument.to_string().into();
    element["action"] = verb.into();
    element
}
