//! The gate between deciding and doing: commands leave only once their records are written.

use pitguard_model::link::DaemonFrame;
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Name, Now, OrderId};

use super::{Engine, KillFileAction, LinkId};
use crate::outcome::{Status, Subject};
use crate::record::{DAEMON, Decision, JournalEntry, Record};

/// How many commands that were not carried out are remembered for the callers who wait on them.
const UNDONE_KEPT: usize = 256;

/// Records to write, and the commands that wait for that.
#[derive(Clone, Debug, Default)]
pub struct Outbox {
    entries: Vec<JournalEntry>,
    outgoing: Vec<(LinkId, Outgoing)>,
    /// Whether it changes what the kill file should be.
    pub(super) touches_kill: bool,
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

/// What a written batch sets free.
#[derive(Debug)]
pub struct Released {
    /// Its records, for whoever follows events.
    pub entries: Vec<JournalEntry>,
    /// What to do to the links, in order.
    pub outgoing: Vec<(LinkId, Outgoing)>,
    /// What to do to the kill file.
    pub kill_file: Option<KillFileAction>,
}

impl Outbox {
    /// The records to write, in order.
    pub fn entries(&self) -> &[JournalEntry] {
        &self.entries
    }

    /// Whether they must be synced, and not merely written, before the batch is released.
    pub fn must_sync(&self) -> bool {
        self.entries.iter().any(|entry| entry.record.must_sync())
    }

    pub(super) fn push(&mut self, entry: JournalEntry) {
        self.touches_kill |= matches!(
            entry.record,
            Record::KillEngaged { .. } | Record::KillReleased { .. } | Record::KillFileRestored
        );
        self.entries.push(entry);
    }

    pub(super) fn send(&mut self, link: LinkId, frame: DaemonFrame) {
        self.outgoing.push((link, Outgoing::Frame(frame)));
    }

    pub(super) fn close(&mut self, link: LinkId, code: u16) {
        self.outgoing.push((link, Outgoing::Close(code)));
    }
}

impl Engine {
    /// Whether there is anything to write or to send.
    pub fn has_output(&self) -> bool {
        !(self.batch.entries.is_empty() && self.batch.outgoing.is_empty())
    }

    /// Takes all that has been decided since the last batch. Release it before any further input.
    pub fn take_outbox(&mut self) -> Outbox {
        std::mem::take(&mut self.batch)
    }

    /// Sets a batch's commands free. If it could not be `written`, only getting out goes ahead:
    /// its orders are refused and the kill switch is engaged, both of which make further output.
    pub fn release(&mut self, now: Now, batch: Outbox, written: bool) -> Released {
        let Outbox { entries, mut outgoing, touches_kill } = batch;
        if !written {
            for entry in &entries {
                let Some((id, is_order)) = self.adds_risk(&entry.record) else { continue };
                outgoing.retain(|(_, outgoing)| outgoing.order_command() != Some(id));
                self.withdraw(now, id.clone(), entry.record.account().filter(|_| is_order));
            }
            self.engage_kill(now, DAEMON, "the journal cannot be written");
        }
        let kill_file = touches_kill.then(|| match self.state.kill() {
            Some(kill) => KillFileAction::Write(kill.file_text()),
            None => KillFileAction::Remove,
        });
        Released { entries, outgoing, kill_file }
    }

    /// The request behind a record that may not go ahead unwritten, and whether it is an order.
    fn adds_risk<'a>(&self, record: &'a Record) -> Option<(&'a OrderId, bool)> {
        match record {
            Record::Decision(decision) if needs_disk(decision) => {
                Some((&decision.order_id, decision.placement.is_some()))
            }
            // It is leaving the queue.
            Record::OrderStatus { account, order_id, status: Status::Submitted, .. } => {
                let order = self.state.book(account)?.orders.get(order_id)?;
                (order.role == Role::Entry && order.is_live()).then_some((order_id, true))
            }
            _ => None,
        }
    }

    fn withdraw(&mut self, now: Now, order_id: OrderId, order_of: Option<&Name>) {
        let refusal = ReasonCode::AuditUnavailable.because(
            "the journal cannot be written, so nothing was sent and the kill switch is engaged; \
             getting out still works; tell the operator",
        );
        match order_of.cloned() {
            Some(account) => {
                let (status, refusal) = (Status::Blocked, Some(refusal));
                self.record(now, Record::OrderStatus { account, order_id, status, refusal });
            }
            None => self.note_undone(order_id, refusal),
        }
    }

    pub(super) fn note_undone(&mut self, request_id: OrderId, why: Refusal) {
        self.undone.truncate(UNDONE_KEPT - 1);
        self.undone.push_front((request_id, why));
    }
}

/// Whether a decision may add risk, and so may not go ahead unrecorded.
fn needs_disk(decision: &Decision) -> bool {
    decision.placement.as_ref().is_some_and(|placement| placement.role.is_placed())
        || matches!(&decision.subject, Some(Subject::Exits(moved)) if moved.loosens)
}

impl Outgoing {
    /// The request behind a command that places or changes an order.
    fn order_command(&self) -> Option<&OrderId> {
        match self {
            Self::Frame(DaemonFrame::Submit(command)) => Some(&command.request_id),
            Self::Frame(DaemonFrame::Modify(command)) => Some(&command.request_id),
            _ => None,
        }
    }
}
