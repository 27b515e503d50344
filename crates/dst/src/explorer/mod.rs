//! Tries every sequence of a few steps in a few small worlds.
//!
//! A step is a *move* of the agent, the operator, the market or the clock, or a *fault*. Between
//! steps every frame arrives at once and in order, and a fault may strike at any of those frames.
//! Every sequence ends alike: the faults stop, the daemon must recover, and the agent flattens.
//!
//! The search is depth first, on copies of the world. Equal states are not merged, because the
//! engine's ids and clocks make nearly every state unique. Only a refused request is not followed.

mod bare_engine;
mod faults;
mod moves;
mod openings;
mod state;

use std::collections::BTreeMap;
use std::fmt;

use pitguard_model::simulator::Profile;

use crate::judge::{Verdict, Violation, catch_panic};
use openings::{OPENINGS, Opening};
use state::{Choice, State};

/// How long a sequence may be.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    /// The most moves and faults together.
    pub steps: u32,
    /// The most faults.
    pub faults: u32,
}

/// What was tried, and what was found.
#[derive(Debug, Default)]
pub struct Exploration {
    /// The sequences that were followed to their end.
    pub sequences: u64,
    /// The states that were judged: one after each move, fault, frame and timer.
    pub states: u64,
    /// For each world and each way of breaking a promise, the shortest sequence that does so.
    pub failures: Vec<Failure>,
}

/// A sequence that breaks a promise.
#[derive(Debug)]
pub struct Failure {
    /// The broker and the opening, in words.
    pub world: String,
    /// Each move and fault, in words.
    pub steps: Vec<String>,
    /// What it broke.
    pub violation: Violation,
}

/// Explores every world with one kind of broker. With `trace`, each failure's frames are printed.
pub fn explore(profile: Profile, bound: Bound, trace: bool) -> Exploration {
    let mut found = Exploration::default();
    for opening in OPENINGS {
        let world = format!("{}, at a {profile} broker", opening.name);
        let failures = explore_world(opening, profile, bound, trace, &mut found)
            .unwrap_or_else(|violation| vec![(Vec::new(), violation)]);
        let failure = |(steps, violation)| Failure { world: world.clone(), steps, violation };
        found.failures.extend(failures.into_iter().map(failure));
    }
    found
}

fn explore_world(
    opening: &Opening,
    profile: Profile,
    bound: Bound,
    trace: bool,
    counts: &mut Exploration,
) -> Verdict<Vec<(Vec<String>, Violation)>> {
    let plan = opening.plan(profile)?;
    let first = catch_panic(|| State::open(&plan, opening.moves, bound))?;
    let mut search = Search { path: Vec::new(), shortest: BTreeMap::new(), counts };
    search.follow(first.clone(), Choice::Proceed);
    let retell = |(path, violation): (Vec<_>, _)| (first.clone().retell(&path, trace), violation);
    Ok(search.shortest.into_values().map(retell).collect())
}

struct Search<'a> {
    /// The choices that led to the present state.
    path: Vec<Choice>,
    /// By the violation's words, without its ids and numbers.
    shortest: BTreeMap<String, (Vec<Choice>, Violation)>,
    counts: &'a mut Exploration,
}

impl Search<'_> {
    /// Makes `choice`, and then follows each choice that there is after it.
    fn follow(&mut self, mut state: State, choice: Choice) {
        self.path.push(choice.clone());
        let before = state.judged;
        let next = catch_panic(|| state.take(&choice));
        self.counts.states += state.judged - before;
        self.counts.sequences += u64::from(choice == Choice::Finish);
        match next {
            Ok(mut choices) => {
                let last = choices.pop();
                choices.into_iter().for_each(|choice| self.follow(state.clone(), choice));
                if let Some(choice) = last {
                    self.follow(state, choice);
                }
            }
            Err(violation) => self.keep_if_shortest(violation),
        }
        self.path.pop();
    }

    fn keep_if_shortest(&mut self, violation: Violation) {
        let steps = |path: &[Choice]| path.iter().filter(|choice| choice.is_step()).count();
        let words =
            violation.detail.split(' ').filter(|word| word.chars().all(char::is_alphabetic));
        let kind = format!("{:?}{}", violation.rule, words.collect::<String>());
        let known = self.shortest.get(&kind);
        if known.is_none_or(|(path, _)| steps(&self.path) < steps(path)) {
            self.shortest.insert(kind, (self.path.clone(), violation));
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}:", self.world)?;
        (1..).zip(&self.steps).try_for_each(|(number, step)| writeln!(f, "  {number}. {step}"))?;
        write!(f, "  {}", self.violation)
    }
}
