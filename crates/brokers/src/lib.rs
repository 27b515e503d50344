//! The brokers that run inside pitguard. They see no limit and no ledger.

pub mod simulator;
