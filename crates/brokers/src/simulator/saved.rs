//! What outlives the process.
//!
//! The books change only by a [`Posting`], and restoring them is the same applying. A [`Saved`]
//! holds what some inputs changed, or everything, so a file of them is read in one way whether it
//! was appended to or compacted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pitguard_model::link::{Activity, ExecutionReport};
use pitguard_model::value::{Instrument, Money, Name, Price};
use serde::{Deserialize, Serialize};

use crate::simulator::books::{Books, Holding, Order};
use crate::simulator::market::Level;

/// Format 1 is the same, without activities and without the fields of an order that profiles need.
const FORMAT: u32 = 2;

/// Changes that stand or fall together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    format: u32,
    changes: Vec<Change>,
}

impl Saved {
    pub(crate) fn new(changes: Vec<Change>) -> Self {
        Self { format: FORMAT, changes }
    }

    /// The changes, oldest first.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }
}

/// One change to the simulator's lasting state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
pub enum Change {
    /// A price moved.
    Price {
        /// The contract or stock.
        instrument: Instrument,
        /// The last trade.
        last: Price,
        /// The tick by which it wanders. A pinned price has none.
        wanders_by: Option<Price>,
    },
    /// The books of the broker account with this name changed.
    Books(Name, Posting),
}

/// One change to an account's books.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Posting {
    /// An order is new, has changed or has ended.
    Order(Order),
    /// A fill was made, corrected or taken back.
    Execution(ExecutionReport),
    /// A split, a rename or a movement of cash was reported. Its effects are postings of their own.
    Activity(Activity),
    /// What is now held of an instrument.
    Holding(Instrument, Holding),
    /// The balance now, with every purchase paid for in full.
    Balance(Money),
    /// A trading day began, and what ended before the last one is forgotten.
    Day {
        /// Its start.
        start: Timestamp,
        /// Its end.
        end: Timestamp,
    },
    /// The account starts afresh.
    Reset,
}

/// State saved by a later version of pitguard.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the simulator's state has format {0}, and this version of pitguard reads up to format {FORMAT}"
)]
pub struct NewerFormat(u32);

/// The state that a simulator starts from. The default is that of a new home.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub(crate) prices: BTreeMap<Instrument, Level>,
    pub(crate) books: BTreeMap<Name, Books>,
    /// Format 1 kept a position for each spelling of a share class, such as `BRK.B` and `BRK-B`.
    by_spelling: BTreeMap<Name, BTreeMap<Instrument, BTreeMap<String, Holding>>>,
}

impl Stored {
    /// Applies the next thing that was saved.
    pub fn add(&mut self, saved: Saved) -> Result<(), NewerFormat> {
        if saved.format > FORMAT {
            return Err(NewerFormat(saved.format));
        }
        for change in saved.changes {
            match change {
                Change::Price { instrument, last, wanders_by } => {
                    self.prices.insert(instrument, Level { last, wanders_by });
                }
                Change::Books(account, mut posting) => {
                    if saved.format == 1 {
                        self.join_spellings(&account, &mut posting);
                    }
                    self.books.entry(account).or_default().apply(posting);
                }
            }
        }
        Ok(())
    }

    /// Makes a posting of what is held under one spelling into one of what is held under all.
    fn join_spellings(&mut self, account: &Name, posting: &mut Posting) {
        match posting {
            Posting::Holding(stock, held) if stock.root.has_share_class() => {
                let stocks = self.by_spelling.entry(account.clone()).or_default();
                let spellings = stocks.entry(*stock).or_default();
                spellings.insert(stock.as_written(), *held);
                held.qty = spellings.values().map(|it| it.qty).sum();
                held.cost = spellings.values().map(|it| it.cost).sum();
            }
            Posting::Reset => _ = self.by_spelling.remove(account),
            _ => {}
        }
    }
}
