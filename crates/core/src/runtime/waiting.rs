//! Clients who wait: for a quote, for a commit, or for the broker.

use pitguard_model::value::{Millis, Now};

use super::host::{Answer, Host};
use crate::engine::{Engine, Parked, Reply};
use crate::outcome::Receipt;
use crate::view::View;

pub(super) struct Waiting<C> {
    for_decision: Vec<(Parked, C)>,
    for_commit: Vec<(Box<View>, C)>,
    /// Each with the time at which it is answered regardless.
    for_broker: Vec<(Receipt, Millis, C)>,
}

impl<C> Waiting<C> {
    pub(super) fn new() -> Self {
        Self { for_decision: Vec::new(), for_commit: Vec::new(), for_broker: Vec::new() }
    }

    pub(super) fn add(&mut self, now: Now, reply: Reply, client: C) {
        match reply {
            Reply::Wait(parked) => self.for_decision.push((parked, client)),
            Reply::View(view) => self.for_commit.push((view.into(), client)),
            Reply::Receipt(receipt, wait) => {
                self.for_broker.push((receipt, now.mono + wait, client));
            }
        }
    }

    pub(super) fn has_undecided(&self) -> bool {
        !self.for_decision.is_empty()
    }

    /// Gives each undecided call another try, even if its client has hung up.
    pub(super) fn resume(&mut self, engine: &mut Engine, now: Now) {
        for (parked, client) in std::mem::take(&mut self.for_decision) {
            self.add(now, engine.resume(now, parked), client);
        }
    }

    /// Answers all who need wait no longer than `mono`. Everything must be committed by now.
    pub(super) fn answer(
        &mut self,
        engine: &Engine,
        mono: Millis,
        host: &mut impl Host<Client = C>,
    ) {
        for (view, client) in self.for_commit.drain(..) {
            host.answer(client, Answer::View(view));
        }
        for (receipt, deadline, client) in std::mem::take(&mut self.for_broker) {
            let outcome = engine.outcome(&receipt);
            if outcome.settled || deadline <= mono || host.has_hung_up(&client) {
                host.answer(client, Answer::Outcome(outcome.into()));
            } else {
                self.for_broker.push((receipt, deadline, client));
            }
        }
    }

    pub(super) fn next_wake(&self) -> Millis {
        let undecided = self.for_decision.iter().map(|(parked, _)| parked.deadline());
        let unsettled = self.for_broker.iter().map(|(_, deadline, _)| *deadline);
        undecided.chain(unsettled).min().unwrap_or(Millis::NEVER)
    }
}
