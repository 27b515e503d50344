//! The simulated broker of pitguard.
//!
//! A [`Simulator`] is a bridge and the broker behind it. It reads no clock and touches no file or
//! socket, so the daemon runs it in process and tests run it in virtual time.

mod books;
mod broker;
mod fault;
mod handle;
mod market;
mod outbox;
pub mod replay;
mod saved;

pub use books::{Books, Holding, Order};
pub use fault::{Fault, UnknownFault};
pub use handle::{SimError, Simulator};
pub use outbox::Event;
pub use saved::{Change, NewerFormat, Posting, Saved, Stored};
