//! Reads an account's guardrails and rules.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time, Weekday, date};
use jiff::tz::Disambiguation;
use pitguard_model::calendar::{Calendar, TradingWindow, WEEKDAYS, weekday_name};
use pitguard_model::contracts::{AssetClass, Contracts};
use pitguard_model::value::{Instrument, Millis, Money};

use super::table::{Checked, Item};
use super::{
    Blackout, Comparison, Drawdown, FactKind, Guardrails, MaxOrders, Rule, Trailing, keys,
};

/// A config reads the same on every date, so `MESH7` in one is taken to lie in 2026 to 2035.
const READ_AS_OF: Date = date(2027, 1, 1);

/// What an account's names and times are read against.
pub(super) struct Market<'a> {
    pub(super) contracts: &'a Contracts,
    pub(super) asset_class: AssetClass,
    pub(super) calendar: &'a Calendar,
}

impl Market<'_> {
    pub(super) fn guardrails(&self, item: Item) -> Checked<Guardrails> {
        let (table, default) = (item.table(&keys::GUARDRAILS)?, Guardrails::default());
        let flag = |key| table.optional(key, Item::flag).map(Option::unwrap_or_default);
        let qty = |key| table.optional(key, Item::positive);
        let money = |key| table.optional(key, Item::positive);
        let pause = |key| table.optional(key, Item::seconds);
        let timeout = |key, default| {
            table.optional(key, Item::positive_seconds).map(|written| written.unwrap_or(default))
        };
        let allowlist = |names: Item| names.list(|name| self.allowed(name));
        let blackouts = |periods: Item| periods.list(|period| self.blackout(period));
        let slippage = table.optional("stop_slippage_ticks", Item::count)?;
        let limits = Guardrails {
            account_state_staleness: timeout(
                "account_state_staleness_s",
                default.account_state_staleness,
            )?,
            quote_staleness: timeout("quote_staleness_s", default.quote_staleness)?,
            instrument_allowlist: table.optional("instrument_allowlist", allowlist)?,
            max_contracts_per_order: qty("max_contracts_per_order")?,
            max_position: qty("max_position")?,
            max_total_position: qty("max_total_position")?,
            max_order_value: money("max_order_value")?,
            max_position_value: money("max_position_value")?,
            long_only: flag("long_only")?,
            no_hedging: flag("no_hedging")?,
            daily_loss_halt: money("daily_loss_halt")?,
            profit_lock: money("profit_lock")?,
            max_drawdown: table.optional("max_drawdown", drawdown)?,
            flatten_on_halt: table.or("flatten_on_halt", flag("require_stop")?, Item::flag)?,
            trading_window: table.optional("trading_window", window)?,
            flatten_at: table.optional("flatten_at", Item::time)?,
            blackouts: table.optional("blackouts", blackouts)?.unwrap_or_default(),
            price_collar_pct: table.optional("price_collar_pct", Item::positive)?,
            require_stop: flag("require_stop")?,
            max_risk_per_trade: money("max_risk_per_trade")?,
            stop_slippage_ticks: slippage.unwrap_or(default.stop_slippage_ticks),
            protect_within: timeout("protect_within_s", default.protect_within)?,
            duplicate_window: pause("duplicate_window_s")?,
            cooldown_after_order: pause("cooldown_after_order_s")?,
            cooldown_after_loss: pause("cooldown_after_loss_s")?,
            cooldown_after_exit: pause("cooldown_after_exit_s")?,
            max_orders: table.optional("max_orders", max_orders)?.unwrap_or_default(),
            human_confirm: flag("human_confirm")?,
            confirm_timeout: timeout("confirm_timeout_s", default.confirm_timeout)?,
        };
        table.ensure(
            limits.account_state_staleness >= Millis::seconds(5),
            "account_state_staleness_s",
            "must be at least 5, or a healthy account would go stale between reports",
        )?;
        table.ensure(
            limits.flatten_at != Some(self.calendar.day_starts_at),
            "flatten_at",
            "equals `day_starts_at`, which leaves no time to trade; set it before the day ends",
        )?;
        Ok(limits)
    }

    pub(super) fn rules(&self, all: Item) -> Checked<Vec<Rule>> {
        let mut names = Vec::new();
        all.list(|item| {
            let table = item.table(&keys::RULE)?;
            let name = table.required("name", Item::name)?;
            table.ensure(!names.contains(&name), "name", "is that of an earlier rule")?;
            names.push(name.clone());
            let block_when =
                table.required("block_when", |all| all.list(|item| self.comparison(item)))?;
            table.ensure(!block_when.is_empty(), "block_when", "needs at least one comparison")?;
            Ok(Rule { name, block_when })
        })
    }

    fn comparison(&self, item: Item) -> Checked<Comparison> {
        let instrument = |text: &str, kind| {
            let named = self.contracts.read_name(self.asset_class, text, READ_AS_OF).ok()?;
            let dated = kind == FactKind::Instrument && self.asset_class == AssetClass::Futures;
            (named.expiry.is_some() == dated).then_some(named)
        };
        Comparison::parse(item.text()?, instrument)
            .map_err(|why| item.fault(format!("cannot be read: {why}")))
    }

    fn allowed(&self, item: Item) -> Checked<Instrument> {
        let read = self.contracts.read_name(self.asset_class, item.text()?, READ_AS_OF);
        read.map_err(|refusal| {
            // Which contract is in front depends on the date, which a config does not know.
            let why = refusal.detail.split("; the front").next().unwrap_or_default();
            item.fault(format!("takes roots, contracts and tickers: {why}"))
        })
    }

    fn blackout(&self, item: Item) -> Checked<Blackout> {
        let table = item.table(&keys::BLACKOUT)?;
        // Around a change of the clocks, the reading that blocks for longer is taken.
        let from = table.required("from", |item| self.moment(item, Disambiguation::Earlier))?;
        let to = table.required("to", |item| self.moment(item, Disambiguation::Later))?;
        table.ensure(from < to, "to", "must be later than `from`")?;
        Ok(Blackout { from, to })
    }

    fn moment(&self, item: Item, choice: Disambiguation) -> Checked<Timestamp> {
        item.scalar("a date and a time, as \"YYYY-MM-DD HH:MM\"", |text| {
            text.parse().ok().or_else(|| {
                let local: DateTime = text.parse().ok().filter(|_| text.contains(':'))?;
                self.calendar.timezone.to_ambiguous_timestamp(local).disambiguate(choice).ok()
            })
        })
    }
}

