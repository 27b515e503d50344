//! Engaging the kill switch, and keeping its file true.

use pitguard_model::text::sanitize;
use pitguard_model::value::{Name, Now};
use pitguard_risk::config::Mode;

use super::turn::Turn;
use super::{Engine, clipped};
use crate::record::{DAEMON, Record};
use crate::state::Kill;

/// How many kills by agents are journaled while the switch stays engaged.
const AGENT_KILLS_MAX: u32 = 10;

/// What a look for the kill file found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KillFile {
    /// It is not there.
    Absent,
    /// It is, and holds this.
    Present(String),
    /// The look failed, for this reason.
    Unknown(String),
}

/// What the kill file should become.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KillFileAction {
    /// It should hold this.
    Write(String),
    /// It should go, in every spelling.
    Remove,
}

impl Engine {
    /// Tells the engine what a look for the kill file found. Look before every call.
    pub fn see_kill_file(&mut self, now: Now, file: KillFile) {
        if self.batch.touches_kill {
            return; // The file is about to be written or removed.
        }
        let before = self.kill_file.replace(file.clone());
        match &file {
            KillFile::Present(text) => {
                let (by, reason) = Kill::read_file(text);
                let rewritten = matches!(&before, Some(KillFile::Present(old)) if old != text);
                if rewritten && !text.is_empty() {
                    self.record_kill(now, by, reason);
                }
                self.engage_kill(now, by, reason);
            }
            KillFile::Unknown(why) => {
                self.engage_kill(now, DAEMON, &format!("cannot look for the KILL file: {why}"));
            }
            KillFile::Absent if self.state.kill().is_some() => {
                if before != Some(KillFile::Absent) {
                    self.record(now, Record::KillFileRestored);
                }
            }
            KillFile::Absent => self.kill_file = None,
        }
    }

    /// Engages the kill switch for a cause that may last, so it is journaled only if the switch is off.
    pub fn engage_kill(&mut self, now: Now, by: &str, reason: &str) {
        if self.state.kill().is_none() {
            self.record_kill(now, by, reason);
        }
        self.tick(now);
    }

    /// Takes somebody's kill, whether or not the switch is engaged. With `flatten`, every account
    /// that may be sent orders is owed a flatten.
    pub fn kill(&mut self, now: Now, by: &str, reason: &str, flatten: bool) {
        self.record_kill(now, by, reason);
        if flatten {
            for account in self.account_names() {
                self.turn_alone(now, &account, |turn| turn.owe_flatten("kill --flatten", false));
            }
        }
        self.tick(now);
    }

    /// `pitguard kill` arrives twice, by the file and by the socket, so an echo is not journaled.
    pub(super) fn record_kill(&mut self, now: Now, by: &str, reason: &str) {
        let (by, reason, control) = (clipped(by), clipped(reason), &self.state.control);
        let is_echo =
            |kill: &Kill| kill.by == by && sanitize(&kill.reason).trim() == sanitize(reason).trim();
        let floods = by.starts_with(Kill::BY_AGENT) && control.agent_kills >= AGENT_KILLS_MAX;
        if !floods && !control.kill.as_ref().is_some_and(is_echo) {
            self.record(now, Record::KillEngaged { by: by.into(), reason: reason.into() });
        }
    }
}

impl Turn<'_> {
    pub(super) fn engage_kill(&mut self, reason: String) {
        if self.control.kill.is_none() {
            self.record(Record::KillEngaged { by: DAEMON.into(), reason });
        }
    }

    /// Whether the config lets the daemon ever flatten this account.
    pub(super) fn can_owe_flatten(&self) -> bool {
        self.account.mode != Mode::ReadOnly
            && !self.config.daemon.denies(&self.account.broker_account)
    }

    pub(super) fn owe_flatten(&mut self, why: &'static str, scheduled: bool) {
        if self.can_owe_flatten() {
            self.record(Record::FlattenOwed {
                account: self.name(),
                why: Name::new_static(why),
                scheduled,
            });
        }
    }
}
