//! A deterministic simulation of pitguard.
//!
//! The production engine, journal and simulated broker run in one thread, in virtual time, joined
//! by a link that lags and breaks. A reckless agent trades, faults come and go, days roll and the
//! power fails. A judge that shares no logic with the engine judges it all by the broker's books.
//! Everything follows from one seed.

mod judge;
mod plan;
mod rng;
mod seeds;
mod tally;
mod world;

pub use judge::{Breaches, Rule, Violation};
pub use seeds::{Report, run_days, run_seed};
pub use tally::Tally;
