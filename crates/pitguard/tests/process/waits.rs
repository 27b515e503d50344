//! `wait_for`, over REST and both transports of MCP.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};

use crate::harness::*;
use crate::mcp::Piped;

fn seconds(seconds: f64) -> Value {
    json!({"account": "sim", "seconds": seconds, "instrument": MES})
}

/// Starts a daemon with a bid for one resting at 4990, under a price of 5000.
fn with_resting_bid(home: &Home) -> Daemon {
    let daemon = home.start();
    home.cli(&["sim", "price", MES, "5000"]).ok();
    let mut bid = market("BUY", 1);
    (bid["order_type"], bid["limit_price"]) = (json!("LIMIT"), json!(4990));
    daemon.order(&bid).is(200, "WORKING");
    daemon
}

#[test]
fn a_wait_ends_on_time_on_a_price_and_on_a_fill() {
    let home = Home::new(SIMULATED);
    let daemon = with_resting_bid(&home);
    let quiet = daemon.post("/v1/wait", &seconds(0.05));
    assert_eq!((&quiet["woke"], &quiet["last"]), (&json!("time"), &json!(5000)));

    let wait_through = |price: &str| {
        let (client, mut wait) = ((*daemon).clone(), seconds(50.0));
        wait["above"] = json!(5010);
        let waiting = thread::spawn(move || client.tool("wait_for", &wait));
        home.cli(&["sim", "price", MES, price]).ok();
        waiting.join().unwrap()["structuredContent"].take()
    };
    assert_eq!(wait_through("5010")["woke"], "price");
    home.cli(&["sim", "price", MES, "5000"]).ok();
    let filled = wait_through("4990");
    let found = json!([filled["woke"], filled["events"][0]["price"], filled["position"]]);
    assert_eq!(found, json!(["event", 4990, 1]));

    let mut again = seconds(50.0);
    again["after"] = quiet["cursor"].clone();
    assert_eq!(daemon.post("/v1/wait", &again)["events"][0]["price"], 4990);

    daemon.order(&market("BUY", 2)).is(200, "FILLED");
    daemon.post("/v1/flatten", &json!({"account": "sim"})).is(200, "DONE");
    assert_eq!(daemon.post("/v1/wait", &seconds(0.05))["events"], json!([]));
}

#[test]
fn a_wait_whose_caller_has_gone_uses_up_no_news() {
    let home = Home::new(SIMULATED);
    let daemon = with_resting_bid(&home);
    let call = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call",
        "params": {"name": "wait_for", "arguments": seconds(50.0)}});
    let mut piped = Piped::start(home.command(&["mcp"]));
    piped.write(&call);
    let sockets = [("/v1/wait", seconds(50.0)), ("/mcp", call)].map(|(path, body)| {
        let (address, token, body) = (daemon.address(), home.read("agent.token"), body.to_string());
        let mut socket = TcpStream::connect(address).unwrap();
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
             Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket
    });
    // A later call that has been answered shows that the daemon has had what was sent before it.
    piped.tool("wait_for", &seconds(0.3));
    drop(sockets);
    piped.write(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled",
        "params": {"requestId": 7}}));
    assert_eq!(piped.tool("wait_for", &seconds(0.3))["structuredContent"]["woke"], "time");

    home.cli(&["sim", "price", MES, "4990"]).ok();
    assert_eq!(daemon.post("/v1/wait", &seconds(5.0))["events"][0]["type"], "fill");
}

#[test]
fn a_cursor_from_before_a_restart_brings_a_gap() {
    let home = Home::new(SIMULATED);
    let daemon = with_resting_bid(&home);
    let mut wait = seconds(0.0);
    wait["after"] = daemon.post("/v1/wait", &wait)["cursor"].clone();
    daemon.stop();
    assert_eq!(home.start().post("/v1/wait", &wait)["events"][0]["type"], "gap");
}
