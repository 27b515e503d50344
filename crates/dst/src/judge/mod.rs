//! The judge. It uses none of the engine's arithmetic or state: positions, orders and money are
//! read from the broker's books, and what is durable from the disk's bytes.

mod account;
mod asked;
mod books;
mod day;
mod durable;
mod recovered;
mod rule;
mod sending;

use std::collections::{BTreeMap, BTreeSet};

use pitguard_brokers::simulator::{Change, Fault, Posting};
use pitguard_core::outcome::{Status, Subject};
use pitguard_core::record::{Decision, Record};
use pitguard_model::value::{Instrument, OrderId, Price, Qty};

use account::Account;
use asked::Requests;
pub(crate) use books::BrokerBooks;
pub use day::Breaches;
use durable::Durable;
pub(crate) use rule::Verdict;
pub use rule::{Rule, Violation};

use crate::plan::{Access, Market, Plan, changes_the_books, is_harmless};
use crate::world::daemon::Home;

/// An instrument's price, and the range that it has covered.
#[derive(Clone, Copy)]
struct Prices {
    last: Price,
    low: Price,
    high: Price,
    wanders: bool,
}

impl Prices {
    fn reach(&mut self, price: Price) {
        (self.low, self.high) = (self.low.min(price), self.high.max(price));
    }
}

