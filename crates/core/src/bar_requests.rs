//! The requests for bars that one bridge has been sent. None is journaled, and no order waits for one.

use std::collections::BTreeMap;

use pitguard_model::link::{Bar, BarsQuery};
use pitguard_model::value::{Millis, OrderId};

/// The most requests that a bridge may owe at once, so that agents cannot crowd orders off its link.
pub(crate) const BAR_REQUESTS_MAX: usize = 32;

/// The bars, or the bridge's words on why it has none.
pub(crate) type BarsAnswer = Result<Vec<Bar>, String>;

/// Each request by the deadline of the call that made it, and by what it asks.
#[derive(Clone, Debug, Default)]
pub(crate) struct BarRequests(BTreeMap<(Millis, BarsQuery), (OrderId, Option<BarsAnswer>)>);

/// Where one call's request stands.
pub(crate) enum Progress {
    /// It has not been sent, and may be.
    Unsent,
    /// It has not been sent, and the bridge owes too many others.
    Crowded,
    Awaited,
    Answered(BarsAnswer),
}

impl BarRequests {
    /// Says where a call's request stands. An answer is handed over once.
    pub(crate) fn poll(&mut self, now: Millis, deadline: Millis, query: BarsQuery) -> Progress {
        match self.0.get_mut(&(deadline, query)).map(|(_, answer)| answer.take()) {
            Some(Some(answer)) => {
                self.0.remove(&(deadline, query));
                Progress::Answered(answer)
            }
            Some(None) => Progress::Awaited,
            None => {
                self.0.retain(|(deadline, _), _| now <= *deadline);
                if self.0.len() < BAR_REQUESTS_MAX { Progress::Unsent } else { Progress::Crowded }
            }
        }
    }

    pub(crate) fn note_sent(&mut self, deadline: Millis, query: BarsQuery, request_id: OrderId) {
        self.0.insert((deadline, query), (request_id, None));
    }

    pub(crate) fn includes(&self, request_id: &OrderId) -> bool {
        self.0.values().any(|(id, _)| id == request_id)
    }

    /// Keeps an answer for its call. One that nobody waits for is dropped.
    pub(crate) fn take_answer(&mut self, request_id: &OrderId, answer: BarsAnswer) {
        if let Some((_, kept)) = self.0.values_mut().find(|(id, _)| id == request_id) {
            *kept = Some(answer);
        }
    }
}
