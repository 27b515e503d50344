//! The daemon's shell, with a disk in memory: what owns the runtime in production.

use pitguard_brokers::simulator::Event;
use pitguard_core::access::Caller;
use pitguard_core::engine::{Engine, LinkId, Origin, Released};
use pitguard_core::request::Call;
use pitguard_core::runtime::{Effect, MemoryHost, Opening, Runtime};
use pitguard_core::state::State;
use pitguard_journal::Memory;
use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

use crate::judge::{Rule, Verdict};
use crate::plan::setup_error;

const TOKEN: &str = "the agent's token";

/// What outlives a crash.
pub(crate) struct Home {
    pub(crate) disk: Memory,
    pub(crate) config: Config,
    pub(crate) kill_file: Option<String>,
    pub(crate) disk_is_sound: bool,
}

pub(crate) struct Daemon {
    runtime: Runtime<Memory>,
    caller: Caller,
    host: MemoryHost,
    /// Set once a crash is near, because copying the state at every sync would be slow.
    pub(crate) is_about_to_crash: bool,
    /// The state at the last sync, if that is known.
    synced: Option<State>,
    syncs: u64,
}

impl Daemon {
    pub(crate) fn start(home: &Home, now: Now, seed: u64, roll_bytes: u64) -> Verdict<Self> {
        let opening = Opening {
            config: home.config.clone(),
            chain: Chain::standard(),
            seed,
            default_token: Some(Digest::of(TOKEN)),
            passphrase_copy: None,
        };
        let runtime = Runtime::open(home.disk.clone(), now, opening);
        let mut runtime =
            runtime.map_err(|error| Rule::RestoresWhatWasSynced.broken(error.to_string()))?;
        runtime.roll_after(roll_bytes);
        let caller = runtime
            .engine()
            .authenticate(TOKEN)
            .ok_or_else(|| setup_error("the token is unknown"))?;
        let (host, syncs) = (MemoryHost::default(), home.disk.syncs());
        let mut daemon =
            Self { runtime, caller, host, is_about_to_crash: false, synced: None, syncs };
        daemon.look_for_kill_file(home, now);
        Ok(daemon)
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.runtime.engine()
    }

    pub(crate) fn engine_mut(&mut self) -> &mut Engine {
        self.runtime.engine_mut()
    }

    pub(crate) fn next_wake(&self) -> Millis {
        self.runtime.next_wake()
    }

    pub(crate) fn look_for_kill_file(&mut self, home: &Home, now: Now) {
        self.host.kill_file.clone_from(&home.kill_file);
        self.runtime.read_kill_file(now, &mut self.host);
    }

    pub(crate) fn call(&mut self, home: &Home, now: Now, call: Call) {
        self.host.kill_file.clone_from(&home.kill_file);
        self.runtime.call(now, &mut self.host, &self.caller, call, ());
    }

    pub(crate) fn handle_event(&mut self, now: Now, link: u64, event: Event) {
        let (engine, link) = (self.engine_mut(), LinkId(link));
        match event {
            Event::Opened(hello) => engine.link_opened(now, link, &hello, Origin::Outside),
            Event::Frame(frame) => engine.link_frame(now, link, frame),
            Event::Closed => engine.link_closed(now, link),
        }
    }

    /// Does what is due.
    pub(crate) fn tick(&mut self, home: &Home, now: Now) {
        self.host.kill_file.clone_from(&home.kill_file);
        self.runtime.tick(now, &mut self.host);
    }

    pub(crate) fn commit(&mut self, home: &mut Home, now: Now) -> Option<Released> {
        if self.host.effects.is_empty() {
            self.host.kill_file.clone_from(&home.kill_file);
            self.runtime.flush(now, &mut self.host);
            home.kill_file.clone_from(&self.host.kill_file);
            self.note_sync(home);
        }
        let mut released = Released { entries: Vec::new(), outgoing: Vec::new(), kill_file: None };
        match self.host.effects.pop_front()? {
            Effect::Committed(committed) => released.entries = committed.entries,
            Effect::Sent(link, outgoing) => released.outgoing.push((link, outgoing)),
            Effect::JournalFailed(_) | Effect::Answered(..) => {}
        }
        Some(released)
    }

    fn note_sync(&mut self, home: &Home) {
        if !self.is_about_to_crash {
            return;
        }
        if !home.disk_is_sound {
            self.synced = None;
        } else if std::mem::replace(&mut self.syncs, home.disk.syncs()) != self.syncs {
            self.synced = (home.disk.unsynced() == 0).then(|| self.engine().state().clone());
        }
    }

    /// Says that a crash is near.
    pub(crate) fn expect_crash(&mut self, home: &Home) {
        (self.is_about_to_crash, self.syncs) = (true, home.disk.syncs());
    }

    /// Cuts the power, which `keep` of the unsynced bytes survive. If none does, and the state at
    /// the last sync is known, the disk must restore exactly that. Says whether it was compared.
    pub(crate) fn crash(self, home: &Home, keep: usize) -> Verdict<bool> {
        home.disk.crash(keep);
        let Some(synced) = self.synced.filter(|_| keep == 0) else { return Ok(false) };
        let restored = pitguard_core::runtime::restore(&home.disk).map_err(setup_error)?.state;
        Rule::RestoresWhatWasSynced.holds(restored == synced, || {
            let (restored, synced) = (format!("{restored:#?}"), format!("{synced:#?}"));
            let first = restored.lines().zip(synced.lines()).find(|(one, other)| one != other);
            format!("the first difference, restored and synced, is {first:?}")
        })?;
        Ok(true)
    }
}
