//! The short sequences that every change must pass.

#![allow(missing_docs)]

use pitguard_dst::{Bound, explore};
use pitguard_model::simulator::Profile;

fn assert_nothing_is_found(profiles: &[Profile], steps: u32, at_least: u64) {
    for profile in profiles {
        let found = explore(*profile, Bound { steps, faults: steps }, false);
        let failures: Vec<_> = found.failures.iter().map(ToString::to_string).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
        assert!(found.sequences >= at_least, "{profile} has only {} sequences", found.sequences);
    }
}

#[test]
fn no_single_step_breaks_a_promise_at_any_kind_of_broker() {
    assert_nothing_is_found(Profile::ALL, 1, 100);
}

#[test]
fn no_two_steps_break_a_promise_at_a_broker_that_does_everything_or_nothing_itself() {
    assert_nothing_is_found(&[Profile::Full, Profile::Minimal], 2, 4000);
}

#[test]
fn no_two_steps_break_a_promise_at_a_broker_with_a_rest_api() {
    assert_nothing_is_found(&[Profile::StockApi, Profile::FuturesApi], 2, 4000);
}
