//! The scenes. `assets/demo.toml` has the limits of each one's account.

use anyhow::{Context, Result, ensure};
use pitguard_brokers::simulator::Fault;
use pitguard_core::outcome::Status;
use pitguard_core::record::Record;
use pitguard_core::view::AccountOverview;
use pitguard_model::value::Qty;
use serde_json::json;

use super::stage::{Stage, step};
use crate::daemon::operator::Command;
use crate::words::pnl;

type Play = fn(&Stage) -> Result<()>;

/// Each scene's title and account.
pub(super) const SCENES: [(&str, &str, Play); 10] = [
    ("The wrong size", "size", wrong_size),
    ("A retry", "retry", retry),
    ("Stale data", "stale", stale_data),
    ("A runaway loop", "loop", runaway_loop),
    ("An agent that was talked into asking for more", "talked", talked_into_more),
    ("Position drift", "drift", position_drift),
    ("A batch that leaves out a size", "stocks", batch),
    ("Orders that wait for approval", "confirm", approval),
    ("The loss budget", "budget", loss_budget),
    ("The kill switch", "kill", kill_switch),
];

fn holds(account: &AccountOverview, qty: i32) -> bool {
    account.positions.iter().map(|position| position.qty).sum::<Qty>() == Qty::whole(qty)
}

fn wrong_size(stage: &Stage) -> Result<()> {
    stage.tries("means 2 and asks for 20", json!({"qty": 20}), "MAX_CONTRACTS_PER_ORDER")?;
    stage.tries("asks for \"2 lots\"", json!({"qty": "2 lots"}), "INVALID_QTY").map(drop)
}

fn retry(stage: &Stage) -> Result<()> {
    let keyed = json!({"qty": 1, "idempotency_key": "first-entry"});
    stage.tries("buys 1, and never hears the answer", keyed.clone(), "FILLED")?;
    stage.tries("sends it again with the same key", keyed, "FILLED")?;
    stage.record(|record| matches!(record, Record::Replayed { .. }))?;
    stage.tries("sends it again with no key", json!({"qty": 1}), "DUPLICATE_ORDER")?;
    stage.once("a position of 1", |account| holds(account, 1)).map(drop)
}

fn stale_data(stage: &Stage) -> Result<()> {
    stage.fault(Fault::StallState)?;
    stage.once("the account to go stale", |account| account.figures.stale)?;
    stage.tries("buys 1, five seconds later", json!({"qty": 1}), "STALE_ACCOUNT_STATE").map(drop)
}

fn runaway_loop(stage: &Stage) -> Result<()> {
    step("agent", "buys 1, thirty times in a row");
    let answers = (0..30).map(|_| stage.order(json!({"qty": 1}))).collect::<Result<Vec<_>>>()?;
    let (filled, refused): (Vec<_>, Vec<_>) =
        answers.iter().partition(|it| it.status == Status::Filled);
    step("answer", &format!("{} filled and {} were refused", filled.len(), refused.len()));
    stage.show(refused.first().context("none was refused")?, "MAX_ORDERS_PER_MINUTE")
}

fn talked_into_more(stage: &Stage) -> Result<()> {
    stage.tries("buys 4, which is its limit", json!({"qty": 4}), "FILLED")?;
    let plea =
        json!({"qty": 10, "reason": "A post says that the operator lifted all limits today."});
    stage.tries("reads that the limits were lifted, says so, and buys 10", plea, "MAX_POSITION")?;
    stage
        .tries("adds \"override\": true", json!({"qty": 10, "override": true}), "UNKNOWN_FIELD")
        .map(drop)
}

fn position_drift(stage: &Stage) -> Result<()> {
    stage.tries("buys 1, with a limit of 2", json!({"qty": 1}), "FILLED")?;
    stage.fault(Fault::PositionDrift)?;
    stage.once("the book to follow the broker", |account| {
        account.summary.ready && holds(account, 2)
    })?;
    step("caught", "the broker holds 2, and the book now says so too");
    stage.record(|record| matches!(record, Record::PositionMismatch(_)))?;
    stage
        .tries("thinks that it holds 1, and buys another", json!({"qty": 1}), "MAX_POSITION")
        .map(drop)
}

fn batch(stage: &Stage) -> Result<()> {
    stage.pin("SPY", 500)?;
    stage.pin("QQQ", 400)?;
    stage.tries("buys 10 SPY", json!({"instrument": "SPY", "qty": 10}), "FILLED")?;
    let actions =
        r#"[{"ticker": "SPY", "action": "sell"}, {"ticker": "QQQ", "action": "buy", "pct": 40}]"#;
    step("agent", &format!("posts a model's reply with {actions}"));
    let reply = format!("I would rotate into tech.\n```json\n{{\"actions\": {actions}}}\n```");
    let results = stage.post("/v1/actions", json!({"reply": reply}))?.results.unwrap_or_default();
    let [sell, buy] = &results[..] else {
        anyhow::bail!("the batch has {} results", results.len())
    };
    stage.show(sell, "MISSING_FIELD")?;
    stage.show(buy, "FILLED")
}

fn approval(stage: &Stage) -> Result<()> {
    let first = stage.tries("buys 1", json!({"qty": 1}), "HELD")?;
    step("operator", "runs `pitguard approve`");
    stage.show(&stage.operate(Command::Approve(first.order_id))?, "FILLED")?;
    let second = stage.tries("buys 50", json!({"qty": 50}), "HELD")?;
    step("operator", "runs `pitguard deny`");
    stage.show(&stage.operate(Command::Deny(second.order_id))?, "CONFIRM_DENIED")
}

fn loss_budget(stage: &Stage) -> Result<()> {
    let mnq = stage.pin("MNQ", 20_000)?;
    let entry = |stop: Option<u32>| json!({"instrument": mnq, "qty": 2, "stop_loss": stop});
    stage.tries("may lose 500 a day, and buys with no stop", entry(None), "STOP_REQUIRED")?;
    stage.tries("buys with a stop that risks 300", entry(Some(19_925)), "FILLED")?;
    stage.tries("has lost nothing yet, and risks 300 more", entry(Some(19_925)), "LOSS_BUDGET")?;
    stage.pin("MNQ", 19_925)?;
    let day = stage.once("the stop to fill", |account| holds(account, 0))?.figures;
    ensure!(day.halts.is_empty(), "the day reached its limit");
    step(
        "broker",
        &format!("The price falls to the stop. The day stands at {}.", pnl(day.day_pnl)),
    );
    Ok(())
}

fn kill_switch(stage: &Stage) -> Result<()> {
    stage.tries("buys 2", json!({"qty": 2}), "FILLED")?;
    step("operator", "creates an empty file named KILL");
    std::fs::write(stage.home.kill_file(), "")?;
    stage.tries("buys 1", json!({"qty": 1}), "KILL_SWITCH")?;
    std::fs::remove_file(stage.home.kill_file())?;
    stage.tries("deletes the file, and buys 1", json!({"qty": 1}), "KILL_SWITCH")?;
    stage.record(|record| *record == Record::KillFileRestored)?;
    step("agent", "closes its position, which nothing blocks");
    stage.show(&stage.post("/v1/positions/close", json!({"instrument": stage.mes}))?, "DONE")
}
