//! Answering questions.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pitguard_model::order::Proposal;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Name, Now, OrderId, Qty, Side, Size, Spec, Terms, Tif};
use pitguard_risk::guardrail::{Check, Gauge, needs_quote};

use super::receipt::of_order;
use super::turn::{Standing, Turn};
use super::{Engine, Origin};
use crate::access::Caller;
use crate::outcome::{Outcome, Status};
use crate::request::Read;
use crate::view::{
    AccountFigures, AccountOverview, AccountSummary, BridgeSummary, GuardrailStatus, HeldOrder,
    Overview, Position, QuoteView, Room, Stop, View,
};

impl Engine {
    pub(super) fn accounts(&self, now: Now, caller: &Caller) -> View {
        let visible = self.standings(now).filter(|standing| caller.may_see(&standing.account.name));
        View::Accounts {
            now: now.wall,
            accounts: visible.map(|standing| standing.summary()).collect(),
        }
    }

    fn standings(&self, now: Now) -> impl Iterator<Item = Standing<'_>> {
        self.lives.keys().filter_map(move |account| self.standing(now, account))
    }

    /// Everything that the operator is shown.
    pub fn overview(&self, now: Now) -> Overview {
        let outside = self.links.values().filter(|link| link.origin == Origin::Outside);
        let bridges = outside.map(|link| BridgeSummary {
            bridge: link.bridge.clone(),
            tested: self.state.control.tested_bridges.contains(&link.bridge),
            unconfigured: link
                .offered
                .iter()
                .filter(|offer| !link.serves.contains_key(&offer.name))
                .cloned()
                .collect(),
        });
        Overview {
            now: now.wall,
            config_hash: self.config.source.hash,
            config_ignored: self.config_ignored,
            config_unconfirmed: self.state.control.config_unconfirmed,
            passphrase_set: self.state.passphrase().is_some(),
            kill: self.state.kill().cloned(),
            bridges: bridges.collect(),
            accounts: self.standings(now).map(|standing| standing.overview()).collect(),
        }
    }
}

impl Turn<'_> {
    pub(super) fn read(&mut self, caller: &Caller, read: &Read) -> Result<View, Refusal> {
        if *read == Read::Guardrails {
            // Asked for now, the prices that the room depends on are there for the next look.
            for order in
                self.standing().samples().iter().filter(|order| needs_quote(self.account, order))
            {
                self.awaits_quote(order.terms.instrument);
            }
        }
        let (account, id, standing) = (self.name(), self.next_id(), self.standing());
        Ok(match read {
            Read::State => View::State(Box::new(standing.figures())),
            Read::Positions => View::Positions {
                account,
                stale: !standing.is_ready(),
                positions: standing.positions(),
            },
            Read::Orders { order_id: Some(id), .. } => {
                View::Orders { account, orders: vec![standing.order(id)?] }
            }
            Read::Orders { order_id: None, limit } => {
                View::Orders { account, orders: standing.orders(*limit) }
            }
            Read::Guardrails => {
                let kill_engaged = standing.control.kill.is_some();
                View::Guardrails {
                    account,
                    kill_engaged,
                    guardrails: standing.guardrails(),
                    room: standing.room(),
                }
            }
            Read::Quote(instrument, spec) => View::Quote(standing.quote_view(*instrument, *spec)),
            Read::Check(order) => {
                standing.bracket_fits_market(order)?;
                View::Check(Box::new(standing.preview(id, order, caller.read_only)))
            }
        })
    }
}

