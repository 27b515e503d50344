//! The keys that each table of the config may have.

/// One table's keys.
#[derive(Clone, Copy, Debug)]
pub struct Keys {
    /// How a message names the table.
    pub place: &'static str,
    /// Any other key is an error.
    pub names: &'static [&'static str],
}

macro_rules! tables {
    ($($table:ident $place:literal: $($key:ident)*;)*) => {
        $(pub(super) const $table: Keys = Keys { place: $place, names: &[$(stringify!($key)),*] };)*

        /// Every table of the config.
        pub const KEYS: &[Keys] = &[$($table),*];
    };
}

tables! {
    ROOT "the top level": daemon link accounts instruments alerts;
    DAEMON "[daemon]": bind paired_mode paired_bind deny_accounts max_requests_per_s;
    LINK "[link]": heartbeat_s down_after_s ack_timeout_s;
    ACCOUNT "[accounts.NAME]":
        broker_account simulator mode asset_class currency rates qty_step timezone day_starts_at
        commission_per_contract guardrails rules;
    SIMULATOR "`simulator`": starting_cash profile;
    GUARDRAILS "[accounts.NAME.guardrails]":
        account_state_staleness_s quote_staleness_s instrument_allowlist max_contracts_per_order
        max_position max_total_position max_order_value max_position_value long_only no_hedging
        daily_loss_halt profit_lock max_drawdown flatten_on_halt trading_window flatten_at
        blackouts price_collar_pct require_stop max_risk_per_trade stop_slippage_ticks
        protect_within_s duplicate_window_s cooldown_after_order_s cooldown_after_loss_s
        cooldown_after_exit_s max_orders human_confirm confirm_timeout_s;
    DRAWDOWN "`max_drawdown`": amount trailing starting_balance locks_at peak buffer;
    WINDOW "`trading_window`": start end days closed_dates;
    BLACKOUT "`blackouts`": from to;
    MAX_ORDERS "`max_orders`": per_minute per_hour per_day;
    RULE "[[accounts.NAME.rules]]": name block_when;
    INSTRUMENT "[instruments.ROOT]": tick_size point_value currency;
    ALERTS "[alerts]": webhook;
}