pub(crate) struct Judge<'a> {
    plan: &'a Plan,
    accounts: BTreeMap<&'a str, Account<'a>>,
    prices: BTreeMap<Instrument, Prices>,
    durable: Durable,
    requests: Requests,
    /// Whether nothing has gone wrong since the book last matched the broker's.
    is_steady: bool,
    access: Access,
    pub(crate) is_killed: bool,
    pub(crate) is_being_unkilled: bool,
    kill_is_journaled: bool,
    held: Vec<OrderId>,
    approved: BTreeSet<OrderId>,
    /// The size that the journal gives each accepted order.
    accepted: BTreeMap<OrderId, Qty>,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        let accounts = plan.accounts.iter().map(|it| (it.name, Account::new(it, &plan.start)));
        Self {
            plan,
            accounts: accounts.collect(),
            prices: BTreeMap::new(),
            durable: Durable::default(),
            requests: Requests::default(),
            is_steady: false,
            access: Access::Open,
            is_killed: false,
            is_being_unkilled: false,
            kill_is_journaled: false,
            held: Vec::new(),
            approved: BTreeSet::new(),
            accepted: BTreeMap::new(),
        }
    }

    pub(crate) fn price(&self, instrument: Instrument) -> Option<Price> {
        self.prices.get(&instrument).map(|prices| prices.last)
    }

    pub(crate) fn wanders(&self, instrument: Instrument) -> bool {
        self.prices.get(&instrument).is_some_and(|prices| prices.wanders)
    }

    pub(crate) fn breaches(&self) -> Breaches {
        self.accounts.values().map(|account| account.days.breaches()).sum()
    }

    pub(crate) fn kill_is_journaled(&self) -> bool {
        self.kill_is_journaled
    }

    pub(crate) fn take_held(&mut self) -> Option<OrderId> {
        self.held.pop()
    }

    pub(crate) fn approve(&mut self, id: OrderId) {
        self.approved.insert(id);
    }

    pub(crate) fn disturb(&mut self) {
        self.is_steady = false;
    }

    pub(crate) fn clock_jumped(&mut self) {
        self.accounts.values_mut().for_each(|account| account.days.clocks_agree = false);
        self.disturb();
    }

    /// Says whether that is a change.
    pub(crate) fn set_access(&mut self, access: Access) -> bool {
        self.is_steady &= access == Access::Open;
        std::mem::replace(&mut self.access, access) != access
    }

    pub(crate) fn fault_started(&mut self, account: &str, fault: Fault) {
        self.is_steady &= is_harmless(fault);
        if let Some(account) = self.accounts.get_mut(account).filter(|_| changes_the_books(fault)) {
            account.change_unseen(fault);
        }
    }

    /// The operator has asked for every account to be flattened.
    pub(crate) fn expect_flatten(&mut self, home: &Home) {
        let is_owed = self.may_queue_flatten(home);
        self.accounts.values_mut().for_each(|account| account.flatten_is_pending |= is_owed);
    }

    /// Whether a move in prices now could cost more than the slippage that is allowed for.
    pub(crate) fn could_slip(&self, books: BrokerBooks) -> bool {
        let needs_stops = self.plan.market == Market::Orderly;
        let hides_quotes_or_stops = |(_, fault): &(_, Fault)| {
            matches!(fault, Fault::Silent | Fault::StallQuotes | Fault::RejectExits)
        };
        books.broker.faults().iter().any(hides_quotes_or_stops)
            || self.accounts.values().any(|account| {
                let name = account.plan.name;
                books.is_trading(name, |instrument| self.price(instrument))
                    || (needs_stops && !books.has_stops_for_all(name))
                    || (!needs_stops && account.flatten_is_pending)
            })
    }

    pub(crate) fn keep_time(
        &mut self,
        books: BrokerBooks,
        daemon_is_up_to_date: bool,
        order_is_on_its_way: bool,
    ) {
        let is_watched = self.is_steady && daemon_is_up_to_date;
        for account in self.accounts.values_mut() {
            account.flatten_is_pending |=
                account.days.passes_flatten_at(books.now) && self.is_steady;
            if account.days.keep_time(books, &self.prices, is_watched, account.changed_unseen) {
                account.days.began_flat &= !order_is_on_its_way;
            }
            account.note_flat(books);
        }
    }

    /// With a steady link, the daemon now knows all that the broker does.
    pub(crate) fn daemon_is_up_to_date(&mut self, books: BrokerBooks) {
        for account in self.accounts.values_mut().filter(|_| self.is_steady) {
            if account.days.test_halts(books) {
                account.flatten_is_pending |= account.plan.limits.flatten_on_halt;
            }
        }
    }

    pub(crate) fn broker_changed(&mut self, books: BrokerBooks, changes: &[Change]) -> Verdict {
        for change in changes {
            match change {
                &Change::Price { instrument, last, wanders_by } => {
                    let first = Prices { last, low: last, high: last, wanders: false };
                    let prices = self.prices.entry(instrument).or_insert(first);
                    (prices.last, prices.wanders) = (last, wanders_by.is_some());
                    prices.reach(last);
                }
                Change::Books(name, posting) => {
                    if let Posting::Execution(fill) = posting {
                        self.prices.entry(fill.instrument).and_modify(|it| it.reach(fill.price));
                    }
                    if let Some(account) = self.accounts.get_mut(name.as_str()) {
                        account.posted(books, posting)?;
                    }
                }
            }
        }
        self.accounts.values_mut().try_for_each(|account| {
            account.note_flat(books);
            account.days.watch_losses(books, self.plan.market)
        })
    }

    /// Notes what the daemon has claimed, to hold it to that later.
    pub(crate) fn recorded(
        &mut self,
        books: BrokerBooks,
        record: &Record,
        home: &Home,
        link_is_quiet: bool,
    ) -> Verdict {
        let may_queue = self.may_queue_flatten(home);
        let account = record.account().and_then(|name| self.accounts.get_mut(name.as_str()));
        match (record, account) {
            (Record::JournalDamaged { detail }, _) => {
                return Err(Rule::RestoresWhatWasSynced.broken(detail.clone()));
            }
            (Record::KillEngaged { .. }, _) => {
                (self.is_killed, self.kill_is_journaled) = (true, home.disk_is_sound);
            }
            (Record::KillReleased { .. }, _) if std::mem::take(&mut self.is_being_unkilled) => {
                (self.is_killed, self.kill_is_journaled) = (false, false);
            }
            (Record::Halted { .. }, Some(account)) => {
                account.days.halt_was_called = true;
                account.days.is_halted |= home.disk_is_sound;
                account.flatten_is_pending |= may_queue && account.plan.limits.flatten_on_halt;
            }
            (Record::CloseEnded { order_id, status: Status::Done, .. }, Some(account)) => {
                account.close_is_done(books, order_id)?;
            }
            (Record::Decision(decision), Some(account)) => {
                account.decided(
                    books,
                    decision,
                    home.disk_is_sound,
                    self.is_steady && link_is_quiet,
                )?;
                self.note_order(decision);
                self.requests.decided(decision)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn note_order(&mut self, decision: &Decision) {
        let id = || decision.order_id.clone();
        match (decision.status, decision.order, &decision.subject) {
            (Status::Held, ..) => self.held.push(id()),
            (Status::Submitted, Some(order), None | Some(Subject::Order)) => {
                self.accepted.insert(id(), order.terms.qty);
            }
            _ => {}
        }
    }

    /// A failing disk can lose a debt, and a forbidden account takes on none.
    fn may_queue_flatten(&self, home: &Home) -> bool {
        home.disk_is_sound && !self.is_forbidden()
    }

    fn is_forbidden(&self) -> bool {
        matches!(self.access, Access::ReadOnly | Access::Denied)
    }
}
