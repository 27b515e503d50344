#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod bench;
mod faults;
mod orders;
mod replay;
mod saving;
