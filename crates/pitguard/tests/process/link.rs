//! The link, over a real WebSocket.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_decision_is_on_disk_before_its_order_reaches_the_bridge() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    daemon.order(&market("BUY", 1)).is(403, "LINK_DOWN");
    let mut bridge = daemon.bridge();
    let mut order = market("BUY", 2);
    order["wait_ms"] = json!(30_000);
    std::thread::scope(|scope| {
        let answer = scope.spawn(|| daemon.order(&order));
        let submit = bridge.expect("submit");
        assert_eq!((&submit["account"], &submit["live"]), (&json!("Sim101"), &json!(false)));
        assert_eq!(home.records("decision")[1]["order_id"], submit["order_id"]);
        bridge.fill(&submit, 6000);
        assert_eq!(answer.join().unwrap().is(200, "FILLED")["avg_fill_price"], 6000);
    });
}

#[test]
fn a_wrong_token_protocol_or_first_frame_closes_with_4401() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut served = daemon.bridge();
    let hello = |token: &str, protocol| {
        json!({"type": "hello", "protocol": protocol, "token": token, "bridge": "script/1",
            "accounts": [{"name": "Sim101", "simulated": true}]})
    };
    let firsts = [
        hello(&home.read("agent.token"), 1),
        hello("", 1),
        hello(&home.read("link.token"), 2),
        json!({"type": "heartbeat"}),
        json!("not json"),
    ];
    for first in firsts {
        let mut stranger = Bridge::open(daemon.address(), "Sim101");
        stranger.send(&first);
        assert_eq!(stranger.receive(), Err(4401), "{first}");
    }
    let mut order = market("BUY", 1);
    order["wait_ms"] = json!(0);
    assert_eq!(daemon.order(&order)["order_id"], served.expect("submit")["order_id"]);
}

#[test]
fn a_newer_bridge_replaces_the_older_and_a_lost_one_blocks_orders() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut older = daemon.bridge();
    let newer = daemon.bridge();
    assert_eq!(older.closed(), 4409);
    drop(older);
    daemon.post("/v1/orders/check", &market("BUY", 1)).is(200, "ALLOWED");
    drop(newer);
    eventually("the link to be down", || {
        (daemon.post("/v1/orders/check", &market("BUY", 1))["reason_code"] == "LINK_DOWN")
            .then_some(())
    });
    daemon.post("/v1/flatten", &json!({"account": "sim"})).is(503, "LINK_DOWN");
}

#[test]
fn a_silent_bridge_is_closed() {
    let home = Home::new(&format!("[link]\nheartbeat_s = 1\ndown_after_s = 2\n{BRIDGED}"));
    let daemon = home.start();
    let _silent = Bridge::dial(daemon.address(), &home.read("link.token"), "Sim101", true);
    daemon.log_with("link down");
    daemon.order(&market("BUY", 1)).is(403, "LINK_DOWN");
}

#[test]
fn a_malformed_frame_stops_orders_until_a_new_snapshot() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    bridge.send(&json!({"type": "from_a_later_version"}));
    bridge.send(&json!({"type": "execution", "account": "Sim101", "qty": "many"}));
    eventually("the account to be in doubt", || home.records("unreconciled").pop());
    daemon.order(&market("BUY", 1)).is(403, "STALE_ACCOUNT_STATE");
    bridge.reconcile(&json!([]));
    daemon.wait_ready();
}

#[cfg(unix)]
#[test]
fn a_stop_answers_those_who_wait_and_tells_the_bridge_to_dial_again() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    let (agent, mut order) = (Client::clone(&daemon), market("BUY", 1));
    order["wait_ms"] = json!(30_000);
    let answer = std::thread::spawn(move || agent.order(&order));
    bridge.expect("submit");
    daemon.stop();
    answer.join().unwrap().is(200, "SUBMITTED");
    assert_eq!(bridge.closed(), 1001);
}

#[test]
fn an_oversized_frame_closes_with_1009() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let oversized = json!(" ".repeat(pitguard_model::link::MAX_FRAME_BYTES + 1));
    for mut bridge in [daemon.bridge(), Bridge::open(daemon.address(), "Sim101")] {
        bridge.send(&oversized);
        assert_eq!(bridge.closed(), 1009);
    }
    daemon.log_with("over the limit");
    daemon.order(&market("BUY", 1)).is(403, "LINK_DOWN");
}

#[test]
fn a_bridge_that_spells_a_share_class_its_own_way_gets_that_spelling_back() {
    let home = Home::new("[accounts.sim]\nbroker_account = 'Sim101'\nasset_class = 'equities'\n");
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    let order =
        json!({"account": "sim", "instrument": "BRK-B", "side": "BUY", "qty": 2, "wait_ms": 0});
    daemon.order(&order);
    let submit = bridge.expect("submit");
    assert_eq!(submit["instrument"], "BRK-B");
    bridge.fill(&submit, 500);
    bridge.state(&json!([{"instrument": "BRK-B", "qty": 2, "avg_price": 500, "mark": 500}]));
    let position = eventually("the position", || {
        daemon.get("/v1/accounts/sim/positions")["positions"].get(0).cloned()
    });
    assert_eq!(position["instrument"], "BRK.B");

    let close = json!({"account": "sim", "instrument": "BRK/B", "wait_ms": 0});
    daemon.post("/v1/tools/close_position", &close);
    assert_eq!(bridge.expect("close_position")["instrument"], "BRK-B");
}

#[test]
fn an_order_passes_while_a_bridge_owes_all_the_bars_that_it_may() {
    let home = Home::new(BRIDGED);
    let daemon = home.start();
    let path = format!("/v1/bars?account=sim&instrument={}&interval=1h", MES.replace(' ', "+"));
    let _older = daemon.bridge();
    daemon.get(&path).is(403, "NOT_SUPPORTED");

    let mut bridge = Bridge::open(daemon.address(), "Sim101");
    bridge.send(&json!({"type": "hello", "protocol": 1, "token": home.read("link.token"),
        "bridge": "script/2", "accounts": [{"name": "Sim101", "simulated": true}],
        "capabilities": {"bars": true}}));
    bridge.reconcile(&json!([]));
    let mut order = market("BUY", 1);
    order["wait_ms"] = json!(0);
    eventually("the account", || (daemon.get("/v1/accounts/sim")["stale"] == false).then_some(()));
    std::thread::scope(|scope| {
        let ask = |_| (scope.spawn(|| daemon.get(&path)), bridge.expect("bars_request"));
        let mut asked: Vec<_> = (0..32).map(ask).collect();
        daemon.get(&path).is(429, "RATE_LIMITED");
        let mut answer = |bar| {
            let (call, request) = asked.pop().unwrap();
            bridge
                .send(&json!({"type": "bars", "request_id": request["request_id"], "bars": [bar]}));
            call.join().unwrap()
        };
        answer(json!({"time": "noon"})).is(503, "BARS_UNAVAILABLE");
        let time = "2020-01-06T10:00:00-05:00";
        let bars = answer(
            json!({"time": time, "open": 2, "high": 3.5, "low": 1, "close": 3, "volume": 7}),
        );
        assert_eq!(bars["bars"], json!([["2020-01-06T15:00:00Z", 2, 3.5, 1, 3, 7]]));

        assert_eq!(daemon.order(&order)["order_id"], bridge.expect("submit")["order_id"]);
        drop(bridge);
        asked.into_iter().for_each(|(call, _)| _ = call.join().unwrap().is(403, "LINK_DOWN"));
    });
}
