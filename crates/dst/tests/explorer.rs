//! The short sequences that every change must pass.

#![allow(missing_docs)]

use pitguard_dst::{Bound, explore};
use pitguard_model::simulator::Profile;

#[test]
#[ignore = "the engine does not yet keep to the capability profiles"]
fn no_sequence_of_two_steps_breaks_a_promise_at_any_kind_of_broker() {
    for profile in Profile::ALL {
        let found = explore(*profile, Bound { steps: 2, faults: 2 }, false);
        let failures: Vec<_> = found.failures.iter().map(ToString::to_string).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
        assert!(found.sequences > 1000, "{profile} has only {} sequences", found.sequences);
    }
}
