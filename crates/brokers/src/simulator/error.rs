//! What the operator is told when the simulator declines.

use pitguard_model::value::{Instrument, Money, Name, Price};

use crate::simulator::fault::Fault;

/// Why the simulator cannot do what the operator asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SimError {
    /// The config has no simulated account.
    #[error("no account is simulated; give one a `simulator` table in config.toml")]
    NothingSimulated,
    /// The account is unknown, or is served by a real bridge.
    #[error("{given:.40?} is not a simulated account; those are: {known}")]
    NotSimulated {
        /// The name as given.
        given: String,
        /// The simulated accounts.
        known: String,
    },
    /// No simulated account could trade it.
    #[error("{0}")]
    Instrument(String),
    /// On the link, a price of zero means that there is none.
    #[error("{0} cannot have a price of {1}; only a future can be below zero, and nothing at zero")]
    Price(Instrument, Price),
    /// A fault that is one event found nothing to act on.
    #[error("{0} has nothing to act on; make a trade first")]
    NothingToActOn(Fault),
    /// A split or a rename needs an account that trades stocks.
    #[error("only a stock can be split or renamed, and no simulated account trades stocks")]
    NoStocks,
    /// The stock to split or rename does not trade yet.
    #[error("{0} has no price; give it one with `pitguard sim price {0} PRICE`")]
    NoPrice(Instrument),
    /// A stock cannot take the ticker that it has, or that of a stock that is held.
    #[error("the ticker {0} is taken; choose one that no simulated account holds")]
    TickerTaken(Instrument),
    /// A movement of cash has no amount.
    #[error("an amount of 0 moves nothing; a deposit is above 0, and a withdrawal below")]
    ZeroAmount,
    /// A withdrawal is larger than the account's cash.
    #[error("{0} has only {1} in cash; withdraw no more than that")]
    Overdrawn(Name, Money),
    /// A replay's prices belong to no single instrument, as those of a continuous chart do.
    #[error("{0}; say whose prices these are with --instrument, or correct the name")]
    WhosePrices(String),
    /// A step of a replay cannot be played.
    #[error("line {0}: {1}")]
    AtLine(u64, Box<Self>),
}
