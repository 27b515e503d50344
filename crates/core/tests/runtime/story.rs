//! Stories that between them leave every kind of record but `records_shed`, which takes megabytes.

use pitguard_core::access::{Agent, PassphraseHash};
use pitguard_core::engine::OperatorRequest;
use pitguard_journal::{Memory, Storage};
use pitguard_model::value::{Digest, Millis};
use pitguard_risk::config::Config;
use serde_json::{Value, json};

use crate::rig::*;

pub(crate) const PASSPHRASE: &str = "correct horse";

pub(crate) const CONFIG: &str = "
    [accounts.demo]
    broker_account = 'Sim102'
    simulator = { starting_cash = 50000 }

    [accounts.sim]
    broker_account = 'Sim101'
    mode = 'live'
    commission_per_contract = 0.5

    [accounts.sim.guardrails]
    instrument_allowlist = ['MES']
    max_contracts_per_order = 2
    max_position = 4
    daily_loss_halt = 500
    flatten_on_halt = true
    max_drawdown = { amount = 2000, trailing = 'intraday', starting_balance = 50000 }
    max_orders = { per_day = 100 }
";

/// Plays the story to its end: halted for the day, long 2, and killed.
pub(crate) fn play() -> Rig {
    let mut rig = Rig::new(CONFIG);
    rig.runtime.roll_after(16 * 1024);
    set_up(&mut rig);
    trade(&mut rig);
    let mut rig = crash_overnight(rig);
    lose(&mut rig);
    rig.wait(1);
    rig
}

fn operate(rig: &mut Rig, request: OperatorRequest) {
    let attempt = rig.runtime.engine().state().passphrase().map(|hash| hash.check(PASSPHRASE));
    rig.input(|engine, now| engine.operate(now, request, attempt)).unwrap();
}

fn set_up(rig: &mut Rig) {
    for name in ["reader", "retired"] {
        let (token_hash, accounts) = (Digest::of(name), vec!["sim".into()]);
        let agent = Agent { name: name.into(), token_hash, accounts, read_only: true };
        operate(rig, OperatorRequest::AddAgent(agent));
    }
    operate(rig, OperatorRequest::RevokeAgent("retired".into()));
    operate(rig, OperatorRequest::ResetAccount("demo".into()));
    operate(rig, OperatorRequest::LinkTested { account: "sim".into(), failed_step: None });

    let hash = PassphraseHash::new(PASSPHRASE, [7; 16]).unwrap();
    let wrong = Some(hash.check("a guess"));
    operate(rig, OperatorRequest::SetPassphrase(hash));
    assert!(rig.input(|engine, now| engine.operate(now, OperatorRequest::Unkill, wrong)).is_err());
    rig.wait(1);
    operate(rig, OperatorRequest::ArmLive("sim".into()));
}

fn trade(rig: &mut Rig) {
    rig.frame(
        json!({"type": "quote", "instrument": MES, "bid": 4999.75, "ask": 5000, "last": 5000}),
    );
    let mut bracket = market("BUY", 2);
    (bracket["stop_loss"], bracket["idempotency_key"]) = (json!(4950), json!("first"));
    rig.call("place_order", &bracket);
    rig.call("place_order", &bracket);
    let entry = rig.last("submit");
    rig.fill(&entry, 5000);
    let mut stop = json!({"order_id": "Stop1", "parent_id": entry["order_id"], "instrument": MES,
        "side": "SELL", "qty": 2, "order_type": "STOP", "stop_price": 4950, "oco": "pair"});
    rig.update(&stop, "WORKING");
    rig.state(&long(2, 5010), 50_099);

    rig.call("set_exits", &json!({"account": "sim", "instrument": MES, "stop_loss": 4960}));
    stop["stop_price"] = json!(4960);
    rig.update(&stop, "WORKING");
    assert_eq!(rig.order("BUY", 3), "MAX_CONTRACTS_PER_ORDER");
    let actions =
        json!([{"action": "hold"}, {"action": "sell", "ticker": MES, "pct": 50}, {"pct": 1.5}]);
    rig.call(
        "submit_actions",
        &json!({"account": "sim", "actions": actions, "idempotency_key": "second"}),
    );
    stop["qty"] = json!(1);
    rig.update(&stop, "WORKING");
    rig.fill(&rig.last("submit"), 5010);
    rig.fill(&stop, 4960);
    rig.state(&json!([]), 49_848);

    // The last order is never acknowledged, and a snapshot writes it off.
    assert_eq!(rig.order("BUY", 1), "SUBMITTED");
    rig.wait(11);
    rig.reconcile(&json!([]));
    flood(rig);
    rig.wait(2);
    rig.disconnect();
}

/// Reads spend the allowance and leave no records of their own.
fn flood(rig: &mut Rig) {
    for _ in 0..120 {
        rig.ask("reader", "get_accounts", &json!({}));
    }
}

