//! A runtime for the targets to feed, so that what a reader lets through is used as well.

use jiff::Timestamp;
use pitguard_core::engine::{Engine, LinkId, Origin, Outgoing, Reply};
use pitguard_core::request::Call;
use pitguard_core::runtime::{Opening, Runtime};
use pitguard_journal::Memory;
use pitguard_model::link::{BridgeFrame, DaemonFrame};
use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::guardrail::Chain;
use serde_json::{Value, json};

use crate::CONFIG;

/// 2027-01-05 10:00 in New York.
const START: Timestamp = Timestamp::constant(1_799_161_200, 0);
const LINK: LinkId = LinkId(1);
const TOKEN: &str = "the fuzzer's token";

/// On an empty disk, its account `sim` is reconciled and long 2 MES.
pub(crate) struct Rig {
    runtime: Runtime<Memory>,
    disk: Memory,
    elapsed: Millis,
    /// The id of the last request for that account's snapshot, which `ASKED` stands for in a frame.
    asked: String,
}

impl Rig {
    pub(crate) fn open(disk: Memory) -> Self {
        let opening = Opening {
            config: CONFIG.clone(),
            chain: Chain::standard(),
            seed: 1,
            default_token: Some(Digest::of(TOKEN)),
            passphrase_copy: None,
        };
        let runtime = Runtime::open(disk.clone(), after(Millis(0)), opening).unwrap();
        let mut rig = Self { runtime, disk, elapsed: Millis(0), asked: String::new() };
        let mut frames = include_str!("../seeds/link_frame/opening").lines();
        let hello = serde_json::from_str(frames.next().unwrap()).unwrap();
        rig.step(|engine, now| engine.link_opened(now, LINK, &hello, Origin::Outside));
        frames.for_each(|frame| rig.hear(frame));
        rig
    }

    pub(crate) fn hear(&mut self, frame: &str) {
        let frame = BridgeFrame::parse(&frame.replacen("ASKED", &self.asked, 1));
        self.step(|engine, now| engine.link_frame(now, LINK, frame));
    }

    pub(crate) fn call(&mut self, call: Call) -> Value {
        let caller = self.runtime.engine().authenticate(TOKEN).unwrap();
        let mut reply = self.step(|engine, now| engine.call(now, &caller, call));
        if let Reply::Wait(parked) = reply {
            self.elapsed = parked.deadline();
            reply = self.step(|engine, now| engine.resume(now, parked));
        }
        match reply {
            Reply::View(view) => json!(view),
            Reply::Receipt(receipt, _) => json!(self.runtime.engine().outcome(&receipt)),
            Reply::Wait(_) => panic!("a call waited past its deadline"),
        }
    }

    /// Gives the engine one input, a second after the last, and commits.
    fn step<T>(&mut self, input: impl FnOnce(&mut Engine, Now) -> T) -> T {
        self.elapsed = self.elapsed + Millis::seconds(1);
        let now = after(self.elapsed);
        self.runtime.tick(now);
        let result = input(self.runtime.engine_mut(), now);
        while let Some(committed) = self.runtime.commit(now) {
            assert!(committed.failure.is_none(), "a record could not be written");
            for (_, outgoing) in committed.released.outgoing {
                if let Outgoing::Frame(DaemonFrame::SnapshotRequest { request_id, account, .. }) =
                    outgoing
                    && account == "A"
                {
                    self.asked = request_id.to_string();
                }
            }
        }
        result
    }

    /// No input may leave a journal or a checkpoint that does not restore the state.
    pub(crate) fn finish(mut self) {
        self.step(|engine, now| engine.overview(now));
        let (restored, state) =
            (pitguard_core::runtime::restore(&self.disk).unwrap(), self.runtime.engine().state());
        assert_eq!((&restored.state, restored.damage), (state, vec![]));
        let checkpoint = serde_json::to_vec(state).unwrap();
        assert_eq!(restored.state, serde_json::from_slice(&checkpoint).unwrap());
    }
}

fn after(elapsed: Millis) -> Now {
    Now { wall: elapsed.after(START), mono: elapsed }
}
