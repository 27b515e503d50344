//! What a runtime needs of the world around it.

use std::io;

use jiff::Timestamp;
use pitguard_journal::Anchor;
use pitguard_model::value::Millis;
use serde::Serialize;

use crate::engine::{KillFile, KillFileAction, LinkId, Outgoing};
use crate::outcome::Outcome;
use crate::record::JournalEntry;
use crate::view::View;

/// The kill file, the links, the clients and the readers of records. No method may wait.
pub trait Host {
    /// Where the answer to one call goes.
    type Client;

    /// How often [`search_kill_file`](Self::search_kill_file) is called.
    const KILL_SEARCH_PERIOD: Millis = Millis(500);

    /// Looks for the kill file under its own name. This precedes every call, so it must be cheap.
    fn read_kill_file(&mut self) -> KillFile;

    /// Looks for the kill file under every spelling.
    fn search_kill_file(&mut self) -> KillFile {
        self.read_kill_file()
    }

    /// Creates the kill file for a kill made at `killed_at`, unless it is there, or removes it.
    /// Says whether that worked.
    fn change_kill_file(&mut self, action: KillFileAction, killed_at: Timestamp) -> bool;

    /// The text, like a kill file's, that `kill --flatten` left for a daemon that may be hung.
    fn flatten_request(&mut self) -> Option<String> {
        None
    }

    /// Removes that request, which the journal now holds. Says whether that worked.
    fn remove_flatten_request(&mut self) -> bool {
        true
    }

    /// Takes records that the journal has had. They come before the commands that they release.
    fn publish(&mut self, committed: Committed);

    /// Hears why the journal's disk has begun to fail, once for each outage.
    fn journal_failed(&mut self, error: io::Error);

    /// Puts a frame or a close on a link.
    fn send(&mut self, link: LinkId, outgoing: Outgoing) -> Result<(), LinkGone>;

    /// Answers a call. All that the call recorded has been committed.
    fn answer(&mut self, client: Self::Client, answer: Answer);

    /// Whether a client has stopped waiting for its answer.
    fn has_hung_up(&self, _: &Self::Client) -> bool {
        false
    }
}

/// A link can take no more, so it counts as closed.
#[derive(Clone, Copy, Debug)]
pub struct LinkGone;

/// The records of one commit.
#[derive(Clone, Debug)]
pub struct Committed {
    /// The records, in order.
    pub entries: Vec<JournalEntry>,
    /// The journal's head after them.
    pub head: Anchor,
}

/// What a call comes to.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Answer {
    /// The answer to a read.
    View(Box<View>),
    /// The answer to a write, or a refusal.
    Outcome(Box<Outcome>),
}
