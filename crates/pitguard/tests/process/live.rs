//! `link test`, arming, and a paper account that turns out to be real.

use serde_json::{Value, json};

use crate::harness::*;

const PASSPHRASE: &str = "correct horse\n";
const LIVE: &str = "[accounts.real]\nbroker_account = 'Funded'\nmode = 'live'\n\
    [accounts.real.guardrails]\ninstrument_allowlist = ['MES']\nmax_contracts_per_order = 2\n\
    max_position = 4\ndaily_loss_halt = 500\n";

fn dial(home: &Home, daemon: &Daemon, account: &str, simulated: bool) -> Bridge {
    let mut bridge = Bridge::dial(daemon.address(), &home.read("link.token"), account, simulated);
    bridge.reconcile(&json!([]));
    bridge
}

fn with_passphrase(home: &Home, args: &[&str]) -> Ran {
    home.cli_with_stdin(&[args, &["--passphrase-stdin"]].concat(), PASSPHRASE)
}

#[track_caller]
fn refuses(ran: Ran, words: &str) {
    assert!(ran.code == 1 && ran.stderr.contains(words), "{ran:#?}");
}

/// Runs `link test` on `sim` while `broker` plays the bridge's part.
fn link_test(home: &Home, broker: impl FnOnce()) -> Ran {
    std::thread::scope(|scope| {
        let args = ["link", "test", "sim", "--instrument", "MESZ99", "--json"];
        let test = scope.spawn(move || home.cli(&args));
        broker();
        test.join().unwrap()
    })
}

/// The bridge's part up to the bracketed entry, which it returns.
fn play_until_entry(bridge: &mut Bridge) -> Value {
    bridge.reconcile(&json!([]));
    bridge.expect("subscribe");
    bridge
        .send(&json!({"type": "quote", "instrument": MES, "bid": 5000, "ask": 5000, "last": 5000}));
    let resting = bridge.expect("submit");
    bridge.update(&resting, "WORKING");
    bridge.expect("cancel");
    bridge.update(&resting, "CANCELLED");
    bridge.expect("submit")
}

fn play_whole_test(bridge: &mut Bridge) {
    let entry = play_until_entry(bridge);
    assert_eq!(entry["live"], false);
    bridge.fill(&entry, 5000);
    let exit = |id: &str, order_type: &str, parent: &Value| {
        json!({"account": "Sim101", "order_id": id, "instrument": MES, "side": "SELL", "qty": 1,
            "order_type": order_type, "parent_id": parent})
    };
    let mut legs = [("stop", "STOP"), ("target", "LIMIT")]
        .map(|(id, order_type)| exit(id, order_type, &entry["order_id"]));
    legs[0]["stop_price"] = entry["stop_loss"].clone();
    legs[1]["limit_price"] = entry["take_profit"].clone();
    for leg in &mut legs {
        leg["oco"] = json!("pair");
        bridge.update(leg, "WORKING");
    }
    bridge.state(&json!([{"instrument": MES, "qty": 1, "avg_price": 5000, "mark": 5000}]));
    for _ in 0..2 {
        let modify = bridge.expect("modify");
        let leg = legs.iter_mut().find(|leg| leg["order_id"] == modify["order_id"]).unwrap();
        for price in ["stop_price", "limit_price"] {
            leg[price] = modify[price].clone();
        }
        bridge.update(leg, "WORKING");
    }
    let close = bridge.expect("close_position");
    legs.iter().for_each(|leg| bridge.update(leg, "CANCELLED"));
    bridge.fill(&exit("closer", "MARKET", &close["request_id"]), 5000);
    bridge.state(&json!([]));
}

