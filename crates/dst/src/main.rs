//! Runs the simulation from the command line.

use std::process::ExitCode;

use clap::Parser;
use indicatif::ProgressBar;

use pitguard_dst::{Bound, Breaches, Tally, Violation, explore, run_days, run_seed};
use pitguard_model::simulator::Profile;

/// How many days one evaluation account is traded before a new one takes its place.
const DAYS_AN_ACCOUNT: u32 = 10;

/// Runs pitguard against faults in virtual time.
#[derive(Parser)]
enum Command {
    /// Tries every short sequence in the small worlds, and prints the shortest that break a promise.
    Explore {
        /// The most steps in a sequence, faults included.
        steps: u32,
        /// The most of those that may be faults.
        #[arg(long, default_value_t = u32::MAX, hide_default_value = true)]
        faults: u32,
        /// Only this kind of broker. It can be given several times.
        #[arg(long, value_parser = parse_profile)]
        profile: Vec<Profile>,
        /// Prints every frame and record of each failing sequence.
        #[arg(long)]
        trace: bool,
    },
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
        Command::Explore { steps, faults, profile, trace } => {
            let profiles = if profile.is_empty() { Profile::ALL } else { &profile };
            explore_profiles(profiles, Bound { steps, faults }, trace)
        }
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

fn parse_profile(name: &str) -> Result<Profile, String> {
    let names: Vec<_> = Profile::ALL.iter().map(Profile::to_string).collect();
    let found = Profile::ALL.iter().find(|profile| profile.to_string() == name);
    found.copied().ok_or_else(|| format!("the profiles are {}", names.join(", ")))
}

fn explore_profiles(profiles: &[Profile], bound: Bound, trace: bool) -> u64 {
    let (mut sequences, mut states, mut violations) = (0, 0, 0);
    for profile in profiles {
        let found = explore(*profile, bound, trace);
        found.failures.iter().for_each(|failure| println!("{failure}\n"));
        println!("{profile}: {} sequences, {} states", found.sequences, found.states);
        sequences += found.sequences;
        states += found.states;
        violations += found.failures.len() as u64;
    }
    println!("{sequences} sequences, {states} states, {violations} violations");
    violations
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
