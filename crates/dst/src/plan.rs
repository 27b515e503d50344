//! What one run is made of: its accounts, their limits, and which faults may strike.

use std::fmt::Write;
use std::ops::Range;

use jiff::civil::{Date, date};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use pitguard_brokers::simulator::Fault;
use pitguard_model::value::{Instrument, Millis, Money, Price};
use pitguard_risk::config::{Config, Trailing};

use crate::judge::{Rule, Verdict, Violation};
use crate::rng::Rng;

pub(crate) const STARTING_CASH: i32 = 50_000;
/// More than one price move and the commission to get flat can cost under [`Market::Gentle`].
const BUFFER: i32 = 100;
/// An ordinary Monday, a Friday, and the eves of both changes of daylight saving.
const FIRST_DATES: [Date; 4] =
    [date(2027, 1, 4), date(2027, 1, 8), date(2027, 3, 13), date(2027, 11, 6)];

/// The faults of a REST broker, which no seed draws.
pub(crate) const NOT_DRAWN: [Fault; 7] = [
    Fault::LoseReports,
    Fault::StreamDown,
    Fault::SlowCommands,
    Fault::LateSnapshots,
    Fault::FalseErrors,
    Fault::UnknownStatus,
    Fault::LegsFirst,
];

/// How prices move, which decides what can be promised about losses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Market {
    /// They gap at any time, and people trade by hand.
    Wild,
    /// No order slips further than is allowed for, so the loss budget must hold.
    Orderly,
    /// They move in small steps on a sound link, so a halt must act within its buffer.
    Gentle,
}

/// What the config lets the daemon do to the accounts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Open,
    ReadOnly,
    Denied,
    Unarmed,
}

/// Something that is traded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listing {
    pub(crate) name: &'static str,
    pub(crate) instrument: Instrument,
    /// The step by which its price moves.
    pub(crate) tick: Price,
    pub(crate) opening: Price,
}

/// The limits that the judge enforces for itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) per_order: Option<i32>,
    pub(crate) position: Option<i32>,
    /// The cap on the whole account, in micro contracts.
    pub(crate) all_micros: Option<i32>,
    pub(crate) per_minute: Option<i32>,
    pub(crate) per_hour: Option<i32>,
    pub(crate) per_day: Option<i32>,
    pub(crate) daily_loss: Option<i32>,
    pub(crate) profit_lock: Option<i32>,
    pub(crate) drawdown: Option<(i32, Trailing)>,
    pub(crate) buffer: i32,
    pub(crate) long_only: bool,
    pub(crate) require_stop: bool,
    pub(crate) flatten_on_halt: bool,
    pub(crate) human_confirm: bool,
    /// Whether the account is flattened two minutes before the day ends.
    pub(crate) flattens_daily: bool,
    pub(crate) blackout: Option<Range<Timestamp>>,
}

#[derive(Clone, Debug)]
pub(crate) struct AccountPlan {
    pub(crate) name: &'static str,
    pub(crate) is_stocks: bool,
    pub(crate) listings: Vec<Listing>,
    pub(crate) limits: Limits,
    /// Its other guardrails, as lines of the config.
    extras: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) market: Market,
    pub(crate) start: ZonedDateTime,
    pub(crate) accounts: Vec<AccountPlan>,
    /// A few of the faults, because some bugs hide when all strike at once.
    pub(crate) faults: Vec<Fault>,
    pub(crate) longest_latency: Millis,
    pub(crate) disk_fails: bool,
    pub(crate) clock_jumps: bool,
    pub(crate) roll_bytes: u64,
}

const FIVE_MICROS: &str = "max_total_position = 0.5";
const TWENTY_FIVE_AN_HOUR: &str = "max_orders.per_hour = 25";
const EXTRAS: &[&str] = &[
    "account_state_staleness_s = 5",
    "quote_staleness_s = 2",
    "protect_within_s = 1",
    "confirm_timeout_s = 5",
    "instrument_allowlist = ['MES']",
    "instrument_allowlist = ['SPY']",
    FIVE_MICROS,
    "max_order_value = 60000",
    "max_position_value = 90000",
    "no_hedging = true",
    "price_collar_pct = 0.1",
    "max_risk_per_trade = 60",
    "duplicate_window_s = 5",
    "cooldown_after_order_s = 1",
    "cooldown_after_loss_s = 3",
    "cooldown_after_exit_s = 2",
    TWENTY_FIVE_AN_HOUR,
    "trading_window = { start = '17:58', end = '17:50' }",
];

