//! One account in the engine's hands: to read, as a [`Standing`], or to change, as a [`Turn`].

use pitguard_model::link::{Command, DaemonFrame, Submit};
use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{IdSource, Instrument, Money, Name, Now, OrderId, Price, Spec, Tif};
use pitguard_risk::config::{AccountConfig, Config, Mode};
use pitguard_risk::facts::{LinkState, QuoteFacts};
use pitguard_risk::guardrail::Chain;

use super::Outbox;
use super::links::Link;
use super::live::{Live, Trust};
use crate::exposure::{Exposure, Exposures, exposures};
use crate::outcome::{Outcome, Receipt, Status, Subject};
use crate::record::{Decision, JournalEntry, Placement, Record};
use crate::state::{Book, Control, Order};

#[derive(Clone, Copy)]
pub(super) struct Standing<'a> {
    pub(super) now: Now,
    pub(super) config: &'a Config,
    pub(super) chain: &'a Chain,
    pub(super) account: &'a AccountConfig,
    pub(super) control: &'a Control,
    pub(super) book: &'a Book,
    pub(super) others: [&'a [Book]; 2],
    pub(super) live: &'a Live,
    pub(super) link: Option<&'a Link>,
}

pub(super) struct Turn<'a> {
    pub(super) now: Now,
    pub(super) config: &'a Config,
    pub(super) chain: &'a Chain,
    pub(super) account: &'a AccountConfig,
    pub(super) control: &'a mut Control,
    pub(super) book: &'a mut Book,
    pub(super) others: [&'a [Book]; 2],
    pub(super) live: &'a mut Live,
    pub(super) link: Option<&'a mut Link>,
    pub(super) ids: &'a mut IdSource,
    pub(super) batch: &'a mut Outbox,
}

impl Standing<'_> {
    /// Whether any order command may go to this account, the daemon's own included.
    pub(super) fn permission(&self, read_only_token: bool) -> Result<(), Refusal> {
        let AccountConfig { name, broker_account, mode, .. } = self.account;
        let is_real = self.live.link.as_ref().is_some_and(|link| !link.simulated);
        let (code, why) = if self.config.daemon.denies(broker_account) {
            (ReasonCode::AccountDenied, "is on deny_accounts")
        } else if read_only_token {
            (ReasonCode::ReadOnly, "is read-only for this token")
        } else if *mode == Mode::ReadOnly {
            (ReasonCode::ReadOnly, "is read-only")
        } else if *mode == Mode::Paper && is_real {
            (
                ReasonCode::AccountNotSimulated,
                "is set to paper, but its bridge says that it is real",
            )
        } else {
            return Ok(());
        };
        Err(code.because(format!("account {name} {why}; do not retry, tell the operator")))
    }

    /// Whether an order command can go out now.
    pub(super) fn may_command(&self) -> bool {
        self.live.link_state() == LinkState::Up && self.permission(false).is_ok()
    }

    /// Whether the link is up and the book is reconciled and fresh.
    pub(super) fn is_ready(&self) -> bool {
        let limit = self.account.guardrails.account_state_staleness;
        self.live.trust == Trust::Reconciled
            && self.live.usable_at.is_some_and(|at| self.now.mono - at < limit)
    }

    pub(super) fn spec(&self, instrument: Instrument) -> Option<Spec> {
        self.config.spec(self.account, instrument)
    }

    pub(super) fn quote(&self, instrument: Instrument) -> Option<QuoteFacts> {
        self.link?.quote(self.now, instrument)
    }

    pub(super) fn fresh_quote(&self, instrument: Instrument) -> Option<QuoteFacts> {
        self.quote(instrument)
            .filter(|quote| quote.age_ms <= self.account.guardrails.quote_staleness)
    }

    /// The latest mark or fill.
    pub(super) fn mark(&self, instrument: Instrument) -> Option<Price> {
        let journaled = || self.book.ledger.holding(instrument)?.mark();
        self.live.mark(instrument).or_else(journaled)
    }

    pub(super) fn day_pnl(&self) -> Option<Money> {
        self.book.day_pnl(|instrument| self.mark(instrument))
    }

    /// The equity that was last read, less whatever the book has lost since.
    pub(super) fn equity(&self) -> Option<Money> {
        let (equity, then) = self.live.equity?;
        let lost_since = then.zip(self.day_pnl()).map(|(then, now)| (then - now).at_least_zero());
        Some(equity - lost_since.unwrap_or(Money::ZERO))
    }

    pub(super) fn realised(&self) -> Money {
        self.book.ledger.holdings().map(|(_, holding)| holding.realised()).sum()
    }

    /// The highest equity followed, unless it was an account of another size that reached it.
    pub(super) fn peak(&self) -> Option<Money> {
        let ((peak, started_with), drawdown) =
            self.book.peak.zip(self.account.guardrails.max_drawdown)?;
        (started_with == drawdown.starting_balance).then_some(peak)
    }

    pub(super) fn exposures(&self, wanted: impl Fn(Instrument) -> bool) -> Exposures {
        exposures(self.book, self.live.current_report(), wanted)
    }

    pub(super) fn exposure(&self, instrument: Instrument) -> Exposure {
        self.exposures(|other| other == instrument).remove(&instrument).unwrap_or_default()
    }
}