impl Standing<'_> {
    fn overview(&self) -> AccountOverview {
        let closes = &self.book.closes;
        let live = self.book.orders.open().filter(|order| order.is_live());
        let held = self.book.orders.open().filter(|order| order.status == Status::Held).filter_map(
            |order| {
                let (agent, reason) = order.plea.as_deref()?.clone();
                let expires_at = self.account.guardrails.confirm_timeout.after(order.placed_at);
                Some(HeldOrder { order: of_order(self.book, order), agent, reason, expires_at })
            },
        );
        AccountOverview {
            summary: self.summary(),
            figures: self.figures(),
            positions: self.positions(),
            orders: live.map(|order| of_order(self.book, order)).collect(),
            held: held.collect(),
            guardrails: self.guardrails(),
            closing: !closes.running.is_empty() || closes.owed.is_some(),
            forbidden: self.permission(false).err().map(|refusal| refusal.reason_code),
            obstacles_to_live: self.obstacles_to_live().into_iter().map(str::to_owned).collect(),
        }
    }

    fn summary(&self) -> AccountSummary {
        let (account, ready) = (self.account, self.is_ready());
        let stale = || Name::new_static("the account state is stale");
        AccountSummary {
            account: account.name.clone(),
            broker_account: account.broker_account.clone(),
            mode: account.mode,
            asset_class: account.asset_class,
            qty_step: account.qty_step,
            bridge: self.link.map(|link| link.bridge.clone()),
            link: self.live.link_state(),
            simulated: self.live.link.as_ref().map(|link| link.simulated),
            armed: self.book.armed,
            ready,
            not_ready: (!ready).then(|| self.live.doubt().unwrap_or_else(stale)),
            instruments: self.allowed(),
        }
    }

    fn allowed(&self) -> Option<Vec<Instrument>> {
        // Only a bare futures root has no spec of its own.
        let front = |allowed: &Instrument| match self.spec(*allowed) {
            None if allowed.expiry.is_none() => self
                .config
                .contracts
                .front(allowed.root, self.book.day.span.date)
                .unwrap_or(*allowed),
            _ => *allowed,
        };
        Some(self.account.guardrails.instrument_allowlist.as_ref()?.iter().map(front).collect())
    }

    fn figures(&self) -> AccountFigures {
        let (book, day) = (self.book, self.book.day.span);
        // Until the broker has been heard today, the ledger's zero is no fact.
        let is_known = book.reconciled_day == Some(day.start) || self.is_ready();
        let unrealised =
            book.ledger.positions().map(|(it, holding)| holding.unrealised(self.mark(it)));
        AccountFigures {
            account: self.account.name.clone(),
            trading_day: day.date,
            day_started_at: day.start,
            day_ends_at: day.end,
            day_pnl: self.day_pnl().filter(|_| is_known),
            realized_pnl: is_known.then(|| self.realised()),
            unrealized_pnl: unrealised.sum::<Option<_>>().filter(|_| is_known),
            cash: self.live.cash,
            equity: self.live.equity.map(|(equity, _)| equity),
            drawdown_floor: self
                .account
                .guardrails
                .max_drawdown
                .map(|drawdown| drawdown.floor(self.peak())),
            halts: book.day.halts.iter().copied().collect(),
            stale: !self.is_ready(),
        }
    }

    fn positions(&self) -> Vec<Position> {
        let positions = self.book.ledger.positions().map(|(instrument, holding)| {
            let (qty, mark) = (holding.qty(), self.mark(instrument));
            let stops = Side::of(qty)
                .map(|side| self.stops(instrument, side.opposite()))
                .unwrap_or_default();
            let stops = stops.into_iter().map(|(qty, price)| Stop { qty, price }).collect();
            Position {
                instrument,
                qty,
                avg_price: holding.avg_price(),
                mark,
                unrealized_pnl: holding.unrealised(mark),
                stops,
            }
        });
        positions.collect()
    }

    fn order(&self, id: &OrderId) -> Result<Outcome, Refusal> {
        let unknown =
            || format!("this account has no order {id}; one that was refused was never placed");
        self.book
            .orders
            .get(id)
            .map(|order| of_order(self.book, order))
            .ok_or_else(|| ReasonCode::UnknownOrder.because(unknown()))
    }

    fn orders(&self, limit: usize) -> Vec<Outcome> {
        let orders = &self.book.orders;
        let today = orders
            .latest_finished()
            .take_while(|order| order.changed_at >= self.book.day.span.start);
        let mut open: Vec<_> = orders.open().collect();
        open.sort_by_key(|order| Reverse((order.placed_at, &order.id)));
        open.into_iter().chain(today.take(limit)).map(|order| of_order(self.book, order)).collect()
    }

    fn quote_view(&self, instrument: Instrument, spec: Spec) -> QuoteView {
        let quote = self.quote(instrument);
        QuoteView {
            instrument,
            bid: quote.and_then(|quote| quote.bid),
            ask: quote.and_then(|quote| quote.ask),
            last: quote.and_then(|quote| quote.last),
            age_s: quote.map(|quote| quote.age_ms.into()),
            stale: self.fresh_quote(instrument).is_none(),
            spec,
        }
    }

    /// Market orders of no size, a buy and a sell in each instrument, to read the limits with.
    fn empty_orders(&self, instruments: impl Iterator<Item = Instrument>) -> Vec<Proposal> {
        let specs = instruments
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(|it| Some((it, self.spec(it)?)));
        let both = specs.flat_map(|(instrument, spec)| {
            [Side::Buy, Side::Sell].map(|side| empty_order(instrument, side, spec))
        });
        both.collect()
    }

    /// The same for each instrument that is allowed or in play.
    fn samples(&self) -> Vec<Proposal> {
        self.empty_orders(
            self.exposures(|_| true).into_keys().chain(self.allowed().into_iter().flatten()),
        )
    }

    fn guardrails(&self) -> Vec<GuardrailStatus> {
        let read = |order: &Proposal| {
            let facts = self.facts(&order.terms, Size::Qty(Qty::ZERO), None);
            self.chain.explain(&facts, self.account, order)
        };
        // An instrument that nobody holds shows the limits that apply to any.
        let mut checks = read(&empty_order(Instrument::NONE, Side::Buy, Spec::NONE));
        for order in self.empty_orders(self.exposures(|_| true).into_keys()) {
            for (check, other) in checks.iter_mut().zip(read(&order)) {
                for (gauge, other) in check.gauges.iter_mut().zip(other.gauges) {
                    if other.room < gauge.room {
                        *gauge = other;
                    }
                }
            }
        }
        checks.into_iter().map(status).collect()
    }

    fn room(&self) -> Vec<Room> {
        let largest = |order: &Proposal| {
            let facts = self.facts(&order.terms, Size::Qty(Qty::ZERO), None);
            self.largest(order, facts, |case| self.chain.verdict_stop_aside(case))
        };
        let samples = self.samples();
        let pairs = samples.as_chunks().0.iter();
        pairs
            .map(|[buy, sell]| Room {
                instrument: buy.terms.instrument,
                max_buy_qty: largest(buy),
                max_sell_qty: largest(sell),
            })
            .collect()
    }
}

fn empty_order(instrument: Instrument, side: Side, spec: Spec) -> Proposal {
    Proposal {
        terms: Terms::market(instrument, side, Qty::ZERO),
        tif: Tif::Day,
        bracket: None,
        spec,
    }
}

fn status(Check { name, is_set, gauges, refusal, whole_account }: Check) -> GuardrailStatus {
    let tightest = gauges.iter().min_by_key(|gauge: &&Gauge| (gauge.room, Reverse(gauge.limit)));
    let (reason_code, detail) =
        refusal.filter(|_| whole_account).map(|it| (it.reason_code, it.detail)).unzip();
    let (limit, room) = (tightest.map(|gauge| gauge.limit), tightest.and_then(|gauge| gauge.room));
    GuardrailStatus {
        name,
        is_set,
        blocking: reason_code.is_some(),
        reason_code,
        detail,
        limit,
        room,
        gauges,
    }
}
