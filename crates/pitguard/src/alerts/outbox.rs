//! When each alert goes out. It holds one alert for each event and account, so it cannot grow.

use std::collections::BTreeMap;
use std::time::Duration;

use pitguard_model::value::Name;
use tokio::time::Instant;

use super::{Alert, Event};

/// How long after an alert its repeats are gathered into one.
const QUIET: Duration = Duration::from_secs(10);
/// The longest pause between tries, as a power of two in seconds.
const BACKOFF_DOUBLINGS: u32 = 6;

#[derive(Default)]
pub(super) struct Outbox {
    slots: BTreeMap<(Event, Option<Name>), Slot>,
    failures: u32,
    paused_until: Option<Instant>,
}

struct Slot {
    waiting: Option<Alert>,
    not_before: Instant,
}

impl Outbox {
    pub(super) fn add(&mut self, now: Instant, mut alert: Alert) {
        let slot = self.slot(now, &alert);
        alert.count += slot.waiting.as_ref().map_or(0, |earlier| earlier.count);
        slot.waiting = Some(alert);
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        let waiting = self.slots.values().filter(|slot| slot.waiting.is_some());
        waiting
            .map(|slot| slot.not_before)
            .min()
            .map(|due| due.max(self.paused_until.unwrap_or(due)))
    }

    /// The alert that has been due longest, so that one which always fails holds up no other.
    pub(super) fn take(&mut self, now: Instant) -> Option<Alert> {
        let waiting = self.slots.values_mut().filter(|slot| slot.waiting.is_some());
        let slot = waiting.min_by_key(|slot| slot.not_before)?;
        slot.not_before = now + QUIET;
        slot.waiting.take()
    }

    pub(super) fn delivered(&mut self) {
        self.failures = 0;
    }

    /// Takes `alert` back, and gives the pause before the next try.
    pub(super) fn failed(&mut self, now: Instant, alert: Alert) -> Duration {
        let pause = Duration::from_secs(1 << self.failures.min(BACKOFF_DOUBLINGS));
        (self.failures, self.paused_until) = (self.failures.saturating_add(1), Some(now + pause));
        let slot = self.slot(now, &alert);
        slot.not_before = now;
        match &mut slot.waiting {
            Some(later) => later.count += alert.count,
            None => slot.waiting = Some(alert),
        }
        pause
    }

    fn slot(&mut self, now: Instant, alert: &Alert) -> &mut Slot {
        let key = (alert.event, alert.account.clone());
        self.slots.entry(key).or_insert(Slot { waiting: None, not_before: now })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alert(event: Event, text: &str) -> Alert {
        let (at, head) = (jiff::Timestamp::UNIX_EPOCH, pitguard_journal::Anchor::START);
        Alert { event, account: None, at, text: text.to_owned(), head, count: 1 }
    }

    #[test]
    fn repeats_are_gathered_and_other_events_go_ahead_of_them() {
        let (mut outbox, now) = (Outbox::default(), Instant::now());
        outbox.add(now, alert(Event::OrderHeld, "first"));
        assert_eq!(outbox.take(now), Some(alert(Event::OrderHeld, "first")));
        outbox.add(now, alert(Event::OrderHeld, "second"));
        outbox.add(now, alert(Event::OrderHeld, "third"));
        outbox.add(now, alert(Event::Kill, "kill"));
        assert_eq!(outbox.next_due(), Some(now));
        assert_eq!(outbox.take(now), Some(alert(Event::Kill, "kill")));
        assert_eq!(outbox.next_due(), Some(now + QUIET));
        assert_eq!(
            outbox.take(now + QUIET),
            Some(Alert { count: 2, ..alert(Event::OrderHeld, "third") })
        );
        assert_eq!(outbox.next_due(), None);
    }

    #[test]
    fn a_failed_alert_is_tried_again_ever_more_slowly_and_loses_no_count() {
        let (mut outbox, mut now) = (Outbox::default(), Instant::now());
        outbox.add(now, alert(Event::Halt, "halt"));
        for seconds in [1, 2, 4, 8, 16, 32, 64, 64] {
            let taken = outbox.take(now).unwrap();
            outbox.add(now, alert(Event::Halt, "again"));
            outbox.failed(now, taken);
            now += Duration::from_secs(seconds);
            assert_eq!(outbox.next_due(), Some(now));
        }
        assert_eq!(outbox.take(now), Some(Alert { count: 9, ..alert(Event::Halt, "again") }));
    }
}