impl Plan {
    pub(crate) fn any(rng: &mut Rng) -> Verdict<Self> {
        let markets = [(6, Market::Wild), (3, Market::Orderly), (1, Market::Gentle)];
        let market = rng.weighted(&markets).unwrap_or(Market::Wild);
        // Most runs begin in the last minutes of a trading day, so that it rolls while they trade.
        let before_roll = rng.maybe(70, 10..=240).unwrap_or(7 * 3600);
        let roll = rng.one_of(FIRST_DATES).at(18, 0, 0, 0).in_tz("America/New_York");
        let start =
            roll.and_then(|roll| roll.checked_sub(before_roll.seconds())).map_err(setup_error)?;
        let names = if rng.chance(12) { &["one", "two"][..] } else { &["one"] };
        let accounts = names.iter().map(|name| AccountPlan::any(rng, name, market, &start));
        let accounts = accounts.collect::<Verdict<_>>()?;
        let share = rng.one_of([10, 25, 60]);
        let faults = Fault::ALL.iter().filter(|fault| market.allows(**fault) && rng.chance(share));
        Ok(Self {
            market,
            start,
            accounts,
            faults: faults.copied().collect(),
            longest_latency: Millis(rng.one_of([0, 20, 400])),
            disk_fails: market != Market::Gentle && rng.chance(25),
            clock_jumps: market == Market::Wild && rng.chance(15),
            roll_bytes: rng.one_of([30_000, 60_000, 1 << 20]),
        })
    }

    /// A prop-firm evaluation. Without `budget` the same limits are left to the halts.
    pub(crate) fn evaluation(rng: &mut Rng, budget: bool) -> Verdict<Self> {
        let limits = Limits {
            position: Some(20),
            daily_loss: Some(500),
            drawdown: Some((2000, Trailing::EndOfDay)),
            require_stop: budget,
            flatten_on_halt: true,
            ..Limits::default()
        };
        let listings = listings(&["MES 03-28", "MNQ 03-28"])?;
        let account =
            AccountPlan { name: "one", is_stocks: false, listings, limits, extras: vec![] };
        let faults = Fault::ALL.iter().filter(|it| Market::Orderly.allows(**it) && rng.chance(25));
        Ok(Self {
            market: Market::Orderly,
            start: date(2027, 1, 4)
                .at(9, 30, 0, 0)
                .in_tz("America/New_York")
                .map_err(setup_error)?,
            accounts: vec![account],
            faults: faults.copied().collect(),
            longest_latency: Millis(20),
            disk_fails: false,
            clock_jumps: false,
            roll_bytes: 60_000,
        })
    }

    pub(crate) fn daemons_config(&self, access: Access) -> Verdict<Config> {
        let denied = if access == Access::Denied { "'one', 'two'" } else { "" };
        let mut text = format!("[daemon]\nmax_requests_per_s = 5\ndeny_accounts = [{denied}]\n");
        let mode = match access {
            Access::Open | Access::Denied => "paper",
            Access::ReadOnly => "read_only",
            Access::Unarmed => "live",
        };
        for account in &self.accounts {
            text +=
                &format!("{}mode = '{mode}'\n{}", account.table(), account.guardrails(&self.start));
        }
        Config::load(&text).map_err(setup_error)
    }

    /// To the daemon the broker is an outside one, which outlives its crashes.
    pub(crate) fn brokers_config(&self) -> Verdict<Config> {
        let table =
            |it: &AccountPlan| format!("{}simulator.starting_cash = {STARTING_CASH}\n", it.table());
        Config::load(&self.accounts.iter().map(table).collect::<String>()).map_err(setup_error)
    }
}

impl Market {
    fn allows(self, fault: Fault) -> bool {
        match self {
            _ if NOT_DRAWN.contains(&fault) => false,
            Self::Wild => true,
            Self::Orderly => fault != Fault::SlowOco && !changes_the_books(fault),
            Self::Gentle => is_harmless(fault),
        }
    }
}

/// Whether `fault` changes what the account holds or paid, behind the daemon's back.
pub(crate) fn changes_the_books(fault: Fault) -> bool {
    fault.happens_once() && fault != Fault::MalformedFrame
}

/// Whether the daemon still hears everything at once under `fault`, and can still get out.
pub(crate) fn is_harmless(fault: Fault) -> bool {
    use Fault::{HideCommission, PartialFills, Repeat, Replay, SlowCancels, SlowFills};
    matches!(fault, HideCommission | PartialFills | Repeat | Replay | SlowCancels | SlowFills)
}

