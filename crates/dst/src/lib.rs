//! Two ways to look for a broken promise in pitguard, which share one world and one judge.
//!
//! The production engine and the simulated broker run in one thread, in virtual time, joined by a
//! link that lags and breaks. A judge that shares no logic with the engine reads the broker's books
//! after every step. [`explore`] tries every short sequence in a few small worlds. [`run_seed`]
//! makes one long run in a large world, with the production runtime and journal.

mod explorer;
mod judge;
mod plan;
mod rng;
mod seeds;
mod tally;
mod world;

pub use explorer::{Bound, Exploration, Failure, explore};
pub use judge::{Breaches, Rule, Violation};
pub use seeds::{Report, run_days, run_seed};
pub use tally::Tally;
