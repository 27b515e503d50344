//! Which of an account's records are news, and what each is about.

use std::collections::{BTreeMap, BTreeSet};

use pitguard_model::link::{Amendment, BrokerStatus};
use pitguard_model::order::{Order, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Name, OrderId, Qty};

use super::feed::Topic;
use crate::account::AccountLedger;
use crate::event::{EventKind, Fill, OrderNews};
use crate::outcome::{Status, Subject};
use crate::record::{Execution, Record, Verb};

/// An event, and the topics that tell it.
pub(super) type Story = (EventKind, Vec<Topic>);

/// Records are read once they are committed, when the ledger has moved past them. This keeps what
/// the ledger may have forgotten by then.
#[derive(Clone, Debug, Default)]
pub(super) struct Reporter {
    /// The closes that are running, each with its instrument unless it is a flatten.
    closes: BTreeMap<OrderId, Option<Instrument>>,
    /// The open orders that the daemon has asked to cancel, and why.
    withdrawn: BTreeMap<OrderId, Name>,
    /// The orders with a change that waits for the operator.
    held_changes: BTreeSet<OrderId>,
}

impl Reporter {
    pub(super) fn read(&mut self, ledger: &AccountLedger, record: &Record) -> Vec<Story> {
        let order = |id| ledger.orders.get(id);
        let story = match record {
            Record::Execution(fill) => Some(self.fill(ledger, fill)),
            Record::OrderUpdate { order: report, .. }
                if matches!(report.status, BrokerStatus::Cancelled | BrokerStatus::Rejected) =>
            {
                order(&report.order_id).and_then(|order| self.ending(order))
            }
            Record::OrderStatus { order_id, status, .. } if !status.is_live() => {
                order(order_id).and_then(|order| self.ending(order))
            }
            Record::Reconcile { written_off, settled, .. } => {
                let changed = written_off.iter().chain(settled).filter_map(order);
                return changed.filter_map(|order| self.ending(order)).collect();
            }
            Record::Decision(decision) if decision.operation == Verb::Approve => {
                let id = match &decision.subject {
                    Some(Subject::Change(changed)) => &changed.order_id,
                    _ => &decision.order_id,
                };
                self.held_changes.remove(id);
                order(id).map(|it| (EventKind::Approved(news_of(it)), vec![topic_of(it)]))
            }
            Record::CommandFailed { order_id, request_id: None, refusal, .. }
                if self.held_changes.remove(order_id) =>
            {
                order(order_id).map(|order| refused_change(order, refusal))
            }
            Record::PositionMismatch(found) => {
                let (instrument, position) = (found.instrument, found.broker_qty);
                Some((EventKind::PositionAdopted { instrument, position }, Vec::new()))
            }
            Record::Halted { halt, detail, .. } => Some((
                EventKind::Halt { halt: *halt, detail: detail.clone() },
                vec![Topic::Halt(*halt)],
            )),
            // Whoever killed may be an agent of another account, so its words are not passed on.
            Record::KillEngaged { .. } => Some((EventKind::Kill, vec![Topic::Kill])),
            Record::LinkDown { why, .. } => {
                Some((EventKind::LinkLost { detail: why.clone() }, vec![Topic::Link]))
            }
            _ => {
                self.follow(ledger, record);
                None
            }
        };
        Vec::from_iter(story)
    }

    /// Takes in a record that is no news, but may explain some.
    fn follow(&mut self, ledger: &AccountLedger, record: &Record) {
        match record {
            Record::Decision(decision) => match (&decision.subject, decision.status) {
                (Some(Subject::Close { close_id, instrument, .. }), Status::Sent) => {
                    self.closes.insert(close_id.clone(), *instrument);
                }
                (Some(Subject::Change(changed)), Status::Held) => {
                    self.held_changes.insert(changed.order_id.clone());
                }
                (Some(Subject::Change(changed)), _) => {
                    self.held_changes.remove(&changed.order_id);
                }
                _ => {}
            },
            Record::CloseEnded { order_id, .. } => _ = self.closes.remove(order_id),
            Record::Supervision(command) if command.change().is_none() => {
                let ending = ending_with(ledger, &command.order_id);
                self.withdrawn.extend(ending.map(|id| (id.clone(), command.why.clone())));
            }
            Record::CommandFailed { order_id, .. } => {
                ending_with(ledger, order_id).for_each(|id| _ = self.withdrawn.remove(id));
            }
            Record::DayStarted { .. } => {
                let is_open = |id: &OrderId| ledger.orders.get(id).is_some_and(Order::is_open);
                self.withdrawn.retain(|id, _| is_open(id));
                self.held_changes.retain(is_open);
            }
            Record::AccountReset { .. } => *self = Self::default(),
            _ => {}
        }
    }

