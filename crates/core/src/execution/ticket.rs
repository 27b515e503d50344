//! A request on its way to a verdict. Giving the verdict records its decision.

use pitguard_model::order::{Actor, Proposal};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Digest, Name, OrderId, Size};
use pitguard_risk::facts::Facts;

use super::amend;
use crate::context::AccountMut;
use crate::outcome::{Outcome, Receipt, Status, Subject};
use crate::record::{Decision, Key, Placement, Record, Verb};

/// Who asks for what. Every way of answering takes the ticket, so a request has one decision.
pub(crate) struct Ticket {
    pub(crate) id: OrderId,
    pub(crate) actor: Actor,
    pub(crate) verb: Verb,
    /// The request as it was received.
    pub(crate) request: Option<String>,
    /// The asker's own words.
    pub(crate) reason: Option<String>,
    /// The key that it spends if it is accepted.
    pub(crate) key: Option<Key>,
    /// The batch that it is an element of, and its place there.
    pub(crate) batch: Option<(OrderId, usize)>,
    /// Its size as it was asked for.
    pub(crate) asked: Option<Size>,
    order: Option<Proposal>,
    facts: Option<Facts>,
}

impl Ticket {
    pub(crate) fn new(id: OrderId, actor: Actor, verb: Verb) -> Self {
        let (request, reason, key, batch, asked, order, facts) = Default::default();
        Self { id, actor, verb, request, reason, key, batch, asked, order, facts }
    }

    /// The same request, for `order`, whose size was `asked` for in this way.
    pub(crate) fn about(self, order: Proposal, asked: Size) -> Self {
        Self { asked: Some(asked), ..self.for_order(order) }
    }

    /// The same request, for an order whose size nobody asked for.
    pub(super) fn for_order(self, order: Proposal) -> Self {
        Self { order: Some(order), ..self }
    }

    /// The same request, with the facts that the guardrails judged it by.
    pub(super) fn judged_by(self, facts: Facts) -> Self {
        Self { facts: Some(facts), ..self }
    }

    /// Refuses it, which spends no key.
    pub(crate) fn refuse(self, account: &mut AccountMut, refusal: Refusal) -> Receipt {
        self.refuse_as(account, Status::Blocked, refusal)
    }

    /// Refuses a way out. It has failed if the link is why, and is blocked otherwise.
    pub(super) fn refuse_exit(self, account: &mut AccountMut, refusal: Refusal) -> Receipt {
        self.refuse_as(account, status_of_refused_exit(&refusal), refusal)
    }

    fn refuse_as(self, account: &mut AccountMut, status: Status, refusal: Refusal) -> Receipt {
        let config = account.config().source.hash;
        let (record, outcome) = self.refusal(config, Some(account.name()), status, refusal);
        account.record(record);
        outcome.into()
    }

    /// The record and the answer of its refusal.
    pub(crate) fn refusal(
        self,
        config: Digest,
        account: Option<Name>,
        status: Status,
        refusal: Refusal,
    ) -> (Record, Outcome) {
        let mut outcome =
            Outcome::new(self.id.clone(), account.clone(), status).asked_as(self.asked);
        if let Some(order) = &self.order {
            outcome = outcome.about(order.terms);
        }
        let decision = Self { key: None, ..self }.decision(config, account, status, Some(&refusal));
        (Record::Decision(decision.into()), outcome.because(refusal))
    }

    /// Accepts a request that places no order of its own.
    pub(super) fn accept(
        self,
        account: &mut AccountMut,
        status: Status,
        subject: Subject,
    ) -> Receipt {
        self.conclude(account, status, None, subject)
    }

    /// Records the verdict of a request with this subject, which `refusal` may explain.
    pub(super) fn conclude(
        self,
        account: &mut AccountMut,
        status: Status,
        refusal: Option<&Refusal>,
        subject: Subject,
    ) -> Receipt {
        let id = self.id.clone();
        let decision =
            self.decision(account.config().source.hash, Some(account.name()), status, refusal);
        account.record(Record::Decision(
            Decision { subject: Some(subject.clone()), ..decision }.into(),
        ));
        Receipt::Open { id, account: account.name(), subject, replayed: false }
    }

    /// Accepts its order, and keeps it for the operator's approval.
    pub(super) fn hold(self, account: &mut AccountMut, placement: Placement) -> Receipt {
        self.place_as(account, Status::Held, Placement { queued: None, ..placement })
    }

    /// Accepts its order, and sends it unless it must first wait.
    pub(super) fn enter(self, account: &mut AccountMut, placement: Placement) -> Receipt {
        let goes_now = placement.queued.is_none();
        let receipt = self.place_as(account, Status::Submitted, placement);
        if goes_now {
            amend::submit(account, receipt.id());
        }
        receipt
    }

    fn place_as(self, account: &mut AccountMut, status: Status, placement: Placement) -> Receipt {
        let id = self.id.clone();
        let decision =
            self.decision(account.config().source.hash, Some(account.name()), status, None);
        account
            .record(Record::Decision(Decision { placement: Some(placement), ..decision }.into()));
        Receipt::Open { id, account: account.name(), subject: Subject::Order, replayed: false }
    }

    fn decision(
        self,
        config: Digest,
        account: Option<Name>,
        status: Status,
        refusal: Option<&Refusal>,
    ) -> Decision {
        Decision {
            order_id: self.id,
            operation: self.verb,
            agent: self.actor,
            account,
            status,
            reason_code: refusal.map(|refusal| refusal.reason_code),
            detail: refusal.map(|refusal| refusal.detail.clone()),
            request: self.request,
            reason: self.reason,
            config,
            batch: self.batch,
            key: self.key,
            order: self.order,
            asked: self.asked,
            placement: None,
            subject: None,
            facts: self.facts,
        }
    }
}

pub(super) fn status_of_refused_exit(refusal: &Refusal) -> Status {
    if refusal.reason_code == ReasonCode::LinkDown { Status::Failed } else { Status::Blocked }
}