#[test]
fn live_orders_need_a_passphrase_a_passed_test_and_arming() {
    let home = Home::new(&format!("{LIVE}{BRIDGED}"));
    let daemon = home.start();
    let mut real = dial(&home, &daemon, "Funded", false);
    let mut bridge = daemon.bridge();
    let order = |qty: u32| json!({"account": "real", "instrument": MES, "side": "BUY", "qty": qty, "wait_ms": 0});
    daemon.order(&order(1)).is(403, "LIVE_NOT_ARMED");
    refuses(with_passphrase(&home, &["arm-live", "real"]), "passphrase");
    with_passphrase(&home, &["passphrase", "set"]).ok();
    refuses(with_passphrase(&home, &["arm-live", "real"]), "link test");

    let report = link_test(&home, || play_whole_test(&mut bridge));
    let steps =
        ["snapshot", "quote", "resting order", "cancel", "bracketed fill", "modify", "close"];
    assert_eq!((report.code, &report.json()["steps"]), (0, &json!(steps)), "{report:#?}");
    assert_eq!(home.records("link_tested")[0]["bridge"], "script/1");
    refuses(home.cli(&["arm-live", "real"]), "passphrase");
    with_passphrase(&home, &["arm-live", "real"]).ok();

    drop((real, bridge));
    daemon.stop();
    let daemon = home.start();
    real = dial(&home, &daemon, "Funded", false);
    let _bridge = daemon.bridge();
    daemon.order(&order(1)).is(200, "SUBMITTED");
    assert_eq!(real.expect("submit")["live"], true);
    home.cli(&["disarm", "real"]).ok();
    daemon.order(&order(2)).is(403, "LIVE_NOT_ARMED");
}

#[test]
fn a_failed_step_is_named_and_journaled() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    let ran = link_test(&home, || {
        let entry = play_until_entry(&mut bridge);
        refuses(home.cli(&["link", "test", "sim"]), "another link test");
        bridge
            .send(&json!({"type": "error", "request_id": entry["request_id"], "message": "shut"}));
    });
    let report = ran.json();
    assert_eq!((ran.code, &report["failed_step"]), (1, &json!("bracketed fill")), "{ran:#?}");
    assert!(report["detail"].as_str().unwrap().contains("shut") && report["flat"] == true);
    assert_eq!(home.records("link_tested")[0]["failed_step"], "bracketed fill");
}

#[test]
fn the_test_runs_only_where_it_can_do_no_harm() {
    let own = "[accounts.own]\nbroker_account = 'Own'\nsimulator = { starting_cash = 1000 }\n";
    let home = Home::new(&format!("{own}{LIVE}{BRIDGED}"));
    let test = |account: &str| home.cli(&["link", "test", account]);
    refuses(test("sim"), "not running");
    let daemon = home.start();
    refuses(test("nobody"), "no account");
    refuses(test("own"), "built-in simulator");
    refuses(test("sim"), "no bridge");
    let _real = dial(&home, &daemon, "Funded", false);
    refuses(test("real"), "real account");

    let mut bridge = daemon.bridge();
    refuses(home.cli(&["link", "test", "sim", "--instrument", "MES"]), "MES");
    bridge.update(
        &json!({"account": "Sim101", "order_id": "by hand", "instrument": MES, "side": "BUY",
            "qty": 1, "order_type": "LIMIT", "limit_price": 4000}),
        "WORKING",
    );
    eventually("the order to be booked", || home.records("order_update").pop());
    refuses(test("sim"), "not flat");
    home.cli(&["kill"]).ok();
    refuses(test("sim"), "kill switch");
    assert_eq!((home.records("decision"), home.records("link_tested")), (vec![], vec![]));
}

#[test]
fn a_paper_account_that_is_real_gets_no_order_command() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut bridge = dial(&home, &daemon, "Sim101", false);
    let mut fill = market("BUY", 1);
    (fill["account"], fill["order_id"]) = (json!("Sim101"), json!("by hand"));
    fill["order_type"] = json!("MARKET");
    bridge.fill(&fill, 5000);
    eventually("the fill to be booked", || home.records("execution").pop());

    daemon.order(&market("BUY", 1)).is(403, "ACCOUNT_NOT_SIMULATED");
    daemon.post("/v1/flatten", &json!({"account": "sim"})).is(403, "ACCOUNT_NOT_SIMULATED");
    home.cli(&["flatten", "sim"]);
    home.cli(&["kill", "--flatten"]);
    assert!(home.cli(&["doctor"]).stdout.contains("real"));
    daemon.stop();
    while let Ok(frame) = bridge.receive() {
        assert!(frame["live"].is_null(), "{frame}");
    }
}
