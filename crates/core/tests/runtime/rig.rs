//! A runtime with a clock, an agent and a scripted bridge for the broker account `Sim101`.

use jiff::Timestamp;
use pitguard_core::engine::{Engine, LinkId, Origin, Outgoing};
use pitguard_core::request::{Call, Operation};
use pitguard_core::runtime::{Effect, MemoryHost, Opening, Runtime};
use pitguard_journal::{Follower, Line, Memory};
use pitguard_model::link::BridgeFrame;
use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;
use serde_json::{Value, json};

pub(crate) const MES: &str = "MES 03-27";
pub(crate) const PLAIN: &str = "[accounts.sim]\nbroker_account = 'Sim101'\n";
pub(crate) const BUSY: &str =
    "[daemon]\nmax_requests_per_s = 100000\n[accounts.sim]\nbroker_account = 'Sim101'";
pub(crate) const TOKEN: &str = "the default agent's token";
pub(crate) const LINK: LinkId = LinkId(1);

pub(crate) struct Rig {
    pub(crate) runtime: Runtime<Memory>,
    pub(crate) host: MemoryHost,
    pub(crate) disk: Memory,
    pub(crate) now: Now,
    /// The frames released so far, each with the bytes that its commit left unsynced.
    pub(crate) sent: Vec<(Value, usize)>,
    pub(crate) failures: usize,
    pub(crate) answers: Vec<Value>,
}

pub(crate) fn market(side: &str, qty: u32) -> Value {
    json!({"account": "sim", "instrument": MES, "side": side, "qty": qty})
}

pub(crate) fn long(qty: u32, mark: u32) -> Value {
    json!([{"instrument": MES, "qty": qty, "avg_price": 5000, "mark": mark}])
}

impl Rig {
    /// A new journal, on a Monday morning in New York, with the account ready.
    pub(crate) fn new(config: &str) -> Self {
        let mut rig = Self::open(Memory::new(), config, "2027-01-04T15:00:00Z".parse().unwrap());
        rig.connect();
        rig.reconcile(&json!([]));
        rig
    }

    pub(crate) fn open(disk: Memory, config: &str, wall: Timestamp) -> Self {
        let now = Now { wall, mono: Millis(0) };
        let stored = pitguard_core::runtime::restore(&disk).unwrap().state;
        let opening = Opening {
            config: Config::load(config).unwrap(),
            chain: Chain::standard(),
            seed: wall.as_millisecond().unsigned_abs(),
            default_token: Some(Digest::of(TOKEN)),
            passphrase_copy: None,
            last_config: stored.config().map(|config| config.hash),
        };
        let runtime = Runtime::open(disk.clone(), now, opening).unwrap();
        let (host, sent, answers) = (MemoryHost::default(), Vec::new(), Vec::new());
        let mut rig = Self { runtime, host, disk, now, sent, failures: 0, answers };
        rig.input(|_, _| ());
        rig
    }

    /// Goes round the loop once, with one input for the engine.
    pub(crate) fn input<T>(&mut self, give: impl FnOnce(&mut Engine, Now) -> T) -> T {
        self.runtime.tick(self.now, &mut self.host);
        let result = give(self.runtime.engine_mut(), self.now);
        self.runtime.flush(self.now, &mut self.host);
        for effect in self.host.effects.drain(..) {
            match effect {
                Effect::JournalFailed(_) => self.failures += 1,
                Effect::Answered((), answer) => self.answers.push(json!(answer)),
                Effect::Sent(_, Outgoing::Frame(frame)) => {
                    self.sent.push((json!(frame), self.disk.unsynced()));
                }
                Effect::Sent(..) | Effect::Committed(_) => {}
            }
        }
        result
    }

