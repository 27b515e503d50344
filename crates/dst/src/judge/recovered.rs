//! What must come true once the faults have stopped.

use std::collections::{BTreeMap, BTreeSet};

use pitguard_brokers::simulator::Order;
use pitguard_core::view::{AccountOverview, Overview};
use pitguard_model::value::{Qty, Side};

use super::account::{Account, Purpose};
use super::{BrokerBooks, Judge, Rule, Verdict};

impl Judge<'_> {
    /// Whether all of it is true now. From then on the link counts as steady.
    pub(crate) fn check_recovered(&mut self, books: BrokerBooks, overview: &Overview) -> Verdict {
        Rule::NotWhileStopped.holds(!self.is_killed || overview.kill.is_some(), || {
            "the kill switch was released, and not by the operator".to_owned()
        })?;
        for (account, shown) in self.accounts.values().zip(&overview.accounts) {
            account.check_ledger(books, shown)?;
            account.check_enforcement(books, shown, self.is_killed)?;
            account.check_exits(books)?;
        }
        self.accounts.values_mut().for_each(Account::start_clean);
        self.is_steady = true;
        Ok(())
    }
}

impl Account<'_> {
    fn check_ledger(&self, books: BrokerBooks, shown: &AccountOverview) -> Verdict {
        let (name, rule) = (self.plan.name, Rule::LedgerMatches);
        rule.holds(shown.summary.ready, || {
            format!("{name} is not ready: {:?}", shown.summary.not_ready)
        })?;

        let booked: BTreeMap<_, _> =
            shown.positions.iter().map(|it| (it.instrument, it.qty)).collect();
        let held: BTreeMap<_, _> = books.holdings(name).map(|(it, held)| (*it, held.qty)).collect();
        rule.holds(booked == held, || {
            format!("the ledger holds {booked:?}, and the broker {held:?}")
        })?;

        let live: BTreeSet<_> = shown.orders.iter().map(|order| &order.order_id).collect();
        let working: BTreeSet<_> =
            books.working(name).map(|order| &order.report.order_id).collect();
        rule.holds(live == working, || {
            format!("the ledger works {live:?}, and the broker {working:?}")
        })?;

        let (shown, real) = (shown.figures.day_pnl, self.days.pnl(books));
        let agrees = shown.is_some_and(|pnl| real.as_ref().is_none_or(|real| real.contains(&pnl)));
        rule.holds(agrees, || format!("the day's P&L is {shown:?}, and at the broker {real:?}"))
    }

    fn check_enforcement(
        &self,
        books: BrokerBooks,
        shown: &AccountOverview,
        is_killed: bool,
    ) -> Verdict {
        let (name, rule) = (self.plan.name, Rule::LimitsAreEnforced);
        rule.holds(!self.flatten_is_pending, || {
            format!("{name} has not had the flatten that it is owed")
        })?;
        rule.holds(!shown.closing, || format!("{name} is still being closed"))?;
        let entry = books.working(name).find(|order| self.purpose(order) == Purpose::Entry);
        match entry.zip(self.ban(books, is_killed)) {
            Some((entry, ban)) => {
                Err(rule.broken(format!("{} works under {ban}", entry.report.order_id)))
            }
            None => Ok(()),
        }
    }

    fn check_exits(&self, books: BrokerBooks) -> Verdict {
        let name = self.plan.name;
        let is_exit = |order: &Order| self.purpose(order) == Purpose::Exit;
        let is_stop = |order: &Order| order.report.terms.is_stop();
        let instruments = self.plan.listings.iter().map(|listing| listing.instrument);
        for way @ (instrument, side) in
            instruments.flat_map(|it| [(it, Side::Buy), (it, Side::Sell)])
        {
            let against = |qty: Qty| side.signed(-qty).at_least_zero();
            let (exits, held) =
                (books.unfilled(name, way, is_exit), against(books.position(name, instrument)));
            Rule::LimitsAreEnforced.holds(exits <= held, || {
                format!("exits in {name} would {side} {exits} {instrument}, and there is room for {held}")
            })?;
            let stops = books.unfilled(name, way, is_stop);
            let required =
                against(self.required_stops.get(&instrument).copied().unwrap_or_default());
            Rule::StopsAreWorking.holds(stops >= required, || {
                format!("{required} {instrument} in {name} must have a stop, and {stops} have one")
            })?;
        }
        Ok(())
    }
}
