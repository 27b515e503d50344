//! The simulated broker of pitguard.
//!
//! A [`Simulator`] is a bridge and the broker behind it. It reads no clock and touches no file or
//! socket, so the daemon runs it in process and tests run it in virtual time.

mod books;
mod broker;
mod fault;
mod handle;
mod market;
pub mod replay;
mod saved;
mod wire;

pub use books::{Books, Holding, Order};
pub use fault::{Fault, UnknownFault};
pub use handle::{SimError, Simulator};
pub use saved::{Change, NewerFormat, Posting, Saved, Stored};
pub use wire::Event;
