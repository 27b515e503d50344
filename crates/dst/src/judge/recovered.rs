//! What must come true once the faults have stopped.

use std::collections::{BTreeMap, BTreeSet};

use pitguard_brokers::simulator::Order;
use pitguard_core::view::{AccountOverview, Overview};
use pitguard_model::value::Side;

use super::account::{Account, Purpose};
use super::loss::Budget;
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
            account.check_stops(books)?;
            account.check_entries_fit(books, account.new_budget(books, &self.prices))?;
        }
        for account in self.accounts.values_mut() {
            account.start_clean();
            account.budget = account.new_budget(books, &self.prices);
        }
        self.is_steady = true;
        Ok(())
    }

    /// Every account has been flattened, and has recovered since.
    pub(crate) fn check_flat(&self, books: BrokerBooks) -> Verdict {
        self.accounts.keys().try_for_each(|name| {
            Rule::FlattenEndsFlat
                .holds(books.is_flat(name, None), || format!("{name} is not flat at the end"))
        })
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
        rule.holds(!self.flatten_is_pending, || format!("{name} has not had its pending flatten"))?;
        rule.holds(!shown.closing, || format!("{name} is still being closed"))?;
        self.check_no_banned_entry(books, is_killed)
    }

    fn check_entries_fit(&self, books: BrokerBooks, budget: Option<Budget>) -> Verdict {
        let rule = Rule::LimitsAreEnforced;
        let is_entry = |order: &&Order| self.purpose(order) == Purpose::Entry;
        books.working(self.plan.name).filter(is_entry).try_for_each(|entry| {
            let id = &entry.report.order_id;
            rule.holds(!budget.is_some_and(|budget| budget.is_overspent()), || {
                format!("{id} works, though the loss budget has no room for it")
            })?;
            let fits = self.check_reachable_position(books, id, entry.report.terms, &[]);
            fits.map_err(|violation| rule.broken(violation.detail))
        })
    }

    fn check_exits(&self, books: BrokerBooks) -> Verdict {
        let name = self.plan.name;
        let is_exit = |order: &Order| self.purpose(order) == Purpose::Exit;
        let instruments = self.plan.listings.iter().map(|listing| listing.instrument);
        for (instrument, side) in instruments.flat_map(|it| [(it, Side::Buy), (it, Side::Sell)]) {
            let exits = books.unfilled(name, (instrument, side), is_exit);
            let room = side.signed(-books.position(name, instrument)).at_least_zero();
            Rule::LimitsAreEnforced.holds(exits <= room, || {
                format!("exits in {name} would {side} {exits} {instrument}, and there is room for {room}")
            })?;
        }
        Ok(())
    }
}
