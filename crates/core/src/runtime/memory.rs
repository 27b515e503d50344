//! A host that only notes what it is asked to do, for whatever runs in virtual time.

use std::collections::VecDeque;
use std::io;

use jiff::Timestamp;

use super::host::{Answer, Committed, Host, LinkGone};
use crate::engine::{KillFile, KillFileAction, LinkId, Outgoing};

/// One thing that a runtime has done to its host.
#[derive(Debug)]
pub enum Effect<C> {
    /// It committed these records.
    Committed(Committed),
    /// It found that the journal cannot be written.
    JournalFailed(io::Error),
    /// It put this on a link.
    Sent(LinkId, Outgoing),
    /// It answered a client.
    Answered(C, Answer),
}

/// A kill file and a list of effects. `C` is whatever tells the clients apart.
#[derive(Debug)]
pub struct MemoryHost<C = ()> {
    /// The kill file's text, if there is one.
    pub kill_file: Option<String>,
    /// What has been done and not yet taken away, oldest first.
    pub effects: VecDeque<Effect<C>>,
}

impl<C> Default for MemoryHost<C> {
    fn default() -> Self {
        Self { kill_file: None, effects: VecDeque::new() }
    }
}

impl<C> Host for MemoryHost<C> {
    type Client = C;

    fn read_kill_file(&mut self) -> KillFile {
        self.kill_file.clone().map_or(KillFile::Absent, KillFile::Present)
    }

    fn change_kill_file(&mut self, action: KillFileAction, _: Timestamp) -> bool {
        self.kill_file = match action {
            KillFileAction::Write(text) => self.kill_file.take().or(Some(text)),
            KillFileAction::Remove => None,
        };
        true
    }

    fn publish(&mut self, committed: Committed) {
        self.effects.push_back(Effect::Committed(committed));
    }

    fn journal_failed(&mut self, error: io::Error) {
        self.effects.push_back(Effect::JournalFailed(error));
    }

    fn send(&mut self, link: LinkId, outgoing: Outgoing) -> Result<(), LinkGone> {
        self.effects.push_back(Effect::Sent(link, outgoing));
        Ok(())
    }

    fn answer(&mut self, client: C, answer: Answer) {
        self.effects.push_back(Effect::Answered(client, answer));
    }
}