/// The machine goes down mid-line, and the config is edited without the passphrase.
fn crash_overnight(Rig { mut disk, now, .. }: Rig) -> Rig {
    let newest = disk.files().unwrap().pop().unwrap();
    disk.tamper(newest, |bytes| bytes.extend(br#"{"seq":"#));
    let edited = CONFIG.replace("max_position = 4", "max_position = 40");
    let morning = Millis::seconds(24 * 3600).after(now.wall);
    drop(Rig::open(disk.clone(), &edited, morning));

    // A garbled head is damage that leaves the chain itself sound. The clock is a day slow.
    disk.set_head("garbled").unwrap();
    let mut rig = Rig::open(disk, CONFIG, Millis::seconds(60).after(now.wall));
    rig.host.kill_file = None;
    rig.runtime.read_kill_file(rig.now, &mut rig.host);
    rig.input(|_, _| ());
    operate(&mut rig, OperatorRequest::Unkill);
    Rig::open(rig.disk, CONFIG, Millis::seconds(60).after(morning))
}

fn lose(rig: &mut Rig) {
    let confirmed = format!("{CONFIG}human_confirm = true\n");
    operate(rig, OperatorRequest::ApplyConfig(Box::new(Config::load(&confirmed).unwrap())));
    rig.connect();
    rig.reconcile(&json!([]));
    let held = rig.call("place_order", &market("BUY", 1));
    operate(rig, OperatorRequest::Approve(held["order_id"].as_str().unwrap().into()));
    rig.fill(&rig.last("submit"), 5000);
    operate(rig, OperatorRequest::Disarm("sim".into()));

    // The broker holds one more than any fill explains.
    let settle = |rig: &mut Rig, positions: &Value, seconds| {
        rig.state(positions, 49_847);
        rig.wait(seconds);
        rig.reconcile(positions);
    };
    for _ in 0..2 {
        settle(rig, &long(2, 5000), 3);
    }
    // The price falls through the halt, and three tries to flatten come to nothing.
    for _ in 0..3 {
        settle(rig, &long(2, 4940), 11);
    }
    rig.input(|engine, now| engine.kill(now, "agent default", "going home", true));
}

/// A few minutes with a broker that has no close of its own, and gets everything wrong.
pub(crate) fn play_mishaps() -> Rig {
    let config = format!("{PLAIN}guardrails = {{ require_stop = true }}");
    let mut rig = Rig::open(Memory::new(), &config, "2027-01-04T15:00:00Z".parse().unwrap());
    rig.connect_with(&json!({"close": false}));
    rig.wait(70);
    rig.reconcile(&json!([]));
    rig.frame(json!({"type": "quote", "instrument": MES, "bid": 5000, "ask": 5000, "last": 5000}));

    // The bracket's stop comes late, and twice.
    let mut bracket = market("BUY", 1);
    bracket["stop_loss"] = json!(4990);
    rig.call("place_order", &bracket);
    let entry = rig.last("submit");
    rig.fill(&entry, 5000);
    rig.state(&long(1, 5000), 50_000);
    rig.wait(6);
    let replacement = rig.last("submit");
    rig.update(&replacement, "WORKING");
    let leg = json!({"order_id": "Stop1", "parent_id": entry["order_id"], "instrument": MES,
        "side": "SELL", "qty": 1, "order_type": "STOP", "stop_price": 4990});
    rig.update(&leg, "WORKING");
    let cancel = rig.last("cancel");
    rig.frame(json!({"type": "error", "request_id": cancel["request_id"], "code": "BROKER_ERROR", "message": "too late"}));

    // Both fill, which leaves a short position.
    rig.fill(&replacement, 4990);
    rig.fill(&leg, 4990);
    let short = json!([{"instrument": MES, "qty": -1, "avg_price": 4990, "mark": 4990}]);
    rig.state(&short, 49_950);
    rig.wait(1);
    rig.reconcile(&short);
    rig
}

/// A close fails, and the agent's next one has to wait while the stop is back.
pub(crate) fn play_failed_close() -> Rig {
    let mut rig = Rig::new(PLAIN);
    rig.order("BUY", 1);
    rig.fill(&rig.last("submit"), 5000);
    rig.state(&long(1, 5000), 50_000);
    rig.frame(json!({"type": "quote", "instrument": MES, "bid": 5000, "ask": 5000, "last": 5000}));
    rig.call("set_exits", &json!({"account": "sim", "instrument": MES, "stop_loss": 4990}));
    rig.update(&rig.last("submit"), "WORKING");
    let position = json!({"account": "sim", "instrument": MES});
    rig.call("close_position", &position);
    let has_failed = (0..60).any(|_| {
        rig.wait(1);
        !rig.records("close_ended").is_empty()
    });
    assert!(has_failed);
    rig.call("close_position", &position);
    rig.wait(10);
    rig
}
