//! One account's card.

use maud::{Markup, html};
use pitguard_core::view::AccountOverview;
use pitguard_model::value::{Figure, Money};
use pitguard_risk::config::Mode;
use pitguard_risk::guardrail::Gauge;

use super::chart::{Level, Series, chart};
use super::gauge::limits;
use crate::text::sanitize;
use crate::words::{self, known, money, pnl};

pub(super) fn card(account: &AccountOverview, series: Option<&Series>) -> Markup {
    let blocks = account.guardrails.iter().filter(|it| it.name != "kill_switch");
    html! {
        section.card.account.doubted[account.figures.stale] {
            (heading(account))
            @if let Some((code, detail)) = blocks.filter_map(|it| it.reason_code.zip(it.detail.as_ref())).next() {
                p.notice.warn { b { (code) } " " (sanitize(detail)) }
            }
            (figures(account))
            (chart(series, &levels(account)))
            (positions(account))
            (orders(account))
            h3 { "Limits" }
            (limits(&account.guardrails))
        }
    }
}

fn heading(
    AccountOverview { summary, forbidden, closing, figures, .. }: &AccountOverview,
) -> Markup {
    html! {
        header {
            h2 { (summary.account) " " small { (summary.broker_account) } }
            p.tags {
                @match (summary.mode, summary.armed) {
                    (Mode::Live, true) => span.tag.bad { "LIVE, armed" },
                    (Mode::Live, false) => span.tag.warn { "live, not armed" },
                    (mode, _) => span.tag { (mode) },
                }
                span.tag.(if summary.ready { "good" } else { "bad" }) { "link " (sanitize(&words::link(summary))) }
                @if figures.stale { span.tag.bad { "stale" } }
                @if let Some(code) = forbidden { span.tag.warn { (code) } }
                @if *closing { span.tag.warn { "closing" } }
            }
            button data-flatten=(summary.account) disabled[forbidden.is_some()] { "Flatten" }
        }
    }
}

fn figures(account: &AccountOverview) -> Markup {
    let it = &account.figures;
    html! {
        dl.figures {
            div.headline { dt { "Day P&L" } dd.(tone(it.day_pnl)) { (pnl(it.day_pnl)) } }
            div { dt { "Realised" } dd { (pnl(it.realized_pnl)) } }
            div { dt { "Open" } dd { (pnl(it.unrealized_pnl)) } }
            div { dt { "Equity" } dd { (known(it.equity.map(money))) } }
            @if let Some(floor) = it.drawdown_floor {
                div { dt { "Drawdown floor" } dd { (money(floor)) } }
            }
            @if let Some(budget) = gauge(account, "loss_budget") {
                div { dt { "Budget left" } dd { (budget.room.map_or_else(|| "none".to_owned(), money)) } }
            }
        }
    }
}

fn gauge<'a>(account: &'a AccountOverview, guardrail: &str) -> Option<&'a Gauge> {
    account.guardrails.iter().find(|it| it.name == guardrail)?.gauges.first()
}

fn levels(account: &AccountOverview) -> Vec<Level> {
    let figures = &account.figures;
    let below_now = |distance: Option<Figure>| Some(Figure::from(figures.day_pnl?) - distance?);
    let loss = gauge(account, "daily_loss_halt").map(|it| -it.limit);
    let to_floor =
        figures.equity.zip(figures.drawdown_floor).map(|(now, floor)| (now - floor).into());
    // A floor far below the loss limit cannot be reached today, and would only flatten the curve.
    let floor = below_now(to_floor).filter(|floor| loss.is_none_or(|loss| *floor > loss.times(2)));
    let at_stops =
        gauge(account, "loss_budget").and_then(|it| it.used).filter(|it| it.is_positive());
    let levels = [
        ("profit lock", "good", gauge(account, "profit_lock").map(|it| it.limit)),
        ("loss halt", "bad", loss),
        ("drawdown floor", "bad", floor),
        ("if every stop fills", "warn", below_now(at_stops)),
    ];
    levels
        .into_iter()
        .filter_map(|(label, class, pnl)| Some(Level { label, class, pnl: pnl? }))
        .collect()
}

fn tone(amount: Option<Money>) -> &'static str {
    match amount.filter(|amount| !amount.is_zero()) {
        Some(amount) if amount.is_positive() => "gain",
        Some(_) => "loss",
        None => "",
    }
}

fn positions(account: &AccountOverview) -> Markup {
    html! {
        @if account.positions.is_empty() {
            h3 { "Positions" }
            p.empty { @if account.figures.stale { "None known." } @else { "Flat." } }
        } @else {
            table {
                thead { tr { th { "Position" } th { "Qty" } th.wide { "Average" } th { "Mark" } th { "Stops" } th { "P&L" } } }
                tbody {
                    @for it in &account.positions {
                        tr {
                            td { b { (it.instrument) } }
                            td { @if it.qty.is_positive() { "+" } (it.qty) }
                            td.wide { (known(it.avg_price)) }
                            td { (known(it.mark)) }
                            td.empty[it.stops.is_empty()] { (words::stops(it)) }
                            td.(tone(it.unrealized_pnl)) { (pnl(it.unrealized_pnl)) }
                        }
                    }
                }
            }
        }
    }
}

fn orders(account: &AccountOverview) -> Markup {
    html! {
        @if !account.orders.is_empty() {
            table {
                thead { tr { th { "Working order" } th.wide { "Role" } th.wide { "Filled" } th { "Status" } } }
                tbody {
                    @for it in &account.orders {
                        tr {
                            td { (words::order(it)) }
                            td.wide { (known(it.placed.map(|it| format!("{:?}", it.role).to_lowercase()))) }
                            td.wide { (it.filled_qty) }
                            td { (it.status) }
                        }
                    }
                }
            }
        }
    }
}
