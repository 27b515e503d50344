//! A deterministic simulation of pitguard.
//!
//! The production engine, journal and simulated broker run in one thread, in virtual time, joined
//! by a link that lags and breaks. A reckless agent trades, faults come and go, days roll and the
//! power fails. A checker that shares no logic with the engine judges it all by the broker's books.
//! Everything follows from one seed.

mod agent;
mod cable;
mod check;
mod daemon;
mod dice;
mod plan;
mod script;
mod tally;
mod world;

pub use check::{Breaches, Rule, Violation};
pub use script::{Report, run_days, run_seed};
pub use tally::Tally;
