//! A simulator with a stand-in for the daemon, which notes what it receives in short lines.

use std::fmt::Debug;
use std::str::FromStr;

use pitguard_brokers::simulator::{Books, Event, Fault, Simulator, Stored};
use pitguard_model::link::{AccountState, BridgeFrame, Snapshot};
use pitguard_model::simulator::Settings;
use pitguard_model::value::{Millis, Now, Qty};
use pitguard_risk::config::Config;
use serde_json::{Value, json};

pub(crate) const MES: &str = "MES 03-27";
pub(crate) const FUTURES: &str = r#"
[accounts.sim]
broker_account = "Sim101"
simulator = { starting_cash = 50000 }
commission_per_contract = 0.5
"#;
pub(crate) const STOCKS: &str = r#"
[accounts.sim]
broker_account = "Sim101"
simulator = { starting_cash = 1000 }
asset_class = "equities"
qty_step = 0.01
"#;

pub(crate) fn n<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub(crate) fn settings(text: &str) -> Settings {
    Config::load(text).unwrap().simulator_settings()
}

pub(crate) struct Harness {
    pub(crate) sim: Simulator,
    pub(crate) now: Now,
    /// The latest account state.
    pub(crate) state: Option<AccountState>,
    /// Every frame received.
    pub(crate) frames: Vec<BridgeFrame>,
    link: u64,
}

impl Harness {
    pub(crate) fn new(text: &str) -> Self {
        Self::restored(text, Stored::default(), 1)
    }

    pub(crate) fn restored(text: &str, stored: Stored, seed: u64) -> Self {
        let now = Now { wall: n("2027-01-04T15:00:00Z"), mono: Millis(0) };
        let sim = Simulator::start(now, &settings(text), stored, seed);
        let mut harness = Self { sim, now, state: None, frames: Vec::new(), link: 0 };
        assert_eq!(harness.received(), ["opened"]);
        harness
    }

    /// A futures account, with MES pinned at 5000.
    pub(crate) fn pinned() -> Self {
        let mut harness = Self::new(FUTURES);
        harness.price(MES, "5000");
        harness
    }

    /// What has happened to the link, orders and fills since the last call.
    pub(crate) fn received(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Some((link, event)) = self.sim.poll() {
            self.link = link;
            lines.extend(match event {
                Event::Opened(_) => Some("opened".into()),
                Event::Closed => Some("closed".into()),
                Event::Frame(Err(_)) => Some("malformed".into()),
                Event::Frame(Ok(frame)) => self.note(frame),
            });
        }
        lines
    }

    fn note(&mut self, frame: BridgeFrame) -> Option<String> {
        let text = serde_json::to_string(&frame).unwrap();
        assert_eq!(BridgeFrame::parse(&text).as_ref(), Ok(&frame));
        self.frames.push(frame.clone());
        match frame {
            BridgeFrame::OrderUpdate { order, .. } => {
                Some(format!("{:?} {}", order.status, order.terms).replace(" MES 03-27", ""))
            }
            BridgeFrame::Execution { execution: fill, .. } => {
                Some(format!("{:?} {} {} at {}", fill.operation, fill.side, fill.qty, fill.price))
            }
            BridgeFrame::Activity { activity, .. } => Some(format!("{:?}", activity.kind)),
            BridgeFrame::Error { .. } => Some("error".into()),
            BridgeFrame::Snapshot(all) => {
                Some(format!("{} orders, {} fills", all.orders.len(), all.executions.len()))
            }
            BridgeFrame::AccountState(state) => {
                self.state = Some(state);
                None
            }
            _ => None,
        }
    }

    /// Sends a frame about MES in the account, with `fields` added or overridden.
    pub(crate) fn send(&mut self, kind: &str, fields: Value) -> Vec<String> {
        let mut frame = json!({
            "type": kind, "request_id": "request", "account": "Sim101", "live": false,
            "instrument": MES, "tif": "DAY", "reduce_only": false, "since": "2027-01-01T00:00:00Z",
        });
        frame.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.sim.receive(self.now, self.link, serde_json::from_str(&frame.to_string()).unwrap());
        self.received()
    }

    /// Submits an order such as `BUY 2` or `SELL 1 STOP_LIMIT 4990 4989`.
    pub(crate) fn order_with(&mut self, id: &str, words: &str, more: Value) -> Vec<String> {
        let mut words = words.split(' ');
        let (side, qty, kind) = (words.next(), words.next(), words.next().unwrap_or("MARKET"));
        let stop = kind.contains("STOP").then(|| words.next());
        let mut fields = json!({
            "order_id": id, "side": side, "qty": qty, "order_type": kind,
            "stop_price": stop, "limit_price": words.next(),
        });
        fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.send("submit", fields)
    }

    pub(crate) fn order(&mut self, id: &str, words: &str) -> Vec<String> {
        self.order_with(id, words, json!({}))
    }

    /// Buys with a stop at 4990 and a target at 5010.
    pub(crate) fn bracket(&mut self, words: &str) -> Vec<String> {
        self.order_with("entry", words, json!({"stop_loss": 4990, "take_profit": 5010}))
    }

    pub(crate) fn snapshot(&mut self) -> Snapshot {
        self.send("snapshot_request", json!({}));
        let snapshot = |frame: &BridgeFrame| match frame {
            BridgeFrame::Snapshot(snapshot) => Some(snapshot.clone()),
            _ => None,
        };
        self.frames.iter().rev().find_map(snapshot).unwrap()
    }

    pub(crate) fn price(&mut self, instrument: &str, price: &str) -> Vec<String> {
        self.sim.set_price(self.now, instrument, n(price)).unwrap();
        self.received()
    }

    pub(crate) fn wait(&mut self, seconds: u64) -> Vec<String> {
        let time = Millis::seconds(seconds);
        self.now = Now { wall: time.after(self.now.wall), mono: self.now.mono + time };
        self.sim.tick(self.now);
        self.received()
    }

    pub(crate) fn fault(&mut self, fault: Fault) -> Vec<String> {
        self.sim.start_fault(self.now, fault, None).unwrap();
        self.received()
    }

    pub(crate) fn clear(&mut self) -> Vec<String> {
        self.sim.clear_faults(self.now, None, None).unwrap();
        self.received()
    }

    pub(crate) fn books(&self) -> &Books {
        self.sim.books("sim").unwrap()
    }

    pub(crate) fn position(&self) -> Qty {
        self.books().position(n(MES))
    }

    /// Cash and equity, as last reported.
    pub(crate) fn money(&self) -> String {
        let state = self.state.as_ref().unwrap();
        format!("{} {}", state.cash.unwrap(), state.equity.unwrap())
    }
}