impl Turn<'_> {
    pub(super) fn standing(&self) -> Standing<'_> {
        let Self { now, config, chain, account, others, .. } = *self;
        let (control, book, live, link) =
            (&*self.control, &*self.book, &*self.live, self.link.as_deref());
        Standing { now, config, chain, account, control, book, others, live, link }
    }

    /// The same turn for a shorter time, so that a part of it can be swapped.
    pub(super) fn reborrow(&mut self) -> Turn<'_> {
        let Self { now, config, chain, account, others, .. } = *self;
        let Self { control, book, live, link, ids, batch, .. } = self;
        Turn {
            now,
            config,
            chain,
            account,
            others,
            control,
            book,
            live,
            link: link.as_deref_mut(),
            ids,
            batch,
        }
    }

    pub(super) fn name(&self) -> Name {
        self.account.name.clone()
    }

    pub(super) fn next_id(&mut self) -> OrderId {
        self.ids.next(self.now.wall)
    }

    /// Applies a record about this account and queues it for the journal.
    pub(super) fn record(&mut self, record: Record) {
        self.control.apply(self.now.wall, &record);
        self.book.apply(self.now.wall, &record);
        self.batch.push(JournalEntry { ts: self.now.wall, record });
    }

    pub(super) fn set_status(
        &mut self,
        order_id: OrderId,
        status: Status,
        refusal: Option<Refusal>,
    ) {
        self.record(Record::OrderStatus { account: self.name(), order_id, status, refusal });
    }

    /// Begins the record of a request.
    pub(super) fn draft(&mut self, agent: &str, operation: &'static str) -> Box<Decision> {
        Decision::draft(self.next_id(), self.config, agent, operation, Some(self.name()))
    }

    /// Records a request as refused.
    pub(super) fn refuse(
        &mut self,
        mut decision: Box<Decision>,
        status: Status,
        refusal: Refusal,
    ) -> Receipt {
        let outcome = decision.refuse(status, refusal);
        self.record(Record::Decision(decision));
        outcome.into()
    }

    /// Records a request as accepted.
    pub(super) fn accept(&mut self, mut decision: Box<Decision>, status: Status) -> Receipt {
        decision.status = status;
        // A close or a cancel that is done at once sent nothing, so it uses up no key.
        let is_batch = matches!(decision.subject, Some(Subject::Batch(_)));
        decision.key.take_if(|_| status == Status::Done && !is_batch);
        let (id, subject) = (decision.order_id.clone(), decision.subject.clone());
        self.record(Record::Decision(decision));
        Receipt::Open {
            id,
            account: self.name(),
            subject: subject.unwrap_or(Subject::Order),
            replayed: false,
        }
    }

    /// Records an accepted order and sends it, unless it must first wait.
    pub(super) fn enter(&mut self, mut decision: Box<Decision>, placement: Placement) -> Receipt {
        let goes_now = placement.queued.is_none();
        decision.placement = Some(placement);
        let receipt = self.accept(decision, Status::Submitted);
        if goes_now {
            self.submit(receipt.id());
        }
        receipt
    }

    pub(super) fn send(&mut self, frame: DaemonFrame) {
        if let DaemonFrame::Modify(Command { body, .. }) = &frame {
            self.live.changes.retain(|id, _| self.book.orders.get(id).is_some_and(Order::is_live));
            self.live.changes.insert(body.order_id.clone(), body.clone());
        }
        if let Some(link) = &self.live.link {
            self.batch.send(link.id, frame);
        }
    }

    /// Sends an order command. This is the only place that makes one.
    pub(super) fn command<T>(
        &mut self,
        request_id: OrderId,
        frame: fn(Command<T>) -> DaemonFrame,
        body: T,
    ) {
        if self.standing().may_command() {
            let (account, live) =
                (self.account.broker_account.clone(), self.account.mode == Mode::Live);
            self.send(frame(Command { request_id, account, live, body }));
        }
    }

    /// Sends an order that the book holds. The book is its only source, so the journal's size is
    /// always the broker's.
    pub(super) fn submit(&mut self, id: &OrderId) {
        let Some(order) = self.book.orders.get(id) else { return };
        let submit = Submit {
            order_id: id.clone(),
            terms: order.terms,
            tif: order.tif.unwrap_or(Tif::Day),
            stop_loss: order.bracket.map(|bracket| bracket.stop_loss),
            take_profit: order.bracket.and_then(|bracket| bracket.take_profit),
            oco: order.oco.clone(),
            reduce_only: order.role != Role::Entry,
        };
        self.command(id.clone(), DaemonFrame::Submit, submit);
    }
}

impl Decision {
    pub(super) fn draft(
        order_id: OrderId,
        config: &Config,
        agent: &str,
        operation: &'static str,
        account: Option<Name>,
    ) -> Box<Self> {
        Box::new(Self {
            order_id,
            operation: Name::new_static(operation),
            agent: agent.into(),
            account,
            status: Status::Blocked,
            reason_code: None,
            detail: None,
            request: None,
            reason: None,
            config: config.source.hash,
            batch: None,
            key: None,
            order: None,
            asked: None,
            placement: None,
            subject: None,
            facts: None,
        })
    }

    /// Makes it a refusal, which uses up no key, and gives the answer.
    pub(super) fn refuse(&mut self, status: Status, refusal: Refusal) -> Outcome {
        (self.status, self.key) = (status, None);
        (self.reason_code, self.detail) = (Some(refusal.reason_code), Some(refusal.detail.clone()));
        let outcome = Outcome::new(self.order_id.clone(), self.account.clone(), status);
        let outcome = outcome.because(refusal).asked_as(self.asked);
        match &self.order {
            Some(order) => outcome.about(order.terms),
            None => outcome,
        }
    }
}
