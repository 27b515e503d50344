//! What a valid config leaves unguarded.

use pitguard_model::contracts::AssetClass;
use pitguard_risk::config::{AccountConfig, Config, Mode, Trailing};

use super::{Findings, Level};

pub(super) fn examine(config: &Config, found: &mut Findings) {
    for account in config.accounts.values().filter(|account| account.mode != Mode::ReadOnly) {
        unset_guardrails(account, found);
        moving_loss_limit(account, found);
    }
}

fn unset_guardrails(account: &AccountConfig, found: &mut Findings) {
    let (name, set) = (&account.name, &account.guardrails);
    let mut basic = vec![("daily_loss_halt", set.daily_loss_halt.is_some())];
    if account.asset_class == AssetClass::Equities {
        basic.push(("max_order_value", set.max_order_value.is_some()));
        let is_capped = set.max_position_value.is_some() || set.max_position_pct.is_some();
        basic.push(("max_position_value", is_capped));
    }
    if account.asset_class == AssetClass::Futures || account.mode == Mode::Live {
        basic.push(("instrument_allowlist", set.instrument_allowlist.is_some()));
        basic.push(("max_contracts_per_order", set.max_contracts_per_order.is_some()));
        basic.push(("max_position", set.max_position.is_some()));
    }
    basic.push(("duplicate_window_s", set.duplicate_window.is_some()));
    basic.push(("max_orders", set.max_orders != Default::default()));
    let unset: Vec<_> = basic.iter().filter(|(_, is_set)| !is_set).map(|(key, _)| *key).collect();
    if unset.is_empty() {
        found.ok("guardrails", format!("{name}: size, loss, repeats and pace all have a limit"));
    } else {
        let detail = format!("{name}: unset, and so checking nothing: {}", unset.join(", "));
        let remedy = format!("give each a value under [accounts.{name}.guardrails]");
        found.add(Level::Warning, "guardrails", detail, &remedy);
    }
}

/// A stop was judged against the limit as it stood. Once the limit moves, only the halt guards it.
fn moving_loss_limit(account: &AccountConfig, found: &mut Findings) {
    let set = &account.guardrails;
    let has_limit = set.daily_loss_halt.is_some() || set.max_drawdown.is_some();
    let how = match set.max_drawdown {
        Some(floor) if floor.trailing == Trailing::Intraday => "the floor trails open profit",
        _ if has_limit && set.flatten_at.is_none() => "a position may be held into a new day",
        _ => return,
    };
    let no_buffer = set.max_drawdown.is_some_and(|floor| floor.buffer.is_zero());
    let remedy = match (set.flatten_on_halt, no_buffer) {
        (true, false) => return,
        (true, true) => "give max_drawdown a buffer",
        (false, false) => "set flatten_on_halt = true",
        (false, true) => "set flatten_on_halt = true, and give max_drawdown a buffer",
    };
    let detail = format!("{}: {how}, so a loss can run past its limit", account.name);
    found.add(Level::Warning, "loss limit", detail, remedy);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(guardrails: &str, check: &str) -> Option<(Level, String)> {
        let text =
            format!("[accounts.a]\nbroker_account='A'\n[accounts.a.guardrails]\n{guardrails}");
        let mut found = Findings::default();
        examine(&Config::load(&text).unwrap(), &mut found);
        found.0.into_iter().find(|it| it.check == check).map(|it| (it.level, it.remedy.unwrap()))
    }

    #[test]
    fn a_limit_that_can_move_needs_a_flatten_and_a_buffer() {
        let floor = |trailing, buffer| {
            format!(
                "flatten_at = '16:00'\nflatten_on_halt = true\nmax_drawdown = \
                 {{ amount = 2000, starting_balance = 50000, trailing = '{trailing}', buffer = {buffer} }}"
            )
        };
        for (guardrails, remedy) in [
            ("daily_loss_halt = 500", Some("set flatten_on_halt = true")),
            ("daily_loss_halt = 500\nflatten_at = '16:00'", None),
            (&floor("intraday", 0), Some("give max_drawdown a buffer")),
            (&floor("intraday", 100), None),
            (&floor("end_of_day", 0), None),
        ] {
            let found = finding(guardrails, "loss limit").map(|it| it.1);
            assert_eq!(found.as_deref(), remedy, "{guardrails}");
        }
    }
}
