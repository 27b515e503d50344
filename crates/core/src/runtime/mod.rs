//! The engine joined to its journal: write, sync, and only then release.
//!
//! Like the engine, a [`Runtime`] has no clock and never waits for anything but its storage, so the
//! daemon and the deterministic simulation run the same code.

mod recorder;

use std::io;

use pitguard_model::value::{Digest, Millis, Now};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

use crate::access::PassphraseHash;
use crate::engine::{Engine, Released, Startup};
use crate::record::{DAEMON, JournalEntry};
use crate::state::State;
pub use pitguard_journal::Error;
use pitguard_journal::{Anchor, Fault, Journal, Line, Restored, Storage, TornTail};

use recorder::Recorder;

/// The longest that a record stays unsynced, the head stale, or a failed disk untried.
const UPKEEP_EVERY: Millis = Millis::seconds(1);

/// What the engine starts with, besides what the journal holds. See [`Startup`].
pub struct Opening {
    /// The config file's contents.
    pub config: Config,
    /// The guardrails.
    pub chain: Chain,
    /// Random bits for order ids.
    pub seed: u64,
    /// The digest of the default agent's token.
    pub default_token: Option<Digest>,
    /// The copy of the passphrase's hash that is kept outside the journal.
    pub passphrase_copy: Option<PassphraseHash>,
}

/// One batch, after the journal has had it.
pub struct Committed {
    /// Its records, and what the caller must now carry out.
    pub released: Released,
    /// The last record.
    pub head: Anchor,
    /// Why the disk has just begun to fail. Later batches of the same outage have `None`.
    pub failure: Option<io::Error>,
}

/// The engine and the journal, with one owner.
///
/// 1. Give any number of inputs to [`engine_mut`](Self::engine_mut), and call [`tick`](Self::tick)
///    once [`next_wake`](Self::next_wake) has come.
/// 2. Call [`commit`](Self::commit) until it gives `None`, carrying out what each call releases.
/// 3. Read the outcomes from [`engine`](Self::engine), and answer.
///
/// At the end, [`close`](Self::close) it.
pub struct Runtime<S> {
    engine: Engine,
    recorder: Recorder<S>,
    upkeep_at: Millis,
    upkeep_is_due: bool,
    found_damage: bool,
}

impl<S: Storage> Runtime<S> {
    /// Restores the state and starts the engine. Nothing is written until the first commit, so a
    /// runtime opens on a full disk too. The caller must hold the only right to write `storage`.
    pub fn open(storage: S, now: Now, opening: Opening) -> Result<Self, Error> {
        let Opening { config, chain, seed, default_token, passphrase_copy } = opening;
        let (journal, Restored { state, torn, damage }) = Journal::open(storage, now.wall, apply)?;
        let startup = Startup {
            config,
            state,
            chain,
            seed,
            torn_tail: torn.as_ref().map(describe_torn),
            damage: describe_damage(&damage),
            default_token,
            passphrase_copy,
        };
        Ok(Self {
            engine: Engine::start(now, startup),
            recorder: Recorder::new(journal),
            upkeep_at: now.mono,
            upkeep_is_due: true,
            found_damage: !damage.is_empty(),
        })
    }

    /// The engine, for reading.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The engine, for inputs. Leave its `tick`, `take_outbox` and `release` to the runtime.
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Whether the journal had damage that no earlier start has recorded.
    pub fn found_damage(&self) -> bool {
        self.found_damage
    }

    /// The last record.
    pub fn head(&self) -> Anchor {
        self.recorder.journal.last()
    }

    /// Sets how many bytes of records a file takes before the next is begun, at the least.
    pub fn roll_after(&mut self, bytes: u64) {
        self.recorder.roll_bytes = bytes;
    }

    /// When [`tick`](Self::tick) is next needed, by the monotonic clock.
    pub fn next_wake(&self) -> Millis {
        self.engine.next_wake().min(self.upkeep_at)
    }

    /// Lets time pass. What is due for the journal is done by the commits that follow.
    pub fn tick(&mut self, now: Now) {
        self.engine.tick(now);
        self.upkeep_is_due |= now.mono >= self.upkeep_at;
    }

    /// Journals all that the engine has decided, with one write and at most one sync, and releases
    /// it. Gives `None` when there is nothing left to do.
    pub fn commit(&mut self, now: Now) -> Option<Committed> {
        let was_failing = self.recorder.is_failing();
        let mut result = Ok(());
        // A checkpoint must match the journal, so upkeep waits until the engine holds no records.
        if self.upkeep_is_due && !self.engine.has_output() {
            result = self.upkeep(now);
        }
        if !self.engine.has_output() && (result.is_ok() || was_failing) {
            return None;
        }

        let batch = self.engine.take_outbox();
        if !batch.entries().is_empty() {
            let state = self.engine.state();
            result = self.recorder.record(now.wall, batch.entries(), batch.must_sync(), state);
            let wait = if self.recorder.is_due_to_roll() { Millis(0) } else { UPKEEP_EVERY };
            self.upkeep_at = self.upkeep_at.min(now.mono + wait);
        }
        let released = self.engine.release(now, batch, result.is_ok());
        let failure = result.err().filter(|_| !was_failing);
        Some(Committed { released, head: self.head(), failure })
    }

    /// Makes everything durable and brings the head up to date. Commit first: whatever the engine
    /// still holds is journaled here, but not released.
    pub fn close(mut self, now: Now) -> io::Result<()> {
        let batch = self.engine.take_outbox();
        self.recorder.close(now.wall, batch.entries(), self.engine.state())
    }

    fn upkeep(&mut self, now: Now) -> io::Result<()> {
        (self.upkeep_is_due, self.upkeep_at) = (false, now.mono + UPKEEP_EVERY);
        if self.recorder.journal.is_file_lost() {
            self.recorder.journal.abandon_file(now.wall, self.engine.state())?;
            let reason = "the journal's newest file was deleted or replaced while it was in use";
            self.engine.engage_kill(now, DAEMON, reason);
            return Ok(());
        }
        self.recorder.settle(now.wall, self.engine.state())?;
        // A head that cannot be written loses nothing, so it is only tried again.
        if self.recorder.journal.refresh_head().is_ok() {
            self.upkeep_at = Millis::NEVER;
        }
        Ok(())
    }
}

/// The state that a journal holds. This writes nothing, and is safe beside a running runtime.
pub fn restore(storage: &impl Storage) -> Result<Restored<State>, Error> {
    pitguard_journal::restore(storage, apply)
}

/// The record in a line that is not a checkpoint.
pub fn entry(line: Line<'_>) -> serde_json::Result<JournalEntry> {
    let ts = line.ts().ok_or_else(|| serde::de::Error::custom("its `ts` is not a time"))?;
    Ok(JournalEntry { ts, record: line.decode()? })
}

fn apply(state: &mut State, line: Line<'_>) -> serde_json::Result<()> {
    entry(line).map(|entry| state.apply(&entry))
}

fn describe_torn(TornTail { file, saved_as, bytes }: &TornTail) -> String {
    format!("{file} ended in {} bytes of an unfinished line, now in {saved_as}", bytes.len())
}

fn describe_damage(faults: &[Fault]) -> Option<String> {
    let (first, rest) = faults.split_first()?;
    let more = if rest.is_empty() { "" } else { ", and that is not the only damage" };
    Some(format!("{first}{more}"))
}
