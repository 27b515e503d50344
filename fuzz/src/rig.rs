//! A runtime for the targets to feed, so that what a reader lets through is used as well.

use jiff::Timestamp;
use pitguard_core::engine::{Engine, LinkId, Origin, Outgoing};
use pitguard_core::request::Call;
use pitguard_core::runtime::{Effect, MemoryHost, Opening, Runtime};
use pitguard_journal::Memory;
use pitguard_model::link::{BridgeFrame, DaemonFrame};
use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::guardrail::Chain;
use serde_json::{Value, json};

use crate::CONFIG;

/// 2027-01-05 10:00 in New York.
const START: Timestamp = Timestamp::constant(1_799_161_200, 0);
const LINK: LinkId = LinkId(1);
/// Longer than a call may wait for a quote and then for the broker.
const MAX_WAIT_S: u32 = 120;
const TOKEN: &str = "the fuzzer's token";

/// On an empty disk, its account `sim` is reconciled and long 2 MES.
pub(crate) struct Rig {
    runtime: Runtime<Memory>,
    host: MemoryHost,
    answer: Option<Value>,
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
            last_config: None,
        };
        let runtime = Runtime::open(disk.clone(), after(Millis(0)), opening).unwrap();
        let (host, asked) = (MemoryHost::default(), String::new());
        let mut rig = Self { runtime, host, answer: None, disk, elapsed: Millis(0), asked };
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
        self.runtime.call(after(self.elapsed), &mut self.host, &caller, call, ());
        for _ in 0..MAX_WAIT_S {
            self.step(|_, _| ());
            if let Some(answer) = self.answer.take() {
                return answer;
            }
        }
        panic!("a call waited past its deadline")
    }

    /// Goes round the loop once, a second after the last time, with one input for the engine.
    fn step<T>(&mut self, input: impl FnOnce(&mut Engine, Now) -> T) -> T {
        self.elapsed = self.elapsed + Millis::seconds(1);
        let now = after(self.elapsed);
        self.runtime.tick(now, &mut self.host);
        let result = input(self.runtime.engine_mut(), now);
        self.runtime.flush(now, &mut self.host);
        for effect in self.host.effects.drain(..) {
            match effect {
                Effect::JournalFailed(error) => panic!("a record could not be written: {error}"),
                Effect::Answered((), answer) => self.answer = Some(json!(answer)),
                Effect::Sent(
                    _,
                    Outgoing::Frame(DaemonFrame::SnapshotRequest { request_id, account, .. }),
                ) if account == "A" => self.asked = request_id.to_string(),
                Effect::Sent(..) | Effect::Committed(_) => {}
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
