//! The simulator as its owner sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::Date;
use pitguard_model::contracts::AssetClass;
use pitguard_model::link::DaemonFrame;
use pitguard_model::simulator::Settings;
use pitguard_model::value::{Instrument, Millis, Money, Name, Now, Price, Spec, Terms};

use crate::simulator::books::Books;
use crate::simulator::broker::{Account, Broker, Shared};
use crate::simulator::fault::Fault;
use crate::simulator::market::{Arrival, Level};
use crate::simulator::outbox::{Event, FIRST_LINK};
use crate::simulator::replay::Step;
use crate::simulator::saved::{Change, Saved, Stored};

const LONGEST_INTERVAL: Millis = Millis::seconds(1);

/// Why the simulator cannot do what the operator asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SimError {
    /// The config has no simulated account.
    #[error("no account is simulated; give one a `simulator` table in config.toml")]
    NothingSimulated,
    /// The account is unknown, or is served by a real bridge.
    #[error("{given:.40?} is not a simulated account; those are: {known}")]
    NotSimulated {
        /// The name as given.
        given: String,
        /// The simulated accounts.
        known: String,
    },
    /// No simulated account could trade it.
    #[error("{0}")]
    Instrument(String),
    /// On the link, a price of zero means that there is none.
    #[error("{0} cannot have a price of {1}; only a future can be below zero, and nothing at zero")]
    Price(Instrument, Price),
    /// A fault that is one event found nothing to act on.
    #[error("{0} has nothing to act on; make a trade first")]
    NothingToActOn(Fault),
    /// A step of a replay cannot be played.
    #[error("line {0}: {1}")]
    AtLine(u64, Box<Self>),
}

/// The built-in broker, with one bridge for each simulated account.
///
/// After any input, store [`take_unsaved`](Self::take_unsaved) and then drain
/// [`poll`](Self::poll), so that the daemon never learns of what a crash would undo. Call
/// [`tick`](Self::tick) at [`next_wake`](Self::next_wake). Accounts go by the agents' names.
#[derive(Clone, Debug)]
pub struct Simulator {
    accounts: BTreeMap<Name, Account>,
    /// Books that the config no longer names, by the broker's name, kept in case it does again.
    dormant: BTreeMap<Name, Books>,
    shared: Shared,
    interval: Millis,
    next_tick: Millis,
}

impl Simulator {
    /// Starts from `stored` and dials. Each run needs its own `seed`, which also makes its ids.
    pub fn start(now: Now, settings: &Settings, stored: Stored, seed: u64) -> Self {
        let mut simulator = Self {
            accounts: BTreeMap::new(),
            dormant: stored.books,
            shared: Shared::new(settings.contracts.clone(), stored.prices, seed),
            interval: LONGEST_INTERVAL,
            next_tick: Millis::NEVER,
        };
        simulator.configure(now, settings);
        simulator
    }

    /// Whether `link` is the id of one of a simulator's links.
    pub fn owns(link: u64) -> bool {
        link >= FIRST_LINK
    }

    /// Follows new settings. An account that they leave out keeps its books.
    pub fn configure(&mut self, now: Now, settings: &Settings) {
        self.shared.contracts = Arc::new(settings.contracts.clone());
        self.interval = settings.heartbeat.clamp(Millis(1), LONGEST_INTERVAL);
        self.next_tick = self.next_tick.min(now.mono + self.interval);
        let kept: BTreeSet<_> =
            settings.accounts.iter().map(|new| (&new.name, &new.broker_account)).collect();
        let is_gone =
            |name: &Name, old: &mut Account| !kept.contains(&(name, &old.settings.broker_account));
        for (_, mut account) in self.accounts.extract_if(.., is_gone) {
            Broker { account: &mut account, shared: &mut self.shared, now }.disconnect();
            self.dormant.insert(account.settings.broker_account, account.books);
        }
        for settings in &settings.accounts {
            let account = self.accounts.entry(settings.name.clone()).or_insert_with(|| {
                let books = self.dormant.remove(&settings.broker_account).unwrap_or_default();
                Account::new(settings.clone(), books)
            });
            Broker { account, shared: &mut self.shared, now }.configure(settings.clone());
        }
    }

