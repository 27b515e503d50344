//! Engaging the kill switch, and keeping its file true.

use pitguard_model::order::Actor;
use pitguard_model::text::{clipped, sanitize};
use pitguard_model::value::Now;

use crate::accounts::Accounts;
use crate::monitors::owe_flatten;
use crate::record::Record;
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

/// Remembers what the last look for the kill file found, to notice it changing.
#[derive(Clone, Debug, Default)]
pub(crate) struct KillFileWatch(Option<KillFile>);

impl KillFileWatch {
    pub(crate) fn see(&mut self, accounts: &mut Accounts, now: Now, file: KillFile) {
        if accounts.outbox.touches_kill() {
            return; // The file is about to be written or removed.
        }
        let before = self.0.replace(file.clone());
        match &file {
            KillFile::Present(text) => {
                let (by, reason) = Kill::read_file(text);
                let rewritten = matches!(&before, Some(KillFile::Present(old)) if old != text);
                if rewritten && !text.is_empty() {
                    record(accounts, now, by, reason);
                }
                engage(accounts, now, by, reason);
            }
            KillFile::Unknown(why) => {
                let reason = format!("cannot look for the KILL file: {why}");
                engage(accounts, now, Actor::Daemon.name(), &reason);
            }
            KillFile::Absent if accounts.state().kill().is_some() => {
                if before != Some(KillFile::Absent) {
                    accounts.record(now, Record::KillFileRestored);
                }
            }
            KillFile::Absent => self.0 = None,
        }
    }
}

/// Engages the kill switch for a cause that may last, so it is journaled only if the switch is off.
pub(crate) fn engage(accounts: &mut Accounts, now: Now, by: &str, reason: &str) {
    if accounts.state().kill().is_none() {
        record(accounts, now, by, reason);
    }
    accounts.tick(now);
}

/// Takes somebody's kill, whether or not the switch is engaged. With `flatten`, every account that
/// may be sent orders is owed a flatten.
pub(crate) fn kill(accounts: &mut Accounts, now: Now, by: &str, reason: &str, flatten: bool) {
    record(accounts, now, by, reason);
    for name in accounts.names().into_iter().filter(|_| flatten) {
        accounts
            .update_alone(now, &name, |account, _| owe_flatten(account, "kill --flatten", false));
    }
    accounts.tick(now);
}

/// `pitguard kill` arrives twice, by the file and by the socket, so an echo is not journaled.
pub(super) fn record(accounts: &mut Accounts, now: Now, by: &str, reason: &str) {
    let (by, reason, control) = (clipped(by), clipped(reason), &accounts.state().control);
    let is_echo =
        |kill: &Kill| kill.by == by && sanitize(&kill.reason).trim() == sanitize(reason).trim();
    let floods = by.starts_with(Kill::BY_AGENT) && control.agent_kills >= AGENT_KILLS_MAX;
    if !floods && !control.kill.as_ref().is_some_and(is_echo) {
        accounts.record(now, Record::KillEngaged { by: by.into(), reason: reason.into() });
    }
}
