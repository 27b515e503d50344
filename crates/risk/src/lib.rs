//! The limits of pitguard: the operator's [`config`], an account's [`worst_case`] and other
//! [`facts`], and the [`guardrail`] chain that judges an order by them. Everything here is a pure function.

pub mod config;
pub mod facts;
pub mod guardrail;
pub mod worst_case;
