//! Durable state. Only [`State::apply`] changes it, so restoring is applying the journal again.

mod book;
mod close;
mod control;
mod day;
mod fills;
mod ledger;
mod legs;
mod order;
mod orders;
mod pace;
mod promise;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use book::Book;
pub(crate) use close::Close;
pub(crate) use control::Control;
pub use control::Kill;
pub(crate) use order::Order;
pub(crate) use pace::DuplicateKey;

use crate::access::{Agent, Caller, Keyring, PassphraseHash};
use crate::record::{JournalEntry, Record};
use pitguard_model::value::Name;
use pitguard_risk::config::Source;

/// Everything that outlives a restart. Serialised, it is a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) control: Control,
    /// One for each broker account ever configured, so that renaming an account resets nothing.
    pub(crate) books: Vec<Book>,
    /// Where each account's book is.
    places: BTreeMap<Name, usize>,
}

impl State {
    /// Takes in one record.
    pub fn apply(&mut self, JournalEntry { ts, record }: &JournalEntry) {
        self.control.apply(*ts, record);
        if let Record::AccountOpened { account, broker_account, day } = record {
            let known = self.books.iter().position(|book| book.broker_account == *broker_account);
            let place = known.unwrap_or(self.books.len());
            if known.is_none() {
                self.books.push(Book::new(account.clone(), broker_account.clone(), *day));
            }
            self.places.retain(|_, other| *other != place);
            self.places.insert(account.clone(), place);
        }
        let place = record.account().and_then(|account| self.place(account));
        if let Some(book) = place.and_then(|place| self.books.get_mut(place)) {
            book.apply(*ts, record);
        }
    }

    pub(crate) fn place(&self, account: &str) -> Option<usize> {
        self.places.get(account).copied()
    }

    /// The book of `account`.
    pub fn book(&self, account: &str) -> Option<&Book> {
        self.books.get(self.place(account)?)
    }

    /// The config in force.
    pub fn config(&self) -> Option<&Source> {
        self.control.config.as_ref()
    }

    /// Who engaged the kill switch, if it is engaged.
    pub fn kill(&self) -> Option<&Kill> {
        self.control.kill.as_ref()
    }

    /// The passphrase's hash, once one is set.
    pub fn passphrase(&self) -> Option<&PassphraseHash> {
        self.control.passphrase.as_ref()
    }

    /// A copy of the good tokens' digests, for signing in away from the engine.
    pub fn keyring(&self) -> Keyring {
        Keyring(self.control.agents.values().cloned().collect())
    }

    /// Whether the token that `caller` showed is still good.
    pub fn knows(&self, caller: &Caller) -> bool {
        self.control.agents.get(&caller.name) == Some(&caller.0)
    }

    /// The agents whose tokens are good.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.control.agents.values().map(AsRef::as_ref)
    }
}
