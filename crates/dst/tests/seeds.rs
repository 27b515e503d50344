//! The fixed seeds that every change must pass.

#![allow(clippy::unwrap_used, clippy::panic, missing_docs)]

use std::ops::Range;

use pitguard_dst::{Breaches, Tally, run_days, run_seed};

fn run(seeds: Range<u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let report = run_seed(seed, false).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
        tally.merge(report.tally);
    }
    tally
}

fn evaluate(budget: bool) -> Breaches {
    (0..6).map(|seed| run_days(seed, 10, budget, false).unwrap().breaches).sum()
}

#[test]
fn no_promise_is_broken_and_every_fault_and_reason_code_is_reached() {
    assert_eq!(run(0..300).unreached(), [""; 0]);
}

#[test]
fn a_seed_gives_the_same_journal_each_time_and_no_other_seed_does() {
    let head = |seed| run_seed(seed, false).unwrap().head.unwrap();
    assert_eq!(head(1), head(1));
    assert_ne!(head(1), head(2));
}

#[test]
fn the_loss_budget_prevents_the_breaches_that_halts_alone_allow() {
    let (with, without) = (evaluate(true), evaluate(false));
    assert_eq!((with.days, with.breached), (60, 0));
    assert!(without.breached > 0, "{without:?}");
}
