//! Killing the daemon under load, again and again. `PITGUARD_KILL_ROUNDS` says how often.

use std::collections::BTreeSet;
use std::error::Error;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::harness::*;

const MAX_POSITION: i64 = 5;
const AGENTS: u64 = 4;

/// A broker that fills everything at once, and outlives the daemon.
#[derive(Default)]
struct Broker {
    orders: BTreeSet<String>,
    fills: Vec<Value>,
    position: i64,
}

impl Broker {
    /// Serves one daemon until its socket fails.
    fn serve(&mut self, address: &str, token: &str) -> Result<(), Box<dyn Error>> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let (mut socket, _) = tungstenite::client(format!("ws://{address}/v1/link"), stream)?;
        let mut frames = vec![json!({"type": "hello", "protocol": 1, "token": token,
            "bridge": "script/1", "accounts": [{"name": "Sim101", "simulated": true}]})];
        loop {
            // Reading goes on after a failed send, so that every order that was sent is seen.
            frames.iter().for_each(|frame| drop(socket.send(Message::text(frame.to_string()))));
            frames = self.answer(serde_json::from_slice(&socket.read()?.into_data())?);
        }
    }

    fn answer(&mut self, frame: Value) -> Vec<Value> {
        let mut frames = match frame["type"].as_str().unwrap() {
            "submit" => self.fill(frame),
            // The older fills are from rounds that the daemon has reconciled since.
            "snapshot_request" => vec![json!({"type": "snapshot", "account": "Sim101",
                "request_id": frame["request_id"], "positions": self.positions(), "orders": [],
                "executions": self.fills.rchunks(200).next().unwrap_or_default()})],
            _ => Vec::new(),
        };
        frames.push(json!({"type": "account_state", "account": "Sim101", "connected": true,
            "cash": 50000, "equity": 50000, "positions": self.positions()}));
        frames
    }

    fn fill(&mut self, mut order: Value) -> Vec<Value> {
        let id = order["order_id"].as_str().unwrap().to_owned();
        assert!(self.orders.insert(id.clone()), "{id} was sent twice");
        let sign = if order["side"] == "BUY" { 1 } else { -1 };
        self.position += sign * order["qty"].as_i64().unwrap();
        assert!(self.position.abs() <= MAX_POSITION, "{id} went past the limit");

        self.fills.push(json!({"type": "execution", "account": "Sim101", "execution_id": id,
            "order_id": id, "instrument": MES, "side": order["side"], "qty": order["qty"],
            "price": 5000, "commission": 1, "time": Timestamp::now()}));
        (order["type"], order["status"]) = (json!("order_update"), json!("FILLED"));
        order["filled_qty"] = order["qty"].clone();
        vec![self.fills.last().unwrap().clone(), order]
    }

    fn positions(&self) -> Value {
        let held =
            json!({"instrument": MES, "qty": self.position, "avg_price": 5000, "mark": 5000});
        if self.position == 0 { json!([]) } else { json!([held]) }
    }
}

/// An agent that leans on the position limit, and retries with its key after a crash.
struct Agent {
    random: fastrand::Rng,
    unanswered: Option<Value>,
    answered: Vec<Value>,
}

impl Agent {
    fn trade(&mut self, address: &str, token: &str) -> Result<(), ureq::Error> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let http = ureq::Agent::from(config.timeout_global(Some(TIMEOUT)).build());
        loop {
            let order = self.unanswered.get_or_insert_with(|| {
                let side = if self.random.u8(..10) < 6 { "BUY" } else { "SELL" };
                let mut order = market(side, self.random.u32(1..=3));
                order["idempotency_key"] = json!(self.random.u64(..).to_string());
                order["wait_ms"] = json!(0);
                order
            });
            let request = http.post(format!("http://{address}/v1/orders"));
            let request = request.header("Authorization", format!("Bearer {token}"));
            let text = request.send(order.to_string())?.into_body().read_to_string()?;
            self.answered.push(serde_json::from_str::<Value>(&text).unwrap()["order_id"].clone());
            self.unanswered = None;
        }
    }
}

/// What the restored daemon believes must be at least as strict as what the broker saw.
fn assert_nothing_loosened(daemon: &Client, orders: usize) {
    let state = daemon.get("/v1/accounts/sim");
    assert_eq!(state["day_pnl"], -(orders as i64), "each fill costs 1: {}", state.text);
    let status = daemon.get("/v1/accounts/sim/guardrails");
    let rates =
        status["guardrails"].as_array().unwrap().iter().find(|it| it["name"] == "max_orders");
    let counted = rates.unwrap()["gauges"][0]["used"].as_u64().expect(&status.text);
    assert!(counted >= orders as u64, "{counted} orders are counted of {orders}");
}

#[test]
fn sigkill_under_load_loses_no_order_and_loosens_no_limit() {
    let rounds = std::env::var("PITGUARD_KILL_ROUNDS").map_or(4, |text| text.parse().unwrap());
    let far_off = (Timestamp::now() + SignedDuration::from_hours(12)).strftime("%H:%M");
    let home = Home::new(&format!(
        "max_requests_per_s = 100000\n[accounts.sim]\nbroker_account = 'Sim101'\n\
         timezone = 'UTC'\nday_starts_at = '{far_off}'\n[accounts.sim.guardrails]\n\
         max_position = {MAX_POSITION}\nmax_orders = {{ per_day = 1000000 }}\n"
    ));
    let mut broker = Broker::default();
    let agent =
        |seed| Agent { random: fastrand::Rng::with_seed(seed), unanswered: None, answered: vec![] };
    let mut agents: Vec<_> = (0..AGENTS).map(agent).collect();
    let mut random = fastrand::Rng::with_seed(AGENTS);

    for _ in 0..rounds {
        let daemon = home.start();
        let (address, orders) = (&daemon.address().to_owned(), broker.orders.len());
        let (link_token, token) = (&home.read("link.token"), &home.read("agent.token"));
        thread::scope(|scope| {
            scope.spawn(|| drop(broker.serve(address, link_token)));
            daemon.wait_ready();
            assert_nothing_loosened(&daemon, orders);
            for agent in &mut agents {
                scope.spawn(move || drop(agent.trade(address, token)));
            }
            let day_pnl = || daemon.get("/v1/accounts/sim")["day_pnl"].clone();
            eventually("a new fill", || (day_pnl() != -(orders as i64)).then_some(()));
            thread::sleep(Duration::from_micros(random.u64(..100_000)));
            drop(daemon);
        });
    }

    home.cli(&["audit", "verify"]).ok();
    home.cli(&["audit", "replay"]).ok();
    let decisions = home.records("decision");
    let id = |decision: &Value| decision["order_id"].as_str().unwrap().to_owned();
    let journaled: BTreeSet<_> = decisions.iter().map(id).collect();
    let mut answered = agents.iter().flat_map(|agent| &agent.answered);
    assert!(answered.all(|id| journaled.contains(id.as_str().unwrap())));

    let seen = decisions
        .iter()
        .filter(|it| it["status"] == "SUBMITTED" && broker.orders.contains(&id(it)));
    let keys: BTreeSet<_> = seen.map(|it| it["key"]["idempotency_key"].to_string()).collect();
    assert_eq!(keys.len(), broker.orders.len(), "each order has a decision, and a key of its own");
    assert_eq!(home.records("kill_engaged"), [Value::Null; 0]);
    println!("{rounds} rounds, {} decisions, {} orders", decisions.len(), keys.len());
}