    /// Takes a frame from the daemon. One for a link that has closed is dropped.
    pub fn receive(&mut self, now: Now, link: u64, frame: DaemonFrame) {
        let name = self.shared.links.get(&link);
        if let Some(account) = name.and_then(|name| self.accounts.get_mut(name)) {
            Broker { account, shared: &mut self.shared, now }.receive(frame);
        }
    }

    /// The daemon has closed `link`. Its bridge dials again within a second.
    pub fn link_closed(&mut self, link: u64) {
        let name = self.shared.links.get(&link);
        if let Some(account) = name.and_then(|name| self.accounts.get_mut(name)) {
            account.lose_link(&mut self.shared);
        }
    }

    /// When [`tick`](Self::tick) is next needed, by the monotonic clock.
    pub fn next_wake(&self) -> Millis {
        if self.accounts.is_empty() {
            return Millis::NEVER;
        }
        self.next_tick.min(self.shared.outbox.next_due())
    }

    /// Does what has come due. Time that was slept through is not made up.
    pub fn tick(&mut self, now: Now) {
        self.shared.outbox.release(now.mono);
        if now.mono < self.next_tick {
            return;
        }
        self.next_tick = now.mono + self.interval;
        let Shared { prices, rng, .. } = &mut self.shared;
        let wander = |(name, level): (&Instrument, &Level)| Some((*name, level.wandered(rng)?));
        for (instrument, level) in prices.iter().filter_map(wander).collect::<Vec<_>>() {
            self.shared.set_level(instrument, level);
        }
        self.for_all_accounts(now, |broker| broker.tick());
    }

    /// The next thing to tell the daemon, and on which link.
    pub fn poll(&mut self) -> Option<(u64, Event)> {
        self.shared.outbox.pop()
    }

    /// What has changed since this or [`save_all`](Self::save_all) was last called.
    pub fn take_unsaved(&mut self) -> Option<Saved> {
        let changes = std::mem::take(&mut self.shared.unsaved);
        (!changes.is_empty()).then(|| Saved::new(changes))
    }

    /// The whole state, which replaces everything saved before it.
    pub fn save_all(&mut self) -> Saved {
        self.shared.unsaved.clear();
        let prices = self.shared.prices.iter().map(|(&instrument, &Level { last, wanders_by })| {
            Change::Price { instrument, last, wanders_by }
        });
        let in_use = self.accounts.values().map(|it| (&it.settings.broker_account, &it.books));
        let books = in_use.chain(&self.dormant).flat_map(|(name, books)| {
            books.postings().map(|posting| Change::Books(name.clone(), posting))
        });
        Saved::new(prices.chain(books).collect())
    }

    /// Pins a price, so that bid, ask and last all equal it, and says whose it is.
    pub fn set_price(
        &mut self,
        now: Now,
        name: &str,
        price: Price,
    ) -> Result<Instrument, SimError> {
        let (instrument, _) = self.identify(now, name, price)?;
        self.move_price(now, instrument, price, Arrival::Jump);
        Ok(instrument)
    }

    /// Where the steps would leave each instrument, if every one could be played. It plays none.
    pub fn check(&self, now: Now, steps: &[Step]) -> Result<BTreeMap<Instrument, Price>, SimError> {
        let pin = |step| self.identify_step(now, step).map(|(it, tick)| (it, step.price_on(tick)));
        steps.iter().map(pin).collect()
    }

    /// Pins the next price of a replay.
    pub fn play(&mut self, now: Now, step: &Step) -> Result<Instrument, SimError> {
        let (instrument, tick) = self.identify_step(now, step)?;
        let arrival = if step.traded_through { Arrival::Sweep } else { Arrival::Jump };
        self.move_price(now, instrument, step.price_on(tick), arrival);
        Ok(instrument)
    }

    /// Starts `account` afresh, with its starting cash and no position, order or fault.
    pub fn reset(&mut self, now: Now, account: &str) -> Result<(), SimError> {
        self.for_accounts(now, Some(account), |broker| broker.reset())
    }

    /// Starts `fault` on one account, or on all.
    pub fn start_fault(
        &mut self,
        now: Now,
        fault: Fault,
        account: Option<&str>,
    ) -> Result<(), SimError> {
        let mut started = false;
        self.for_accounts(now, account, |broker| started |= broker.start_fault(fault).is_some())?;
        started.then_some(()).ok_or(SimError::NothingToActOn(fault))
    }

