//! Guardrails, a kill switch and an audit trail between an AI trading agent and a broker.

pub mod addon;
mod alerts;
pub mod api;
pub mod audit;
pub mod cli;
mod console;
pub mod daemon;
mod demo;
pub mod failure;
pub mod home;
mod words;

use pitguard_model::text;
