//! What the operator controls for the whole daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::text::sanitize;
use pitguard_model::value::{Digest, Name};
use pitguard_risk::config::Source;
use serde::{Deserialize, Serialize};

use crate::access::{Agent, PassphraseHash};
use crate::record::Record;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Control {
    pub(crate) config: Option<Source>,
    /// Whether that config came from the file under a passphrase, and awaits `config apply`.
    pub(crate) config_unconfirmed: bool,
    pub(crate) kill: Option<Kill>,
    /// How many kills by agents were journaled since the switch was last off.
    pub(crate) agent_kills: u32,
    pub(crate) passphrase: Option<PassphraseHash>,
    /// Wrong guesses since the last right one.
    pub(crate) wrong_guesses: u32,
    pub(crate) agents: BTreeMap<Name, Arc<Agent>>,
    /// The token that each revoked agent had, so that a file that still holds it revives nothing.
    pub(crate) revoked: BTreeMap<Name, Digest>,
    /// The bridge versions whose latest link test passed.
    pub(crate) tested_bridges: BTreeSet<Name>,
    /// Until when each agent's refusals have used their share of the journal.
    pub(crate) refusal_debts: BTreeMap<Name, Timestamp>,
}

impl Control {
    pub(crate) fn apply(&mut self, ts: Timestamp, record: &Record) {
        match record {
            Record::ConfigLoaded { config, unconfirmed } => {
                (self.config, self.config_unconfirmed) = (Some(config.clone()), *unconfirmed);
            }
            Record::KillEngaged { by, reason } => {
                let by_agent = by.starts_with(Kill::BY_AGENT);
                self.agent_kills = self.agent_kills.saturating_add(by_agent.into());
                // An agent's words never hide why the switch was engaged.
                if !by_agent || self.kill.is_none() {
                    self.kill = Some(Kill { by: by.clone(), at: ts, reason: reason.clone() });
                }
            }
            Record::KillReleased { .. } => (self.kill, self.agent_kills) = (None, 0),
            Record::PassphraseSet { argon2 } => self.passphrase = Some(argon2.clone()),
            Record::PassphraseRefused { .. } => {
                self.wrong_guesses = self.wrong_guesses.saturating_add(1);
            }
            Record::PassphraseAccepted { .. } => self.wrong_guesses = 0,
            Record::AgentAdded { agent } => {
                self.agents.insert(agent.name.clone(), Arc::new(agent.clone()));
            }
            Record::AgentRevoked { agent } => {
                if let Some(gone) = self.agents.remove(agent) {
                    self.revoked.insert(agent.clone(), gone.token_hash);
                }
            }
            Record::RefusalDebt { agent, repaid_at } => {
                self.refusal_debts.retain(|_, repaid_at| *repaid_at > ts);
                self.refusal_debts.insert(agent.clone(), *repaid_at);
            }
            Record::LinkTested { bridge, failed_step: None, .. } => {
                self.tested_bridges.insert(bridge.clone());
            }
            Record::LinkTested { bridge, .. } => {
                self.tested_bridges.remove(bridge);
            }
            _ => {}
        }
    }
}

/// An engagement of the kill switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kill {
    /// Who engaged it.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why.
    pub reason: String,
}

impl Kill {
    /// What stands before an agent's name in `by`.
    pub const BY_AGENT: &str = "agent ";

    /// What the kill file holds: three lines, whatever the reason has in it.
    pub fn file_text(&self) -> String {
        format!("by: {}\nat: {}\nreason: {}\n", sanitize(&self.by), self.at, sanitize(&self.reason))
    }

    /// Who and why, from a kill file. Text that [`Kill::file_text`] did not write is all reason.
    pub fn read_file(text: &str) -> (&str, &str) {
        let own = || {
            let (by, rest) = text.strip_prefix("by: ")?.split_once('\n')?;
            Some((by.trim(), rest.split_once("reason: ")?.1.trim()))
        };
        own().unwrap_or(match text.trim_start_matches('\u{feff}').trim() {
            "" => ("file", "a KILL file was created"),
            reason => ("file", reason),
        })
    }
}
