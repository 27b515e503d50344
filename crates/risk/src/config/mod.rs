//! The operator's settings, checked and ready to use.

mod error;
mod guardrails;
mod keys;
mod load;
mod rule;
mod source;
mod table;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;
use jiff::civil::Time;
use serde::{Deserialize, Serialize};

pub use error::ConfigError;
pub use keys::{KEYS, Keys};
pub use rule::{Comparison, Fact, FactKind, FactValue, Rule};
pub use source::{Change, Source};

use pitguard_model::calendar::{Calendar, ProductGroup, TradingDay, TradingWindow};
use pitguard_model::contracts::{AssetClass, Contracts, Unvalued};
use pitguard_model::simulator::{AccountSettings, Profile, Settings};
use pitguard_model::value::{Instrument, Millis, Money, Name, Percent, Price, Qty, Rates, Spec};

/// Everything in `config.toml`.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the daemon listens, and whom it never touches.
    pub daemon: DaemonConfig,
    /// The link's timeouts.
    pub link: LinkConfig,
    /// The accounts, by the name that agents use, in lower case.
    pub accounts: BTreeMap<Name, AccountConfig>,
    /// The built-in contract table with the operator's additions.
    pub contracts: Contracts,
    /// Where alerts go. The address is a secret.
    pub webhook: Option<Webhook>,
    /// What the journal keeps of all this.
    pub source: Source,
}

/// The address that alerts are posted to.
#[derive(Clone, PartialEq, Eq)]
pub struct Webhook(pub String);

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Webhook(hidden)")
    }
}

/// The `[daemon]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DaemonConfig {
    /// A loopback address.
    pub bind: SocketAddr,
    /// The TLS listener for other machines. It is set only in paired mode.
    pub paired_bind: Option<SocketAddr>,
    /// Broker accounts that get no order command.
    pub deny_accounts: Vec<Name>,
    /// Each agent's allowance.
    pub max_requests_per_s: u32,
}

impl DaemonConfig {
    /// Whether `broker_account` is on the deny list, in any letter case.
    pub fn denies(&self, broker_account: &str) -> bool {
        self.deny_accounts.iter().any(|denied| denied.eq_ignore_ascii_case(broker_account))
    }
}

/// The `[link]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkConfig {
    /// How often each side sends a heartbeat.
    pub heartbeat: Millis,
    /// How long each side bears silence.
    pub down_after: Millis,
    /// How long the broker has to answer a command.
    pub ack_timeout: Millis,
}

/// One account.
#[derive(Clone, Debug)]
pub struct AccountConfig {
    /// The name that agents use.
    pub name: Name,
    /// The name that the broker uses.
    pub broker_account: Name,
    /// Set when the built-in simulator serves it.
    pub simulator: Option<SimulatorConfig>,
    /// What may be sent.
    pub mode: Mode,
    /// What it trades.
    pub asset_class: AssetClass,
    /// Its currency, and what other currencies are worth in it.
    pub rates: Rates,
    /// Every size is a multiple of this.
    pub qty_step: Qty,
    /// Its time zone and the start of its trading day.
    pub calendar: Calendar,
    /// Charged for each side when the broker reports no commission.
    pub commission_per_contract: Price,
    /// Its limits.
    pub guardrails: Guardrails,
    /// The operator's own rules.
    pub rules: Vec<Rule>,
}

impl AccountConfig {
    /// When `day` is flattened, if `flatten_at` is set. On a holiday that is as much earlier as
    /// the first of the account's allowed products closes.
    pub fn flatten_moment(&self, day: &TradingDay) -> Option<Timestamp> {
        let flatten_at = self.guardrails.flatten_at?;
        let moment = |group| self.calendar.flatten_moment(day, flatten_at, group);
        let allowed = self.guardrails.instrument_allowlist.as_deref().unwrap_or_default();
        match self.asset_class {
            AssetClass::Equities => Some(moment(ProductGroup::Stocks)),
            _ if allowed.is_empty() => ProductGroup::FUTURES.into_iter().map(moment).min(),
            class => allowed.iter().map(|allowed| moment(class.group(allowed.root))).min(),
        }
    }
}

