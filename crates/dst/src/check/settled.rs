//! What must come true once the faults have stopped.

use std::collections::{BTreeMap, BTreeSet};

use pitguard_brokers::simulator::Order;
use pitguard_core::view::{AccountOverview, Overview};
use pitguard_model::value::{Qty, Side};

use super::account::{Account, Purpose};
use super::{Checker, Rule, Truth, Verdict};

impl Checker<'_> {
    /// Whether all of it is true now. From then on the link counts as steady.
    pub(crate) fn settled(&mut self, truth: Truth, overview: &Overview) -> Verdict {
        Rule::NotWhileStopped.holds(!self.is_killed || overview.kill.is_some(), || {
            "the kill switch was released, and not by the operator".to_owned()
        })?;
        for (account, shown) in self.accounts.values().zip(&overview.accounts) {
            account.book_is_true(truth, shown)?;
            account.duties_are_done(truth, shown, self.is_killed)?;
            account.exits_fit(truth)?;
        }
        self.accounts.values_mut().for_each(Account::start_clean);
        self.is_steady = true;
        Ok(())
    }
}

impl Account<'_> {
    fn book_is_true(&self, truth: Truth, shown: &AccountOverview) -> Verdict {
        let (name, rule) = (self.plan.name, Rule::BookIsTrue);
        rule.holds(shown.summary.ready, || {
            format!("{name} is not ready: {:?}", shown.summary.not_ready)
        })?;

        let booked: BTreeMap<_, _> =
            shown.positions.iter().map(|it| (it.instrument, it.qty)).collect();
        let held: BTreeMap<_, _> = truth.holdings(name).map(|(it, held)| (*it, held.qty)).collect();
        rule.holds(booked == held, || {
            format!("the book holds {booked:?}, and the broker {held:?}")
        })?;

        let live: BTreeSet<_> = shown.orders.iter().map(|order| &order.order_id).collect();
        let working: BTreeSet<_> =
            truth.working(name).map(|order| &order.report.order_id).collect();
        rule.holds(live == working, || {
            format!("the book works {live:?}, and the broker {working:?}")
        })?;

        let (shown, real) = (shown.figures.day_pnl, self.days.pnl(truth));
        let agrees = shown.is_some_and(|pnl| real.as_ref().is_none_or(|real| real.contains(&pnl)));
        rule.holds(agrees, || format!("the day's P&L is {shown:?}, and at the broker {real:?}"))
    }

    fn duties_are_done(&self, truth: Truth, shown: &AccountOverview, is_killed: bool) -> Verdict {
        let (name, rule) = (self.plan.name, Rule::DutiesAreDone);
        rule.holds(!self.owes_flatten, || {
            format!("{name} has not had the flatten that it is owed")
        })?;
        rule.holds(!shown.closing, || format!("{name} is still being closed"))?;
        let entry = truth.working(name).find(|order| self.purpose(order) == Purpose::Entry);
        match entry.zip(self.ban(truth, is_killed)) {
            Some((entry, ban)) => {
                Err(rule.broken(format!("{} works under {ban}", entry.report.order_id)))
            }
            None => Ok(()),
        }
    }

    fn exits_fit(&self, truth: Truth) -> Verdict {
        let name = self.plan.name;
        let is_exit = |order: &Order| self.purpose(order) == Purpose::Exit;
        let is_stop = |order: &Order| order.report.terms.is_stop();
        let instruments = self.plan.listings.iter().map(|listing| listing.instrument);
        for way @ (instrument, side) in
            instruments.flat_map(|it| [(it, Side::Buy), (it, Side::Sell)])
        {
            let against = |qty: Qty| side.signed(-qty).at_least_zero();
            let (exits, held) =
                (truth.unfilled(name, way, is_exit), against(truth.position(name, instrument)));
            Rule::DutiesAreDone.holds(exits <= held, || {
                format!("exits in {name} would {side} {exits} {instrument}, and there is room for {held}")
            })?;
            let stops = truth.unfilled(name, way, is_stop);
            let promised = against(self.promised.get(&instrument).copied().unwrap_or_default());
            Rule::StopsAreWorking.holds(stops >= promised, || {
                format!(
                    "{promised} {instrument} in {name} were promised a stop, and {stops} have one"
                )
            })?;
        }
        Ok(())
    }
}
