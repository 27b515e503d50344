#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod activities;
mod faults;
mod harness;
mod history;
mod orders;
mod profiles;
mod replay;
mod saving;
