//! Starting the engine, and putting a config in force.

use std::collections::BTreeMap;

use pitguard_model::value::{Digest, IdSource, Millis, Name, Now};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

use super::live::Live;
use super::{Engine, Outbox, operator};
use crate::access::{Agent, DEFAULT_AGENT, PassphraseHash};
use crate::record::{DAEMON, Record};
use crate::state::State;

/// What the operator is told while the config awaits the passphrase.
pub const CONFIG_UNCONFIRMED: &str = "the config that the passphrase guarded is lost, so config.toml \
    was loaded UNCONFIRMED; read it for edits, then run `pitguard config apply` before `unkill`";

/// All that an engine starts from.
pub struct Startup {
    /// The config in the file. Once a passphrase is set, the journal's is used if the two differ.
    pub config: Config,
    /// What the journal restored.
    pub state: State,
    /// The guardrails.
    pub chain: Chain,
    /// Random bits for the ids.
    pub seed: u64,
    /// What was set aside of an incomplete last line.
    pub torn_tail: Option<String>,
    /// What could not be read. The engine then starts killed.
    pub damage: Option<String>,
    /// The digest of the token in `agent.token`.
    pub default_token: Option<Digest>,
    /// The copy of the passphrase's hash that is kept outside the journal.
    pub passphrase_copy: Option<PassphraseHash>,
}

impl Engine {
    /// Starts an engine. Its first batch says so, and ends the orders that were never sent.
    pub fn start(now: Now, startup: Startup) -> Self {
        let Startup { config, state, chain, seed, torn_tail, damage, .. } = startup;
        let mut engine = Self {
            next_guess: now.mono + operator::pause_after(state.control.wrong_guesses),
            config,
            chain,
            state,
            lives: BTreeMap::new(),
            links: BTreeMap::new(),
            undone: Default::default(),
            allowances: Default::default(),
            ids: IdSource::new(seed),
            batch: Outbox::default(),
            wake: Millis(0),
            supervised_killed: false,
            kill_file: None,
            config_ignored: false,
        };
        engine
            .record(now, Record::Started { version: Name::new_static(env!("CARGO_PKG_VERSION")) });
        if let Some(detail) = torn_tail {
            engine.record(now, Record::TornTail { detail });
        }
        // The copy is made only once the journal has the passphrase.
        let lost = startup.passphrase_copy.filter(|_| engine.state.passphrase().is_none());
        let missing =
            || "it is missing or was replaced: it lacks the passphrase that was set".into();
        let mut faults = Vec::new();
        if let Some(detail) = damage.or_else(|| lost.is_some().then(missing)) {
            faults.push(format!("the journal is damaged: {detail}"));
            engine.record(now, Record::JournalDamaged { detail });
        }
        if let Some(argon2) = lost {
            engine.record(now, Record::PassphraseSet { argon2 });
        }
        if let Some(token_hash) = startup.default_token {
            engine.adopt_default_token(now, token_hash);
        }
        let is_kept = engine.keep_config_under_passphrase(now);
        let unconfirmed = !is_kept || engine.state.control.config_unconfirmed;
        if unconfirmed {
            faults.push(CONFIG_UNCONFIRMED.into());
        }
        if !faults.is_empty() {
            engine.record_kill(now, DAEMON, &faults.join("; "));
        }
        engine.put_config_in_force(now, unconfirmed);
        for account in engine.account_names() {
            engine.turn(now, &account, |turn| turn.expire_held_orders());
        }
        engine.tick(now);
        engine
    }

    /// A changed token file is a new token, which a passphrase forbids.
    fn adopt_default_token(&mut self, now: Now, token_hash: Digest) {
        let control = &self.state.control;
        let in_use = control.agents.get(DEFAULT_AGENT).map(|agent| &agent.token_hash);
        let is_new = match in_use.or(control.revoked.get(DEFAULT_AGENT)) {
            Some(known) => *known != token_hash && control.passphrase.is_none(),
            None => true,
        };
        if is_new {
            let name = Name::new_static(DEFAULT_AGENT);
            let agent = Agent { name, token_hash, accounts: Vec::new(), read_only: false };
            self.record(now, Record::AgentAdded { agent });
        }
    }

    /// Goes back to the journal's config if a passphrase guards it. Gives `false` if that is lost.
    fn keep_config_under_passphrase(&mut self, now: Now) -> bool {
        let (config_hash, guarded) = (self.config.source.hash, self.state.config());
        if self.state.passphrase().is_none() || guarded.is_some_and(|it| it.hash == config_hash) {
            return true;
        }
        let Some(Ok(config)) = guarded.map(Config::restore) else { return false };
        (self.config, self.config_ignored) = (config, true);
        self.record(now, Record::ConfigIgnored { config_hash });
        true
    }

    /// Records `self.config`, and gives each of its accounts a book and a bridge.
    pub(super) fn put_config_in_force(&mut self, now: Now, unconfirmed: bool) {
        let control = &self.state.control;
        if control.config.as_ref() != Some(&self.config.source)
            || control.config_unconfirmed != unconfirmed
        {
            self.record(
                now,
                Record::ConfigLoaded { config: self.config.source.clone(), unconfirmed },
            );
        }
        let mut before = std::mem::take(&mut self.lives);
        for account in self.config.accounts.values().cloned().collect::<Vec<_>>() {
            let (name, broker_account) = (account.name, account.broker_account);
            if self.state.book(&name).is_none_or(|book| book.broker_account != broker_account) {
                let day = account.calendar.day(now.wall);
                self.record(
                    now,
                    Record::AccountOpened { account: name.clone(), broker_account, day },
                );
            }
            let Some(place) = self.state.place(&name) else { continue };
            let kept = before.remove(&name).filter(|live| live.place == place);
            self.lives.insert(name, kept.unwrap_or_else(|| Live::at(place)));
        }
        self.match_accounts_to_links(now);
        self.wake_all();
    }
}