impl AccountPlan {
    fn any(
        rng: &mut Rng,
        name: &'static str,
        market: Market,
        start: &ZonedDateTime,
    ) -> Verdict<Self> {
        let is_stocks = market == Market::Wild && rng.chance(20);
        let traded: &[_] = match (is_stocks, rng.number(0..=3)) {
            (true, _) => &["SPY", "QQQ"],
            (_, 0) => &["MES 03-28", "MES 06-28"],
            (_, 1) => &["MES 03-28", "MNQ 03-28"],
            _ => &["MES 03-28"],
        };
        let trailing = rng.one_of([Trailing::None, Trailing::EndOfDay, Trailing::Intraday]);
        let from = Millis::seconds(rng.up_to(200) as u64).after(start.timestamp());
        let mut limits = Limits {
            per_order: rng.maybe(40, 2..=4),
            position: rng.maybe(85, 2..=6).map(|cap| if is_stocks { cap * 20 } else { cap }),
            per_minute: rng.maybe(15, 3..=10),
            per_day: rng.maybe(15, 5..=30),
            daily_loss: rng.maybe(60, 80..=600),
            profit_lock: rng.maybe(15, 80..=400),
            drawdown: rng.maybe(35, 200..=900).map(|amount| (amount, trailing)),
            long_only: rng.chance(if is_stocks { 80 } else { 5 }),
            require_stop: rng.chance(15),
            flatten_on_halt: rng.chance(50),
            human_confirm: rng.chance(10),
            flattens_daily: rng.chance(12),
            blackout: rng.chance(10).then(|| from..Millis::seconds(20).after(from)),
            ..Limits::default()
        };
        match market {
            Market::Wild => {}
            Market::Orderly => {
                (limits.require_stop, limits.daily_loss) = (true, Some(rng.number(60..=300)));
            }
            Market::Gentle => {
                (limits.position, limits.flatten_on_halt, limits.buffer) = (Some(4), true, BUFFER);
                limits.drawdown = Some((BUFFER + rng.number(30..=150), trailing));
            }
        }
        let fits = |line: &str| match is_stocks {
            true => !line.contains("MES") && line != FIVE_MICROS,
            false => !line.contains("SPY"),
        };
        let extras: Vec<_> =
            EXTRAS.iter().copied().filter(|line| rng.chance(8) && fits(line)).collect();
        limits.all_micros = extras.contains(&FIVE_MICROS).then_some(5);
        limits.per_hour = extras.contains(&TWENTY_FIVE_AN_HOUR).then_some(25);
        Ok(Self { name, is_stocks, listings: listings(traded)?, limits, extras })
    }

    fn table(&self) -> String {
        let class = if self.is_stocks { "asset_class = 'equities'\nqty_step = 0.25\n" } else { "" };
        let name = self.name;
        format!(
            "[accounts.{name}]\nbroker_account = '{name}'\ncommission_per_contract = 0.62\n{class}"
        )
    }

    fn guardrails(&self, start: &ZonedDateTime) -> String {
        let (name, limits) = (self.name, &self.limits);
        let mut text = format!("[accounts.{name}.guardrails]\n");
        let numbers = [
            ("max_contracts_per_order", limits.per_order),
            ("max_position", limits.position),
            ("max_orders.per_minute", limits.per_minute),
            ("max_orders.per_day", limits.per_day),
            ("daily_loss_halt", limits.daily_loss),
            ("profit_lock", limits.profit_lock),
        ];
        let switches = [
            ("long_only = true", limits.long_only),
            ("require_stop = true", limits.require_stop),
            ("flatten_on_halt = true", limits.flatten_on_halt),
            ("flatten_on_halt = false", !limits.flatten_on_halt),
            ("human_confirm = true", limits.human_confirm),
            ("flatten_at = '17:58'", limits.flattens_daily),
        ];
        let local =
            |at: Timestamp| at.to_zoned_datetime(start.time_zone().clone()).strftime("%F %T");
        let drawdown = limits.drawdown.map(|(amount, trailing)| {
            let rest = format!("starting_balance = {STARTING_CASH}, buffer = {}", limits.buffer);
            format!("max_drawdown = {{ amount = {amount}, trailing = '{trailing}', {rest} }}")
        });
        let blackout = limits.blackout.as_ref().map(|span| {
            format!(
                "blackouts = [{{ from = '{}', to = '{}' }}]",
                local(span.start),
                local(span.end)
            )
        });
        let rule = format!("[[accounts.{name}.rules]]\nname = 'no_pairs_when_losing'");
        let lines =
            (numbers.iter().filter_map(|(key, value)| Some(format!("{key} = {}", (*value)?))))
                .chain(switches.iter().filter(|(_, on)| *on).map(|(line, _)| (*line).to_owned()))
                .chain(drawdown.into_iter().chain(blackout))
                .chain(self.extras.iter().map(|line| (*line).to_owned()))
                .chain([rule, "block_when = ['order.qty == 2', 'day.pnl < -100']".to_owned()]);
        lines.for_each(|line| _ = writeln!(text, "{line}"));
        text
    }
}

impl Limits {
    /// The floor under equity, given the highest equity that it has followed.
    pub(crate) fn floor(&self, peak: Money) -> Option<Money> {
        self.drawdown.map(|(amount, _)| peak - Money::whole(amount))
    }
}

fn listings(names: &[&'static str]) -> Verdict<Vec<Listing>> {
    let listing = |&name: &&'static str| {
        let opening = match name {
            "SPY" | "QQQ" => 400,
            "MNQ 03-28" => 20_000,
            _ => 5_000,
        };
        let (instrument, tick) =
            (name.parse().map_err(setup_error)?, "0.25".parse().map_err(setup_error)?);
        Ok(Listing { name, instrument, tick, opening: Price::whole(opening) })
    };
    names.iter().map(listing).collect()
}

/// The simulation itself could not do something.
pub(crate) fn setup_error(error: impl ToString) -> Violation {
    Rule::RunsAtAll.broken(error.to_string())
}
