//! Runs the simulation from the command line.

use std::process::ExitCode;

use clap::Parser;
use indicatif::ProgressBar;

use pitguard_dst::{Breaches, Tally, Violation, run_days, run_seed};

/// How many days one evaluation account is traded before a new one takes its place.
const DAYS_AN_ACCOUNT: u32 = 10;

/// Runs pitguard against faults in virtual time.
#[derive(Parser)]
enum Command {
    /// Runs many seeds, names each that breaks a promise, and prints what was reached.
    Seeds {
        /// How many.
        count: u64,
        /// The first.
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Runs one seed and prints every step, frame and record.
    Trace {
        /// Which.
        seed: u64,
        /// Trades so many days of this seed's evaluation account instead.
        #[arg(long)]
        days: Option<u32>,
        /// Trades them without the loss budget.
        #[arg(long, requires = "days")]
        no_budget: bool,
    },
    /// Counts the days that go beyond a loss limit, with the loss budget and without it.
    Days {
        /// How many, rounded up to a multiple of ten.
        count: u32,
    },
}

fn main() -> ExitCode {
    let violations = match Command::parse() {
        Command::Seeds { count, from } => seeds(from, count),
        Command::Trace { seed, days, no_budget } => {
            let run = match days {
                Some(days) => run_days(seed, days, !no_budget, true),
                None => run_seed(seed, true),
            };
            run.map_or_else(|broken| tell(seed, &broken), |_| 0)
        }
        Command::Days { count } => days(count, true) + days(count, false),
    };
    if violations == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints a violation, and counts it.
fn tell(seed: u64, violation: &Violation) -> u64 {
    println!("seed {seed}: {violation}");
    1
}

fn seeds(from: u64, count: u64) -> u64 {
    let (progress, mut tally, mut violations) = (ProgressBar::new(count), Tally::default(), 0);
    for seed in progress.wrap_iter(from..from.saturating_add(count)) {
        match run_seed(seed, false) {
            Ok(report) => tally.merge(report.tally),
            Err(violation) => violations += progress.suspend(|| tell(seed, &violation)),
        }
    }
    println!("{tally}\n\n{count} seeds from {from}, {violations} violations");
    violations
}

fn days(count: u32, budget: bool) -> u64 {
    let (mut tally, mut all, mut violations) = (Tally::default(), Vec::new(), 0);
    let accounts = count.div_ceil(DAYS_AN_ACCOUNT).into();
    for seed in ProgressBar::new(accounts).wrap_iter(0..accounts) {
        match run_days(seed, DAYS_AN_ACCOUNT, budget, false) {
            Ok(report) => {
                tally.merge(report.tally);
                all.push(report.breaches);
            }
            Err(violation) => violations += tell(seed, &violation),
        }
    }
    let Breaches { days, breached, worst } = all.into_iter().sum();
    let (with, fills) = (if budget { "with" } else { "without" }, tally.fills());
    println!(
        "{with} the budget: {breached} of {days} days breached, by at most {worst}; {fills} fills"
    );
    violations
}
