//! The engine, a journal and the simulator in one process and in virtual time.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use pitguard_brokers::simulator::{Event, Simulator, Stored};
use pitguard_core::access::Caller;
use pitguard_core::engine::{LinkId, Origin, Outgoing};
use pitguard_core::record::JournalEntry;
use pitguard_core::request::{Call, Operation};
use pitguard_core::runtime::{Answer, Effect, MemoryHost, Opening, Runtime};
use pitguard_journal::{Directory, Storage};
use pitguard_model::value::{Digest, Millis, Now, OrderId};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

use crate::daemon::Home;
use crate::workload::{self, Flow, INSTRUMENTS, PRICE, SIMULATED, USUAL_LIMITS};

const ORDERS_A_DAY: usize = 2400;
const ORDERS_A_SYNC: usize = 24;

pub struct Rig<S> {
    pub runtime: Runtime<S>,
    pub host: MemoryHost,
    pub now: Now,
    pub caller: Caller,
    simulator: Simulator,
}

impl Rig<Directory> {
    /// One account whose history, at the rig's pace, has room for so many orders before today.
    pub fn with_room_for(orders: usize) -> Result<(Self, Home)> {
        let days = (orders / ORDERS_A_DAY + 3) as i64;
        let start = Timestamp::from_second(Timestamp::now().as_second() - days * 86_400)?;
        let config = workload::config(1, SIMULATED, USUAL_LIMITS);
        let home = Home::new(&config)?;
        Ok((Self::new(Directory::new(home.path("audit")), &config, start)?, home))
    }

    /// Leaves `home` as a daemon would that was stopped.
    pub fn close(mut self, home: &Home) -> Result<()> {
        let saved = serde_json::to_string(&self.simulator.save_all())? + "\n";
        std::fs::write(home.path("simulator.json"), saved)?;
        Ok(self.runtime.close(self.now, &mut self.host)?)
    }
}

impl<S: Storage> Rig<S> {
    pub fn new(storage: S, config: &str, wall: Timestamp) -> Result<Self> {
        let config = Config::load(config)?;
        let now = Now { wall, mono: Millis(0) };
        let mut simulator =
            Simulator::start(now, &config.simulator_settings(), Stored::default(), 1);
        for instrument in INSTRUMENTS {
            simulator.set_price(now, instrument, PRICE.to_string().parse()?)?;
        }
        let default_token = Some(Digest::of("bench"));
        let opening = Opening {
            config,
            chain: Chain::standard(),
            seed: 1,
            default_token,
            passphrase_copy: None,
            last_config: None,
        };
        let runtime = Runtime::open(storage, now, opening)?;
        let Some(caller) = runtime.engine().state().keyring().authenticate("bench") else {
            bail!("no agent")
        };
        let mut rig = Self { runtime, host: MemoryHost::default(), now, caller, simulator };
        rig.settle()?;
        Ok(rig)
    }

    /// Trades round the clock until `enough`, and gives the last order's id.
    pub fn trade(&mut self, mut enough: impl FnMut(&Self, usize) -> bool) -> Result<OrderId> {
        let (mut flow, mut placed) = (Flow::new(1), 0);
        loop {
            (0..ORDERS_A_SYNC).for_each(|_| self.call(Operation::PlaceOrder, &flow.next("")));
            placed += ORDERS_A_SYNC;
            let mut ids = self.settle()?.accepted;
            self.pass(Millis((86_400_000 / ORDERS_A_DAY * ORDERS_A_SYNC) as u64))?;
            if enough(self, placed) {
                return Ok(ids.swap_remove(0));
            }
        }
    }

    /// Makes a call. The next settling fails unless it is accepted.
    pub fn call(&mut self, operation: Operation, arguments: &str) {
        let call = Call::from_json(operation, arguments.as_bytes());
        self.runtime.call(self.now, &mut self.host, &self.caller, call, ());
    }

    /// Moves the wall clock by `span`, and timeouts by a second, so that the link stays up.
    pub fn pass(&mut self, span: Millis) -> Result<()> {
        self.settle()?;
        self.now =
            Now { wall: span.after(self.now.wall), mono: self.now.mono + Millis::seconds(1) };
        self.simulator.tick(self.now);
        self.runtime.tick(self.now, &mut self.host);
        self.settle().map(drop)
    }

    /// Lets the engine and the simulator talk until neither has more to say.
    pub fn settle(&mut self) -> Result<Settled> {
        let mut settled = Settled::default();
        loop {
            while let Some((link, event)) = self.simulator.poll() {
                let (engine, link) = (self.runtime.engine_mut(), LinkId(link));
                match event {
                    Event::Frame(frame) => engine.link_frame(self.now, link, frame),
                    Event::Opened(hello) => {
                        engine.link_opened(self.now, link, &hello, Origin::Simulator)
                    }
                    Event::Closed => panic!("the simulator hung up"),
                }
            }
            self.simulator.take_unsaved();
            self.runtime.flush(self.now, &mut self.host);
            if self.host.effects.is_empty() {
                return Ok(settled);
            }
            for effect in self.host.effects.drain(..) {
                match effect {
                    Effect::Committed(committed) => settled.entries.extend(committed.entries),
                    Effect::Sent(LinkId(link), Outgoing::Frame(frame)) => {
                        self.simulator.receive(self.now, link, frame);
                    }
                    Effect::Answered((), Answer::Outcome(outcome)) => {
                        ensure!(!outcome.status.is_refusal(), "refused: {outcome:?}");
                        settled.accepted.push(outcome.order_id);
                    }
                    other => bail!("unexpected: {other:?}"),
                }
            }
        }
    }
}

/// What a settling came to.
#[derive(Default)]
pub struct Settled {
    pub entries: Vec<JournalEntry>,
    /// The ids of the calls that were answered, in the order of their answers.
    pub accepted: Vec<OrderId>,
}
