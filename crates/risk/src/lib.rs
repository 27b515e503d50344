//! The limits of pitguard: the operator's [`config`], the [`facts`] of an account, and the
//! [`guardrail`] chain that judges an order by them. Everything here is a pure function.

pub mod config;
pub mod facts;
pub mod guardrail;
