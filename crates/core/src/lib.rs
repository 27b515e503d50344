//! The deterministic risk engine of pitguard. It has no I/O, clock, randomness or async: the same
//! state, config, time and request always give the same decision.
//!
//! Start at [`engine::Engine`]. A [`request`] is judged by the [`guardrail`] chain from [`facts`];
//! the verdict is a [`record`]; applying records makes the [`state`]; and only then do [`link`]
//! commands go to the broker and an [`outcome`] to the caller.

pub mod access;
pub mod engine;
mod exposure;
pub mod outcome;
pub mod record;
pub mod replay;
pub mod request;
pub mod runtime;
pub mod state;
pub mod view;

// All that the author of a guardrail has to name.
pub use pitguard_model::value;
pub use pitguard_risk::{config, facts, guardrail};
