//! The daemon's shell, with a disk in memory: what owns the runtime in production.

use pitguard_brokers::simulator::Event;
use pitguard_core::access::Caller;
use pitguard_core::engine::{
    Engine, KillFile, KillFileAction, LinkId, Origin, Parked, Released, Reply,
};
use pitguard_core::request::Call;
use pitguard_core::runtime::{Opening, Runtime};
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
    parked: Vec<Parked>,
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
        let (parked, syncs) = (Vec::new(), home.disk.syncs());
        let mut daemon =
            Self { runtime, caller, parked, is_about_to_crash: false, synced: None, syncs };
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
        self.parked.iter().map(Parked::deadline).fold(self.runtime.next_wake(), Ord::min)
    }

    pub(crate) fn look_for_kill_file(&mut self, home: &Home, now: Now) {
        let file = home.kill_file.clone().map_or(KillFile::Absent, KillFile::Present);
        self.engine_mut().see_kill_file(now, file);
    }

    pub(crate) fn call(&mut self, home: &Home, now: Now, call: Call) {
        self.look_for_kill_file(home, now);
        if let Reply::Wait(parked) = self.runtime.engine_mut().call(now, &self.caller, call) {
            self.parked.push(parked);
        }
    }

    pub(crate) fn handle_event(&mut self, now: Now, link: u64, event: Event) {
        let (engine, link) = (self.engine_mut(), LinkId(link));
        match event {
            Event::Opened(hello) => engine.link_opened(now, link, &hello, Origin::Outside),
            Event::Frame(frame) => engine.link_frame(now, link, frame),
            Event::Closed => engine.link_closed(now, link),
        }
    }

    /// Does what is due, and goes on with the calls that wait.
    pub(crate) fn tick(&mut self, home: &Home, now: Now) {
        if self.runtime.next_wake() <= now.mono {
            self.runtime.tick(now);
        }
        for parked in std::mem::take(&mut self.parked) {
            self.look_for_kill_file(home, now);
            if let Reply::Wait(parked) = self.engine_mut().resume(now, parked) {
                self.parked.push(parked);
            }
        }
    }

    pub(crate) fn commit(&mut self, home: &mut Home, now: Now) -> Option<Released> {
        let Some(committed) = self.runtime.commit(now) else {
            self.note_sync(home);
            return None;
        };
        match &committed.released.kill_file {
            Some(KillFileAction::Write(text)) => home.kill_file = Some(text.clone()),
            Some(KillFileAction::Remove) => home.kill_file = None,
            None => {}
        }
        Some(committed.released)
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
