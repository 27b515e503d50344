//! A bridge that does only what its test tells it to, apart from answering heartbeats.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use super::TIMEOUT;

pub struct Bridge {
    socket: WebSocket<Patient>,
    account: String,
}

/// A socket with a timeout is interrupted when another test's child ends. This one reads again.
struct Patient(TcpStream);

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Bridge {
    /// Opens the socket and says nothing.
    pub fn open(address: &str, account: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        let (socket, _) =
            tungstenite::client(format!("ws://{address}/v1/link"), Patient(stream)).unwrap();
        Self { socket, account: account.to_owned() }
    }

    /// Opens the socket and says hello.
    pub fn dial(address: &str, token: &str, account: &str, simulated: bool) -> Self {
        let mut bridge = Self::open(address, account);
        bridge.send(&json!({"type": "hello", "protocol": 1, "token": token, "bridge": "script/1",
            "accounts": [{"name": account, "simulated": simulated}]}));
        bridge
    }

    /// Sends a frame. A JSON string goes as its bare text.
    pub fn send(&mut self, frame: &Value) {
        let text = frame.as_str().map_or_else(|| frame.to_string(), str::to_owned);
        self.socket.send(Message::text(text)).unwrap();
    }

    /// The next frame that is no heartbeat, or the code that the daemon closed with.
    pub fn receive(&mut self) -> Result<Value, u16> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            assert!(Instant::now() < deadline, "the daemon sends only heartbeats");
            let frame: Value = match self.socket.read().unwrap() {
                Message::Close(frame) => return Err(frame.map_or(1005, |it| it.code.into())),
                message => serde_json::from_slice(&message.into_data()).unwrap(),
            };
            if frame["type"] != "heartbeat" {
                return Ok(frame);
            }
            self.send(&frame);
        }
    }

    /// The next frame of this type. Passing over a command that touches orders fails the test.
    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        loop {
            let frame = self.receive().expect("the daemon closed the link");
            if frame["type"] == kind {
                return frame;
            }
            assert!(frame["live"].is_null(), "expected {kind}, got {frame}");
        }
    }

    /// The code that the daemon closes with.
    pub fn closed(&mut self) -> u16 {
        std::iter::repeat_with(|| self.receive()).find_map(Result::err).unwrap()
    }

    /// Answers the next snapshot request with these positions and no orders, then reports them.
    pub fn reconcile(&mut self, positions: &Value) {
        let request = self.expect("snapshot_request");
        self.send(&json!({"type": "snapshot", "request_id": request["request_id"],
            "account": self.account, "positions": positions, "orders": [], "executions": []}));
        self.state(positions);
    }

    /// Sends an `account_state` with these positions.
    pub fn state(&mut self, positions: &Value) {
        self.send(&json!({"type": "account_state", "account": self.account, "connected": true,
            "cash": 50000, "equity": 50000, "positions": positions}));
    }

    /// Reports the status of the order in a `submit` frame.
    pub fn update(&mut self, submit: &Value, status: &str) {
        let mut update = submit.clone();
        update["type"] = json!("order_update");
        update["status"] = json!(status);
        update["filled_qty"] = if status == "FILLED" { submit["qty"].clone() } else { json!(0) };
        self.send(&update);
    }

    /// Fills the whole order in a `submit` frame.
    pub fn fill(&mut self, submit: &Value, price: u32) {
        let mut execution = submit.clone();
        execution["type"] = json!("execution");
        execution["execution_id"] = json!(format!("x-{}", submit["order_id"].as_str().unwrap()));
        execution["price"] = json!(price);
        execution["time"] = json!(jiff::Timestamp::now());
        self.send(&execution);
        self.update(submit, "FILLED");
    }
}
