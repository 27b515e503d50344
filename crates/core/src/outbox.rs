//! The gate between deciding and doing: commands leave only once their records are written.

use pitguard_model::link::DaemonFrame;
use pitguard_model::value::OrderId;

use crate::record::{JournalEntry, Record};

/// Names one connection. No two connections may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// Records to write, and the commands that wait for that.
#[derive(Clone, Debug, Default)]
pub struct Outbox {
    entries: Vec<JournalEntry>,
    outgoing: Vec<(LinkId, Outgoing)>,
    touches_kill: bool,
}

/// Something to do to a link.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly all are frames, so a box would save nothing")]
pub enum Outgoing {
    /// Send this.
    Frame(DaemonFrame),
    /// Close it with this code.
    Close(u16),
}

impl Outbox {
    /// The records to write, in order.
    pub fn entries(&self) -> &[JournalEntry] {
        &self.entries
    }

    /// Whether they must be synced, and not merely written, before the outbox is released.
    pub fn must_sync(&self) -> bool {
        self.entries.iter().any(|entry| entry.record.must_sync())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.outgoing.is_empty()
    }

    /// Whether it changes what the kill file should be.
    pub(crate) fn touches_kill(&self) -> bool {
        self.touches_kill
    }

    pub(crate) fn push(&mut self, entry: JournalEntry) {
        self.touches_kill |= matches!(
            entry.record,
            Record::KillEngaged { .. } | Record::KillReleased { .. } | Record::KillFileRestored
        );
        self.entries.push(entry);
    }

    /// Leaves out the records that `keep` refuses, each of which must have changed nothing.
    pub(crate) fn retain_entries(&mut self, keep: impl FnMut(&JournalEntry) -> bool) {
        self.entries.retain(keep);
    }

    pub(crate) fn send(&mut self, link: LinkId, frame: DaemonFrame) {
        self.outgoing.push((link, Outgoing::Frame(frame)));
    }

    pub(crate) fn close(&mut self, link: LinkId, code: u16) {
        self.outgoing.push((link, Outgoing::Close(code)));
    }

    /// Takes out the commands about the order with this id, and gives their request ids.
    pub(crate) fn withhold(&mut self, order_id: &OrderId) -> Vec<OrderId> {
        let mut withheld = Vec::new();
        self.outgoing.retain(|(_, outgoing)| {
            let (request, order) = match outgoing {
                Outgoing::Frame(DaemonFrame::Submit(it)) => (&it.request_id, &it.body.order_id),
                Outgoing::Frame(DaemonFrame::Modify(it)) => (&it.request_id, &it.body.order_id),
                Outgoing::Frame(DaemonFrame::Cancel(it)) => (&it.request_id, &it.body.order_id),
                _ => return true,
            };
            withheld.extend((order == order_id).then(|| request.clone()));
            order != order_id
        });
        withheld
    }

    /// Its records and its commands. Only the engine's `release` may let the commands out.
    pub(crate) fn open(self) -> (Vec<JournalEntry>, Vec<(LinkId, Outgoing)>) {
        (self.entries, self.outgoing)
    }
}