fn drawdown(item: Item) -> Checked<Drawdown> {
    let table = item.table(&keys::DRAWDOWN)?;
    let amount: Money = table.required("amount", Item::positive)?;
    let kinds = [Trailing::None, Trailing::EndOfDay, Trailing::Intraday];
    let trailing = table.required("trailing", |item| item.choice(&kinds))?;
    let peak = table.optional("peak", Item::positive)?;
    let starting_balance: Money = match peak {
        Some(peak) if table.item("starting_balance").is_none() => peak,
        _ => table.required("starting_balance", Item::positive)?,
    };
    let locks_at = table.optional("locks_at", Item::positive)?;
    let buffer = table.optional("buffer", Item::not_negative)?.unwrap_or_default();

    let first_floor = starting_balance - amount;
    let unreachable = "must be less than `starting_balance`, or the floor could never be reached";
    table.ensure(first_floor.is_positive(), "amount", unreachable)?;
    table.ensure(buffer < amount, "buffer", "must be less than `amount`")?;
    let sunk = peak.is_some_and(|peak| peak < starting_balance);
    table.ensure(!sunk, "peak", "is a balance, and cannot be below `starting_balance`")?;
    let lowers = locks_at.is_some_and(|lock| lock < first_floor);
    let lowers = lowers && table.item("starting_balance").is_some();
    let why = format!("is a balance, and cannot be below the first floor of {first_floor}");
    table.ensure(!lowers, "locks_at", &why)?;
    Ok(Drawdown { amount, trailing, starting_balance, locks_at, peak, buffer })
}

fn window(item: Item) -> Checked<TradingWindow> {
    let table = item.table(&keys::WINDOW)?;
    let start = table.required("start", Item::time)?;
    let to_midnight = table.item("end").is_some_and(|end| end.text().is_ok_and(|t| t == "24:00"));
    let end = if to_midnight { Time::midnight() } else { table.required("end", Item::time)? };
    let empty = "equals `start`; for whole days write \"00:00\" and \"24:00\"";
    table.ensure(to_midnight || start != end, "end", empty)?;

    let days = table.optional("days", |days| days.list(weekday))?;
    let days = days.unwrap_or_else(|| Weekday::Monday.cycle_forward().take(5).collect());
    table.ensure(!days.is_empty(), "days", "needs at least one day")?;
    let date = |item: Item| item.scalar("a date, as \"YYYY-MM-DD\"", |text| text.parse().ok());
    let dates = table.optional("closed_dates", |dates| dates.list(date))?;
    let mut closed_dates: Vec<Date> = dates.unwrap_or_default();
    closed_dates.sort();
    Ok(TradingWindow { start, end, days, closed_dates })
}

fn weekday(item: Item) -> Checked<Weekday> {
    item.scalar(&format!("among {}", WEEKDAYS.join(", ")), |text| {
        Weekday::Monday.cycle_forward().take(7).find(|&day| {
            let in_full = format!("{day:?}");
            text.eq_ignore_ascii_case(weekday_name(day)) || text.eq_ignore_ascii_case(&in_full)
        })
    })
}

fn max_orders(item: Item) -> Checked<MaxOrders> {
    let table = item.table(&keys::MAX_ORDERS)?;
    let count = |key| table.optional(key, Item::positive_count);
    Ok(MaxOrders {
        per_minute: count("per_minute")?,
        per_hour: count("per_hour")?,
        per_day: count("per_day")?,
    })
}
