//! One direction of the link. It is late, in order unless told otherwise, and can be cut.

use std::collections::VecDeque;

use pitguard_model::value::Millis;

#[derive(Clone)]
struct Packet<T> {
    due: Millis,
    link: u64,
    message: T,
}

#[derive(Clone)]
pub(crate) struct Network<T> {
    packets: VecDeque<Packet<T>>,
    /// The earliest that the next message may arrive, which keeps it behind the others.
    not_before: Millis,
}

impl<T> Network<T> {
    pub(crate) fn new() -> Self {
        Self { packets: VecDeque::new(), not_before: Millis(0) }
    }

    /// Sends `message` to arrive at `due`, or once everything ahead of it has.
    pub(crate) fn send(&mut self, due: Millis, link: u64, message: T) {
        self.not_before = self.not_before.max(due);
        self.packets.push_back(Packet { due: self.not_before, link, message });
    }

    pub(crate) fn next_due(&self) -> Millis {
        self.packets.iter().map(|packet| packet.due).min().unwrap_or(Millis::NEVER)
    }

    pub(crate) fn last_due(&self) -> Option<Millis> {
        self.packets.iter().map(|packet| packet.due).max()
    }

    /// The message that [`receive`](Self::receive) would give.
    pub(crate) fn peek(&self, now: Millis) -> Option<&T> {
        self.packets.iter().find(|packet| packet.due <= now).map(|packet| &packet.message)
    }

    /// Takes the first message that has arrived, with its link.
    pub(crate) fn receive(&mut self, now: Millis) -> Option<(u64, T)> {
        let first = self.packets.iter().position(|packet| packet.due <= now)?;
        self.packets.remove(first).map(|packet| (packet.link, packet.message))
    }

    /// Holds back the first message that has arrived, and lets the others overtake it.
    pub(crate) fn delay_first(&mut self, now: Millis, until: Millis) {
        if let Some(packet) = self.packets.iter_mut().find(|packet| packet.due <= now) {
            packet.due = until;
        }
    }

    /// Holds back the messages that are `late`, and lets the others overtake them.
    pub(crate) fn delay_all(&mut self, late: impl Fn(&T) -> bool, until: Millis) {
        for packet in self.packets.iter_mut().filter(|packet| late(&packet.message)) {
            packet.due = packet.due.max(until);
        }
    }

    /// Holds back every message, in order.
    pub(crate) fn stall(&mut self, until: Millis) {
        self.not_before = self.not_before.max(until);
        self.delay_all(|_| true, until);
    }

    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &T> {
        self.packets.iter().map(|packet| &packet.message)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    /// Loses every message but those that are `spared`.
    pub(crate) fn cut(&mut self, spared: impl Fn(&T) -> bool) {
        self.packets.retain(|packet| spared(&packet.message));
        self.not_before = self.last_due().unwrap_or_default();
    }
}
