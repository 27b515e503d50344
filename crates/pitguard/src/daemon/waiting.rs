//! Callers who wait: for a commit, for a quote, or for the broker.

use pitguard_core::engine::{Engine, Parked, Reply};
use pitguard_core::outcome::{Outcome, Receipt};
use pitguard_core::view::View;
use pitguard_model::value::{Millis, Now};
use serde::Serialize;
use tokio::sync::oneshot::Sender;

/// What a call comes to.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Answer {
    /// The answer to a read.
    View(Box<View>),
    /// The answer to a write, or a refusal.
    Outcome(Box<Outcome>),
}

impl Answer {
    /// The HTTP status that goes with it.
    pub fn http_status(&self) -> u16 {
        match self {
            Self::View(_) => 200,
            Self::Outcome(outcome) => outcome.http_status(),
        }
    }
}

#[derive(Default)]
pub(super) struct Waiting {
    for_commit: Vec<Box<dyn FnOnce() + Send>>,
    for_decision: Vec<(Parked, Sender<Answer>)>,
    /// Each with the time at which it is answered regardless.
    for_broker: Vec<(Receipt, Millis, Sender<Answer>)>,
}

impl Waiting {
    pub(super) fn after_commit(&mut self, answer: impl FnOnce() + Send + 'static) {
        self.for_commit.push(Box::new(answer));
    }

    pub(super) fn add(&mut self, now: Now, reply: Reply, caller: Sender<Answer>) {
        match reply {
            Reply::View(view) => self.after_commit(|| drop(caller.send(Answer::View(view.into())))),
            Reply::Receipt(receipt, wait) => {
                self.for_broker.push((receipt, now.mono + wait, caller));
            }
            Reply::Wait(parked) => self.for_decision.push((parked, caller)),
        }
    }

    /// Gives each undecided call another try, even if its caller has hung up.
    pub(super) fn resume(&mut self, engine: &mut Engine, now: Now) {
        for (parked, caller) in std::mem::take(&mut self.for_decision) {
            self.add(now, engine.resume(now, parked), caller);
        }
    }

    /// Answers all who need wait no longer than `mono`. Everything must be committed by now.
    pub(super) fn answer(&mut self, engine: &Engine, mono: Millis) {
        self.for_commit.drain(..).for_each(|answer| answer());
        for (receipt, deadline, caller) in std::mem::take(&mut self.for_broker) {
            let outcome = engine.outcome(&receipt);
            if outcome.settled || deadline <= mono || caller.is_closed() {
                let _ = caller.send(Answer::Outcome(outcome.into()));
            } else {
                self.for_broker.push((receipt, deadline, caller));
            }
        }
    }

    pub(super) fn next_wake(&self) -> Millis {
        let undecided = self.for_decision.iter().map(|(parked, _)| parked.deadline());
        let unsettled = self.for_broker.iter().map(|(_, deadline, _)| *deadline);
        undecided.chain(unsettled).min().unwrap_or(Millis::NEVER)
    }
}