/// A simulated account's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimulatorConfig {
    /// The cash of a new or reset account.
    pub starting_cash: Money,
    /// What its broker leaves to the engine.
    pub profile: Profile,
}

/// What may be sent to an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// No order command.
    ReadOnly,
    /// Orders, as long as the bridge says that the account is simulated.
    Paper,
    /// Orders for real money, once armed.
    Live,
}

pitguard_model::display_as_serialized!(Mode, Trailing);

/// An account's limits. One with no value checks nothing.
#[derive(Clone, Debug)]
pub struct Guardrails {
    /// How old the account's state may be.
    pub account_state_staleness: Millis,
    /// How old a quote may be.
    pub quote_staleness: Millis,
    /// What may be traded. An entry with no expiry allows its whole product.
    pub instrument_allowlist: Option<Vec<Instrument>>,
    /// The largest order.
    pub max_contracts_per_order: Option<Qty>,
    /// The largest worst-case position in one product.
    pub max_position: Option<Qty>,
    /// The same over the account, in full-size contracts.
    pub max_total_position: Option<Qty>,
    /// The most that one order may be worth.
    pub max_order_value: Option<Money>,
    /// The most that one product's worst-case position may be worth.
    pub max_position_value: Option<Money>,
    /// Whether a short position is ruled out.
    pub long_only: bool,
    /// Whether opposite positions in one underlying are ruled out.
    pub no_hedging: bool,
    /// The day's loss that halts trading, as a positive amount.
    pub daily_loss_halt: Option<Money>,
    /// The day's profit that halts trading.
    pub profit_lock: Option<Money>,
    /// The floor under equity.
    pub max_drawdown: Option<Drawdown>,
    /// Whether a halt flattens the account.
    pub flatten_on_halt: bool,
    /// When entries are allowed.
    pub trading_window: Option<TradingWindow>,
    /// When the account is flattened each day.
    pub flatten_at: Option<Time>,
    /// Periods with no entries.
    pub blackouts: Vec<Blackout>,
    /// How far an order's prices may be from the last trade.
    pub price_collar_pct: Option<Percent>,
    /// Whether every entry needs a stop, which also turns on the loss budget.
    pub require_stop: bool,
    /// The most that one entry may lose at its stop.
    pub max_risk_per_trade: Option<Money>,
    /// How far past its price a stop is expected to fill.
    pub stop_slippage_ticks: u32,
    /// How long a promised stop may be missing.
    pub protect_within: Millis,
    /// How long an identical order counts as a repeat.
    pub duplicate_window: Option<Millis>,
    /// The pause after any order.
    pub cooldown_after_order: Option<Millis>,
    /// The pause after a realised loss.
    pub cooldown_after_loss: Option<Millis>,
    /// The pause after a product was reduced.
    pub cooldown_after_exit: Option<Millis>,
    /// How many orders may be placed.
    pub max_orders: MaxOrders,
    /// Whether each order waits for the operator.
    pub human_confirm: bool,
    /// How long it waits.
    pub confirm_timeout: Millis,
}

impl Default for Guardrails {
    fn default() -> Self {
        Self {
            account_state_staleness: Millis::seconds(60),
            quote_staleness: Millis::seconds(10),
            instrument_allowlist: None,
            max_contracts_per_order: None,
            max_position: None,
            max_total_position: None,
            max_order_value: None,
            max_position_value: None,
            long_only: false,
            no_hedging: false,
            daily_loss_halt: None,
            profit_lock: None,
            max_drawdown: None,
            flatten_on_halt: false,
            trading_window: None,
            flatten_at: None,
            blackouts: Vec::new(),
            price_collar_pct: None,
            require_stop: false,
            max_risk_per_trade: None,
            stop_slippage_ticks: 2,
            protect_within: Millis::seconds(5),
            duplicate_window: None,
            cooldown_after_order: None,
            cooldown_after_loss: None,
            cooldown_after_exit: None,
            max_orders: MaxOrders::default(),
            human_confirm: false,
            confirm_timeout: Millis::seconds(120),
        }
    }
}