    /// Clears one fault, or all, on one account, or on all.
    pub fn clear_faults(
        &mut self,
        now: Now,
        fault: Option<Fault>,
        account: Option<&str>,
    ) -> Result<(), SimError> {
        self.for_accounts(now, account, |broker| broker.clear_faults(fault))
    }

    /// The faults that are on, with their accounts.
    pub fn faults(&self) -> Vec<(Name, Fault)> {
        let accounts = self.accounts.iter();
        accounts.flat_map(|(name, it)| it.faults.iter().map(|on| (name.clone(), *on))).collect()
    }

    /// Places an order at the broker, behind the daemon's back.
    pub fn trade_by_hand(&mut self, now: Now, account: &str, terms: Terms) -> Result<(), SimError> {
        self.for_accounts(now, Some(account), |broker| broker.trade_by_hand(terms))
    }

    /// The truth about `account`, whatever its bridge says.
    pub fn books(&self, account: &str) -> Option<&Books> {
        self.accounts.get(account).map(|account| &account.books)
    }

    /// What `account` is truly worth at the last prices.
    pub fn equity(&self, account: &str) -> Option<Money> {
        self.accounts.get(account).map(|account| account.equity(&self.shared))
    }

    fn move_price(&mut self, now: Now, instrument: Instrument, last: Price, arrival: Arrival) {
        self.shared.set_level(instrument, Level { last, wanders_by: None });
        self.for_all_accounts(now, |broker| broker.price_moved(instrument, arrival));
    }

    fn identify_step(&self, now: Now, step: &Step) -> Result<(Instrument, Price), SimError> {
        let identified = self.identify(now, &step.instrument, step.price);
        identified.map_err(|error| SimError::AtLine(step.line, Box::new(error)))
    }

    /// What `name` spells and its tick, if it can have `price`. A bare root is its front contract.
    fn identify(
        &self,
        now: Now,
        name: &str,
        price: Price,
    ) -> Result<(Instrument, Price), SimError> {
        let mut error = SimError::NothingSimulated;
        for class in [AssetClass::Futures, AssetClass::Equities] {
            let mut accounts = self.accounts.values().map(|account| &account.settings);
            let Some(account) = accounts.find(|it| it.asset_class == class) else { continue };
            match self.read(class, name, account.calendar.local(now.wall).date()) {
                Ok((stock @ Instrument { expiry: None, .. }, _)) if price < Price::ZERO => {
                    return Err(SimError::Price(stock, price));
                }
                Ok((instrument, _)) if price.is_zero() => {
                    return Err(SimError::Price(instrument, price));
                }
                Ok((instrument, spec)) => return Ok((instrument, spec.tick_size)),
                Err(why) => error = SimError::Instrument(why),
            }
        }
        Err(error)
    }

    fn read(
        &self,
        class: AssetClass,
        name: &str,
        today: Date,
    ) -> Result<(Instrument, Spec), String> {
        let contracts = &self.shared.contracts;
        let front = || {
            let (bare, spec) = contracts.read_or_root(class, name, today).ok()?;
            Some((contracts.front(bare.root, today)?, spec))
        };
        contracts.read(class, name, today).or_else(|refusal| front().ok_or(refusal.detail))
    }

    fn for_all_accounts(&mut self, now: Now, mut act: impl FnMut(&mut Broker)) {
        for account in self.accounts.values_mut() {
            act(&mut Broker { account, shared: &mut self.shared, now });
        }
    }

    /// Acts on the account named, in any letter case, or on all when none is.
    fn for_accounts(
        &mut self,
        now: Now,
        name: Option<&str>,
        mut act: impl FnMut(&mut Broker),
    ) -> Result<(), SimError> {
        if self.accounts.is_empty() {
            return Err(SimError::NothingSimulated);
        }
        let Some(given) = name else {
            self.for_all_accounts(now, act);
            return Ok(());
        };
        let Some(account) = self.accounts.get_mut(given.trim().to_ascii_lowercase().as_str())
        else {
            let known: Vec<_> = self.accounts.keys().map(Name::as_str).collect();
            return Err(SimError::NotSimulated { given: given.into(), known: known.join(", ") });
        };
        act(&mut Broker { account, shared: &mut self.shared, now });
        Ok(())
    }
}
