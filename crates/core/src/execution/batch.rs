//! `submit_actions`: sizing each element, and sending it down the path of any other order.

use std::collections::BTreeMap;

use pitguard_model::contracts::AssetClass;
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Money, OrderId, Percent, Qty, Side, Size};
use pitguard_risk::guardrail::commands_go_through;

use super::reduce::{self, Bought};
use super::{Ticket, entry};
use crate::context::{AccountMut, AccountRef};
use crate::outcome::{Outcome, Receipt, Status, Subject};
use crate::receipt::{self, batch_verdict};
use crate::record::Record;
use crate::request::{Action, Trade};

/// A batch that is being run, with what its earlier elements leave to the later ones.
struct Batch<'a> {
    ticket: &'a Ticket,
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
        available_cash,
        bought: BTreeMap::new(),
        unsent_sells: Vec::new(),
    };
    let elements: Vec<_> = actions
        .iter()
        .enumerate()
        .map(|(index, action)| batch.run(account, index, action))
        .collect();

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
        let trade = match action {
            Action::Hold => {
                return Outcome::new(account.next_id(), Some(account.name()), Status::Hold).into();
            }
            Action::Dropped { received, refusal } => {
                return self.drop(account, index, received.clone(), refusal.clone());
            }
            Action::Trade(trade) => trade,
        };
        let sized = self.size(account.view(), trade);
        if let Err(refusal) = sized.as_ref()
            && refusal.reason_code == ReasonCode::OrderTooSmall
        {
            return echo(self.drop(account, index, as_written(trade), refusal.clone()), trade);
        }
        let mut ticket =
            Ticket::new(account.next_id(), self.ticket.actor.clone(), self.ticket.verb);
        (ticket.batch, ticket.asked) = (Some((self.ticket.id.clone(), index)), Some(trade.size));
        ticket.reason = self.ticket.reason.clone();
        match sized {
            Ok(qty) => self.trade(account, ticket, trade, qty),
            Err(refusal) if trade.side == Side::Sell => {
                echo(ticket.refuse_exit(account, refusal), trade)
            }
            Err(refusal) => echo(ticket.refuse(account, refusal), trade),
        }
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
        let pct = match trade.size {
            Size::Qty(qty) => return Ok(qty),
            Size::Pct(pct) => pct,
        };
        commands_go_through(account.sync.link_state())?;
        let step = account.settings.qty_step;
        let (exact, qty) = match trade.side {
            Side::Sell => {
                let long = self.held(account, trade.instrument)?;
                (long.percent(pct), reduce::share_of(account, long, pct))
            }
            Side::Buy => {
                let exact = self.affordable(account, trade, pct)?;
                (exact, exact.min(Qty::MAX_ORDER).round_down_to(step))
            }
        };
        if qty.is_zero() {
            return Err(ReasonCode::OrderTooSmall.because(format!(
                "{pct}% comes to {exact}, and the smallest size is {step}; ask for more"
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

    /// How many `pct` of the available cash pays for, before rounding.
    fn affordable(&self, account: AccountRef, trade: &Trade, pct: Percent) -> Result<Qty, Refusal> {
        let instrument = trade.instrument;
        let no_ask = || {
            let detail =
                format!("a pct needs the ask of {instrument}, and there is none; see get_quote");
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
        let cash = self.available_cash.ok_or_else(no_cash)?.at_least_zero();
        cash.percent(pct).buys(ask, trade.spec.point_value).ok_or_else(no_ask)
    }

    fn trade(
        &mut self,
        account: &mut AccountMut,
        ticket: Ticket,
        trade: &Trade,
        qty: Qty,
    ) -> Receipt {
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
