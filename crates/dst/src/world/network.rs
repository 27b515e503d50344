//! One direction of the link: late, in order, and losing what is on it when a connection is cut.

use std::collections::VecDeque;

use pitguard_model::value::Millis;

pub(crate) struct Network<T>(VecDeque<(Millis, u64, T)>);

impl<T> Network<T> {
    pub(crate) fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Sends `message` to arrive at `due`, or once everything ahead of it has.
    pub(crate) fn send(&mut self, due: Millis, link: u64, message: T) {
        self.0.push_back((due, link, message));
    }

    pub(crate) fn next_due(&self) -> Millis {
        self.0.front().map_or(Millis::NEVER, |(due, ..)| *due)
    }

    pub(crate) fn last_due(&self) -> Option<Millis> {
        self.0.iter().map(|(due, ..)| *due).max()
    }

    pub(crate) fn receive(&mut self, now: Millis) -> Option<(u64, T)> {
        self.0.pop_front_if(|(due, ..)| *due <= now).map(|(_, link, message)| (link, message))
    }

    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(.., message)| message)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Loses every message but those that are `spared`.
    pub(crate) fn cut(&mut self, spared: impl Fn(&T) -> bool) {
        self.0.retain(|(.., message)| spared(message));
    }
}
