//! What every test here needs.

use std::fmt::Debug;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use pitguard_model::calendar::Calendar;
use proptest::test_runner::{Config, RngSeed};

/// Any value from its text.
#[track_caller]
pub(crate) fn v<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// The moment at which New York's clock reads `local`.
pub(crate) fn new_york(local: &str) -> Timestamp {
    Calendar::default().timezone.to_timestamp(v::<DateTime>(local)).unwrap()
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