    fn fill(&self, ledger: &AccountLedger, execution: &Execution) -> Story {
        let Execution { ref order_id, instrument, side, qty, price, operation, .. } = *execution;
        let order = order_id.as_ref().and_then(|id| ledger.orders.get(id));
        let (role, status) = order.map(|order| (order.role, Status::of(order))).unzip();
        let fill = Fill { order_id: order_id.clone(), role, status, instrument, side, qty, price };
        let mut topics = Vec::from_iter(order_id.clone().map(Topic::Request));
        // A closing order's fill may come ahead of the report that says what the order is for.
        if role.is_none_or(|role| role == Role::Closing) {
            topics.extend(self.closes_of(instrument));
        }
        let kind = match operation {
            Amendment::Add => EventKind::Fill(fill),
            Amendment::Remove => EventKind::FillCorrected(Fill { qty: Qty::ZERO, ..fill }),
            Amendment::Update => EventKind::FillCorrected(fill),
        };
        (kind, topics)
    }

    /// The end of `order`, unless it goes on. The daemon takes stops and targets off as it fits
    /// them to their position, which is no news.
    fn ending(&mut self, order: &Order) -> Option<Story> {
        if order.state.is_live() || order.state.is_held() {
            return None;
        }
        let (mut news, why) = (news_of(order), self.withdrawn.remove(&order.id));
        let mut topics = vec![topic_of(order)];
        if news.status == Status::Cancelled {
            if why.is_some() && order.role.protects() {
                return None;
            }
            news.detail = why.map(String::from);
            topics.extend(self.closes_of(news.instrument));
        }
        Some(match news.reason_code {
            Some(ReasonCode::ConfirmDenied) => (EventKind::Denied(news), topics),
            _ => (EventKind::OrderEnded(news), topics),
        })
    }

    fn closes_of(&self, instrument: Instrument) -> impl Iterator<Item = Topic> {
        let covering =
            self.closes.iter().filter(move |(_, its)| its.is_none_or(|it| it == instrument));
        covering.map(|(id, _)| Topic::Request(id.clone()))
    }
}

/// The order with this id, and those that the broker cancels along with it.
fn ending_with<'a>(
    ledger: &'a AccountLedger,
    id: &'a OrderId,
) -> impl Iterator<Item = &'a OrderId> {
    let paired = ledger.orders.get(id).into_iter().flat_map(|order| {
        let group = order.oco.as_ref().filter(|name| !name.is_empty());
        let others = ledger.orders.open_in(order.terms.instrument);
        others.filter(move |other| group.is_some() && other.oco.as_ref() == group)
    });
    paired.map(|order| &order.id).chain([id])
}

/// A held change that will not be made. No later sight of its order says so, so it has no topic.
fn refused_change(order: &Order, refusal: &Refusal) -> Story {
    let (reason_code, detail) = (Some(refusal.reason_code), Some(refusal.detail.clone()));
    let news = OrderNews { reason_code, detail, ..news_of(order) };
    match refusal.reason_code {
        ReasonCode::ConfirmDenied => (EventKind::Denied(news), Vec::new()),
        _ => (EventKind::ChangeRefused(news), Vec::new()),
    }
}

fn topic_of(order: &Order) -> Topic {
    Topic::Request(order.id.clone())
}

fn news_of(order: &Order) -> OrderNews {
    let refusal = order.state.refusal();
    OrderNews {
        order_id: order.id.clone(),
        role: order.role,
        status: Status::of(order),
        instrument: order.terms.instrument,
        filled_qty: order.fills.qty(),
        reason_code: refusal.map(|refusal| refusal.reason_code),
        detail: refusal.map(|refusal| refusal.detail.clone()),
    }
}