    /// Lets time pass, with the bridge sending only heartbeats.
    pub(crate) fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let second = Millis::seconds(1);
            self.now = Now { wall: second.after(self.now.wall), mono: self.now.mono + second };
            self.frame(json!({"type": "heartbeat"}));
        }
    }

    /// An agent's call. Its answer joins `answers` when it comes.
    pub(crate) fn ask(&mut self, token: &str, operation: &str, arguments: &Value) {
        let operation = Operation::from_name(operation).unwrap();
        let call = Call::from_json(operation, arguments.to_string().as_bytes());
        let caller = self.runtime.engine().authenticate(token).unwrap();
        self.runtime.call(self.now, &mut self.host, &caller, call, ());
        self.input(|_, _| ());
    }

    /// The default agent's write, and its outcome before the broker has answered.
    pub(crate) fn call(&mut self, operation: &str, arguments: &Value) -> Value {
        let mut arguments = arguments.clone();
        arguments["wait_ms"] = json!(0);
        self.ask(TOKEN, operation, &arguments);
        self.answers.pop().unwrap_or_else(|| panic!("no outcome for {arguments}"))
    }

    /// The reason code of a market order, or else its status.
    pub(crate) fn order(&mut self, side: &str, qty: u32) -> String {
        let outcome = self.call("place_order", &market(side, qty));
        outcome["reason_code"].as_str().or(outcome["status"].as_str()).unwrap().to_owned()
    }

    pub(crate) fn connect(&mut self) {
        self.connect_with(&json!({}));
    }

    pub(crate) fn connect_with(&mut self, capabilities: &Value) {
        let hello = json!({"protocol": 1, "token": "", "bridge": "script/1", "capabilities": capabilities,
            "accounts": [{"name": "Sim101", "simulated": true}]});
        let hello = serde_json::from_value(hello).unwrap();
        self.input(|engine, now| engine.link_opened(now, LINK, &hello, Origin::Outside));
    }

    pub(crate) fn disconnect(&mut self) {
        self.input(|engine, now| engine.link_closed(now, LINK));
    }

    pub(crate) fn frame(&mut self, mut frame: Value) {
        frame["account"] = json!("Sim101");
        let frame = BridgeFrame::parse(&frame.to_string());
        self.input(|engine, now| engine.link_frame(now, LINK, frame));
    }

    /// Answers the last snapshot request with these positions and no orders, then reports them.
    pub(crate) fn reconcile(&mut self, positions: &Value) {
        let request = self.last("snapshot_request");
        self.frame(json!({"type": "snapshot", "request_id": request["request_id"],
            "positions": positions, "orders": [], "executions": []}));
        self.state(positions, 50_000);
    }

    pub(crate) fn state(&mut self, positions: &Value, equity: u32) {
        self.frame(json!({"type": "account_state", "connected": true, "cash": 50_000,
            "equity": equity, "positions": positions}));
    }

    pub(crate) fn update(&mut self, order: &Value, status: &str) {
        let mut frame = order.clone();
        frame["filled_qty"] = if status == "FILLED" { order["qty"].clone() } else { json!(0) };
        (frame["type"], frame["status"]) = (json!("order_update"), json!(status));
        self.frame(frame);
    }

    pub(crate) fn fill(&mut self, order: &Value, price: u32) {
        let Value::String(id) = &order["order_id"] else { panic!("no id in {order}") };
        self.frame(json!({"type": "execution", "execution_id": format!("fill of {id}"),
            "order_id": id, "instrument": MES, "side": order["side"], "qty": order["qty"],
            "price": price, "time": self.now.wall}));
        self.update(order, "FILLED");
    }

    /// The last frame of this type that was released.
    #[track_caller]
    pub(crate) fn last(&self, kind: &str) -> Value {
        self.sent.iter().rfind(|(frame, _)| frame["type"] == kind).expect(kind).0.clone()
    }

    /// The journal's records of one type.
    pub(crate) fn records(&self, kind: &str) -> Vec<Value> {
        let mut records = Vec::new();
        let keep = |line: Line<'_>| {
            records.extend((line.kind() == kind).then(|| line.decode::<Value>().unwrap()));
            std::ops::ControlFlow::<()>::Continue(())
        };
        assert!(Follower::default().poll(&self.disk, keep).unwrap().is_continue());
        records
    }

    /// Checks that a power cut now would lose nothing.
    #[track_caller]
    pub(crate) fn assert_durable(&self) {
        let disk = self.disk.fork();
        disk.crash(0);
        let restored = pitguard_core::runtime::restore(&disk).unwrap();
        assert_eq!((&restored.state, restored.damage), (self.runtime.engine().state(), vec![]));
    }
}
