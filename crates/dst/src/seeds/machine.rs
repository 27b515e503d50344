//! The machine that the daemon runs on: the production runtime, with a disk and a kill file in memory.

use std::io;

use jiff::Timestamp;
use pitguard_core::access::Caller;
use pitguard_core::engine::{Engine, KillFile, KillFileAction, LinkId, Outgoing};
use pitguard_core::request::Call;
use pitguard_core::runtime::{
    Answer, Committed, Host, LinkGone, MemoryHost, Opening, Runtime, restore,
};
use pitguard_core::state::State;
use pitguard_journal::Memory;
use pitguard_model::link::DaemonFrame;
use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

use super::durable::Durable;
use crate::judge::{Rule, Verdict, setup_error};
use crate::world::{Daemon, Output, SECOND, TOKEN};

pub(super) struct Machine {
    pub(super) config: Config,
    pub(super) disk_is_sound: bool,
    roll_bytes: u64,
    host: WatchedHost,
    /// Unset between a crash and the next start.
    process: Option<Process>,
}

struct Process {
    runtime: Runtime<Memory>,
    caller: Caller,
    /// Set once a crash is near, because copying the state at every sync would be slow.
    last_sync: Option<LastSync>,
}

struct LastSync {
    /// How many syncs the disk had made by then.
    count: u64,
    /// The engine's state then, if that is known.
    state: Option<State>,
}

/// Notes what leaves the runtime, and what the disk holds at that very moment.
#[derive(Default)]
struct WatchedHost {
    disk: Memory,
    durable: Durable,
    files: MemoryHost,
    outputs: Vec<Output>,
}

impl Host for WatchedHost {
    type Client = ();
    const KILL_SEARCH_PERIOD: Millis = SECOND;

    fn read_kill_file(&mut self) -> KillFile {
        self.files.read_kill_file()
    }

    fn change_kill_file(&mut self, action: KillFileAction, at: Timestamp) -> bool {
        self.files.change_kill_file(action, at)
    }

    fn publish(&mut self, committed: Committed) {
        self.outputs.push(Output::Recorded(committed.entries.into()));
    }

    fn journal_failed(&mut self, _: io::Error) {}

    fn send(&mut self, link: LinkId, outgoing: Outgoing) -> Result<(), LinkGone> {
        let is_synced = matches!(&outgoing, Outgoing::Frame(DaemonFrame::Submit(it))
            if !it.body.reduce_only && self.durable.has_decision(&self.disk, &it.body.order_id));
        self.outputs.push(Output::Sent { link, outgoing, is_synced });
        Ok(())
    }

    fn answer(&mut self, (): (), _: Answer) {}
}

impl Machine {
    pub(super) fn new(config: Config, roll_bytes: u64) -> Self {
        Self {
            config,
            disk_is_sound: true,
            roll_bytes,
            host: WatchedHost::default(),
            process: None,
        }
    }

    pub(super) fn disk(&self) -> &Memory {
        &self.host.disk
    }

    pub(super) fn kill_file(&mut self) -> &mut Option<String> {
        &mut self.host.files.kill_file
    }

    /// Starts the daemon, unless it runs.
    pub(super) fn start(&mut self, now: Now, seed: u64) -> Verdict {
        if self.process.is_some() {
            return Ok(());
        }
        let opening = Opening {
            config: self.config.clone(),
            chain: Chain::standard(),
            seed,
            default_token: Some(Digest::of(TOKEN)),
            passphrase_copy: None,
            last_config: None,
        };
        let mut runtime = Runtime::open(self.disk().clone(), now, opening)
            .map_err(|error| Rule::RestoresWhatWasSynced.broken(error.to_string()))?;
        runtime.roll_after(self.roll_bytes);
        runtime.tick(now, &mut self.host);
        let caller = runtime.engine().authenticate(TOKEN);
        let caller = caller.ok_or_else(|| setup_error("the token is unknown"))?;
        self.process = Some(Process { runtime, caller, last_sync: None });
        Ok(())
    }

    pub(super) fn call(&mut self, now: Now, call: Call) {
        if let Some(Process { runtime, caller, .. }) = &mut self.process {
            runtime.call(now, &mut self.host, caller, call, ());
        }
    }

    /// The engine, after the look for the kill file that comes before an operator's request.
    pub(super) fn engine_for_operator(&mut self, now: Now) -> Option<&mut Engine> {
        let runtime = &mut self.process.as_mut()?.runtime;
        runtime.read_kill_file(now, &mut self.host);
        Some(runtime.engine_mut())
    }

    pub(super) fn expect_crash(&mut self) {
        if let Some(process) = &mut self.process {
            process.last_sync = Some(LastSync { count: self.host.disk.syncs(), state: None });
        }
    }

    /// Cuts the power, which `keep` of the unsynced bytes survive. If none does, and the state at
    /// the last sync is known, the disk must restore exactly that. Says whether it was compared.
    pub(super) fn crash(&mut self, keep: usize) -> Verdict<bool> {
        let Some(process) = self.process.take() else { return Ok(false) };
        self.disk().crash(keep);
        let synced = process.last_sync.and_then(|sync| sync.state).filter(|_| keep == 0);
        let Some(synced) = synced else { return Ok(false) };
        let restored = restore(self.disk()).map_err(setup_error)?.state;
        Rule::RestoresWhatWasSynced.holds(restored == synced, || {
            let (restored, synced) = (format!("{restored:#?}"), format!("{synced:#?}"));
            let first = restored.lines().zip(synced.lines()).find(|(one, other)| one != other);
            format!("the first difference, restored and synced, is {first:?}")
        })?;
        Ok(true)
    }
}

impl Daemon for Machine {
    fn engine(&self) -> Option<&Engine> {
        self.process.as_ref().map(|process| process.runtime.engine())
    }

    fn engine_mut(&mut self) -> Option<&mut Engine> {
        self.process.as_mut().map(|process| process.runtime.engine_mut())
    }

    fn next_wake(&self) -> Millis {
        self.process.as_ref().map_or(Millis::NEVER, |process| process.runtime.next_wake())
    }

    fn tick(&mut self, now: Now) {
        if let Some(process) = &mut self.process {
            process.runtime.tick(now, &mut self.host);
        }
    }

    fn flush(&mut self, now: Now) -> Vec<Output> {
        let Some(Process { runtime, last_sync, .. }) = &mut self.process else { return Vec::new() };
        runtime.flush(now, &mut self.host);
        let disk = &self.host.disk;
        if let Some(sync) = last_sync
            && (sync.count != disk.syncs() || !self.disk_is_sound)
        {
            let is_exact = self.disk_is_sound && disk.unsynced() == 0;
            let state = is_exact.then(|| runtime.engine().state().clone());
            *sync = LastSync { count: disk.syncs(), state };
        }
        std::mem::take(&mut self.host.outputs)
    }
}