impl Guardrails {
    /// When the blackout that is in force at `now` ends, if one is.
    pub fn blackout_ends(&self, now: Timestamp) -> Option<Timestamp> {
        let in_force = self.blackouts.iter().filter(|it| (it.from..it.to).contains(&now));
        in_force.map(|blackout| blackout.to).max()
    }
}

/// How many orders may be placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MaxOrders {
    /// In a rolling minute.
    pub per_minute: Option<u32>,
    /// In a rolling hour.
    pub per_hour: Option<u32>,
    /// In the trading day.
    pub per_day: Option<u32>,
}

/// A period with no entries. It includes `from` and excludes `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blackout {
    /// Its start.
    pub from: Timestamp,
    /// Its end.
    pub to: Timestamp,
}

/// A floor under equity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drawdown {
    /// How far the floor lies below the peak.
    pub amount: Money,
    /// What the peak follows.
    pub trailing: Trailing,
    /// The account's first balance, and its first peak unless `peak` is set.
    pub starting_balance: Money,
    /// Where the floor stops rising.
    pub locks_at: Option<Money>,
    /// The peak that was reached before pitguard watched the account.
    pub peak: Option<Money>,
    /// How far above the floor trading halts.
    pub buffer: Money,
}

/// What the drawdown peak follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trailing {
    /// Nothing.
    None,
    /// The equity at each day's end.
    EndOfDay,
    /// Every new high.
    Intraday,
}

impl Drawdown {
    /// The peak, given the highest equity that was followed.
    pub fn peak(&self, followed: Option<Money>) -> Money {
        let first = self.peak.unwrap_or(self.starting_balance);
        followed.filter(|_| self.trailing != Trailing::None).map_or(first, |high| high.max(first))
    }

    /// The floor, given the highest equity that was followed.
    pub fn floor(&self, followed: Option<Money>) -> Money {
        let floor = self.peak(followed) - self.amount;
        self.locks_at.map_or(floor, |lock| floor.min(lock))
    }

    /// The equity at which trading halts.
    pub fn halts_at(&self, followed: Option<Money>) -> Money {
        self.floor(followed) + self.buffer
    }
}

impl Config {
    /// The account that agents call `name`, in any letter case.
    pub fn account(&self, name: &str) -> Option<&AccountConfig> {
        let lowered = || self.accounts.get(name.trim().to_ascii_lowercase().as_str());
        self.accounts.get(name).or_else(lowered)
    }

    /// What the built-in simulator is told of all this.
    pub fn simulator_settings(&self) -> Settings {
        let simulated = |account: &AccountConfig| {
            let SimulatorConfig { starting_cash, profile } = account.simulator?;
            let mut allowed = account.guardrails.instrument_allowlist.iter().flatten();
            Some(AccountSettings {
                name: account.name.clone(),
                broker_account: account.broker_account.clone(),
                starting_cash,
                capabilities: profile.capabilities(),
                asset_class: account.asset_class,
                rates: account.rates.clone(),
                qty_step: account.qty_step,
                calendar: account.calendar.clone(),
                commission_per_contract: account.commission_per_contract,
                default_instrument: allowed.next().copied(),
            })
        };
        let accounts = self.accounts.values().filter_map(simulated).collect();
        Settings { contracts: self.contracts.clone(), heartbeat: self.link.heartbeat, accounts }
    }

    /// The spec of an instrument that `account` may trade, with the point value in its currency.
    pub fn spec(&self, account: &AccountConfig, instrument: Instrument) -> Option<Spec> {
        let spec = self.valuation(account, instrument).ok();
        spec.filter(|_| account.asset_class.includes(instrument))
    }

    /// The spec of anything that `account` holds, even of another asset class, with the point value
    /// in the account's currency.
    pub fn valuation(&self, account: &AccountConfig, held: Instrument) -> Result<Spec, Unvalued> {
        self.contracts.valuation(account.asset_class, &account.rates, held)
    }
}
