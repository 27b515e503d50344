//! The state as a checkpoint stores it. Format 2 is written, and formats 1 and 2 are read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::value::{Digest, Name};
use pitguard_risk::config::Source;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Kill, State, control};
use crate::access::{Agent, PassphraseHash};
use crate::account::checkpoint::{Account, Format1Account};

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    control: Control,
    accounts: Option<Vec<Account>>,
    /// The accounts of format 1.
    #[serde(skip_serializing)]
    books: Option<Vec<Format1Account>>,
    places: BTreeMap<Name, usize>,
}

#[derive(Serialize, Deserialize)]
struct Control {
    config: Option<Source>,
    #[serde(default)]
    config_unconfirmed: bool,
    kill: Option<Kill>,
    #[serde(default)]
    agent_kills: u32,
    passphrase: Option<PassphraseHash>,
    wrong_guesses: u32,
    agents: BTreeMap<Name, Arc<Agent>>,
    revoked: BTreeMap<Name, Digest>,
    tested_bridges: BTreeSet<Name>,
    #[serde(default)]
    refusal_debts: BTreeMap<Name, Timestamp>,
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let own = self.control.clone();
        let control = Control {
            config: own.config,
            config_unconfirmed: own.config_unconfirmed,
            kill: own.kill,
            agent_kills: own.agent_kills,
            passphrase: own.passphrase,
            wrong_guesses: own.wrong_guesses,
            agents: own.agents,
            revoked: own.revoked,
            tested_bridges: own.tested_bridges,
            refusal_debts: own.refusal_debts,
        };
        let accounts = Some(self.ledgers.iter().map(Into::into).collect());
        Checkpoint { control, accounts, books: None, places: self.places.clone() }.serialize(to)
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Checkpoint { control: stored, accounts, books, places } =
            Checkpoint::deserialize(from)?;
        let ledgers = match (accounts, books) {
            (Some(accounts), _) => accounts.into_iter().map(Into::into).collect(),
            (None, Some(books)) => books.into_iter().map(Into::into).collect(),
            (None, None) => return Err(D::Error::missing_field("accounts")),
        };
        let control = control::Control {
            config: stored.config,
            config_unconfirmed: stored.config_unconfirmed,
            kill: stored.kill,
            agent_kills: stored.agent_kills,
            passphrase: stored.passphrase,
            wrong_guesses: stored.wrong_guesses,
            agents: stored.agents,
            revoked: stored.revoked,
            tested_bridges: stored.tested_bridges,
            refusal_debts: stored.refusal_debts,
        };
        Ok(Self { control, ledgers, places })
    }
}
