//! One account's latest events, and which of them each agent has heard.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use pitguard_model::value::{Digest, Name, OrderId};
use pitguard_risk::facts::Halt;

use crate::event::{Event, EventKind};
use crate::request::Cursor;

/// The most events that are kept.
const KEPT: usize = 1000;
/// The most events in one answer.
const TOLD_AT_ONCE: usize = 50;
/// The number that stands for all that happened before the daemon started.
const BEFORE_THE_START: u64 = 0;
const GAP: &str = "the daemon restarted, or older events are no longer kept, so some may be \
    missing; read get_positions and get_orders";

/// What an event is about. An answer that shows the topic as it stands tells the event too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    /// An order, or a close.
    Request(OrderId),
    Halt(Halt),
    Kill,
    Link,
}

#[derive(Clone, Debug)]
pub(super) struct Feed {
    id: u32,
    events: VecDeque<Kept>,
    /// The number of the oldest event that is kept.
    oldest: u64,
    /// The numbers of the kept events on each topic, so that no answer has to search for them.
    by_topic: BTreeMap<Topic, VecDeque<u64>>,
    /// The number of the event that each agent hears next.
    places: BTreeMap<Name, u64>,
    /// The place of an agent that has none yet.
    first_place: u64,
}

#[derive(Clone, Debug)]
struct Kept {
    event: Event,
    topics: Vec<Topic>,
    /// The agents that learnt of it from an answer, before any wait had brought it to them.
    known_to: Vec<Name>,
}

/// One answer's worth of news.
pub(super) struct Page {
    pub(super) events: Vec<Event>,
    pub(super) cursor: Cursor,
    pub(super) more: bool,
}

impl Feed {
    /// An empty feed, whose cursors no other `seed` or `account` shares.
    pub(super) fn new(seed: u64, account: &str) -> Self {
        let digest = Digest::of(format!("{seed} {account}"));
        let id = digest.as_ref().first_chunk().copied().map_or(0, u32::from_be_bytes);
        let (events, by_topic, places) = Default::default();
        let oldest = BEFORE_THE_START + 1;
        Self { id, events, oldest, by_topic, places, first_place: oldest }
    }

    /// The same for an account whose earlier news went with the last run of the daemon.
    pub(super) fn after_gap(self) -> Self {
        Self { first_place: BEFORE_THE_START, ..self }
    }

    fn end(&self) -> u64 {
        self.oldest + self.events.len() as u64
    }

    pub(super) fn push(&mut self, event: Event, topics: Vec<Topic>) {
        let number = self.end();
        for topic in &topics {
            self.by_topic.entry(topic.clone()).or_default().push_back(number);
        }
        self.events.push_back(Kept { event, topics, known_to: Vec::new() });
        if self.events.len() > KEPT {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        self.oldest += 1;
        for topic in self.events.pop_front().into_iter().flat_map(|kept| kept.topics) {
            let numbers = self.by_topic.entry(topic.clone()).or_default();
            numbers.pop_front();
            if numbers.is_empty() {
                self.by_topic.remove(&topic);
            }
        }
    }

    /// Nothing that has happened so far is news to a new agent.
    pub(super) fn admit(&mut self, agent: &Name) {
        self.places.insert(agent.clone(), self.end());
    }

    /// Where a wait begins. A cursor of another feed says nothing of what has been heard.
    pub(super) fn place(&self, agent: &Name, after: Option<Cursor>) -> u64 {
        match after {
            Some(Cursor { feed, next }) if feed == self.id && next <= self.end() => next,
            Some(_) => BEFORE_THE_START,
            None => self.places.get(agent).copied().unwrap_or(self.first_place),
        }
    }

    /// Notes that an answer has shown `agent` how `topic` stands.
    pub(super) fn note_told(&mut self, agent: &Name, topic: &Topic) {
        let Some(numbers) = self.by_topic.get(topic) else { return };
        let place = self.place(agent, None);
        for number in numbers.iter().rev().take_while(|number| **number >= place) {
            match self.events.get_mut((number - self.oldest) as usize) {
                Some(kept) if !kept.known_to.contains(agent) => kept.known_to.push(agent.clone()),
                _ => return,
            }
        }
    }

    /// The number of the first event from `place` on that is news to `agent`, or else the end.
    pub(super) fn skip_known(&self, agent: &Name, place: u64) -> u64 {
        if place < self.oldest {
            return place;
        }
        self.news(agent, place).next().map_or(self.end(), |(number, _)| number)
    }

    pub(super) fn has_events_from(&self, place: u64) -> bool {
        place < self.end()
    }

    /// Gives `agent` its news from `place` on, and has its next wait go on from there.
    pub(super) fn read(&mut self, now: Timestamp, agent: &Name, place: u64) -> Page {
        let gap = Event { kind: EventKind::Gap { detail: GAP }, time: now };
        let mut events = Vec::from_iter((place < self.oldest).then_some(gap));
        let unread = {
            let mut news = self.news(agent, place);
            let room = TOLD_AT_ONCE - events.len();
            events.extend(news.by_ref().take(room).map(|(_, event)| event.clone()));
            news.next().map(|(number, _)| number)
        };
        let next = unread.unwrap_or(self.end());
        self.places.insert(agent.clone(), next);
        Page { events, cursor: Cursor { feed: self.id, next }, more: unread.is_some() }
    }

    fn news(&self, agent: &Name, place: u64) -> impl Iterator<Item = (u64, &Event)> {
        let from = place.clamp(self.oldest, self.end());
        let kept = (from..).zip(self.events.range((from - self.oldest) as usize..));
        kept.filter(|(_, kept)| !kept.known_to.contains(agent))
            .map(|(number, kept)| (number, &kept.event))
    }
}
