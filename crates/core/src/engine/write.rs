//! What every write goes through: permission, its key, then its own verb.

use pitguard_model::order::Proposal;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Name, Qty, Size, Terms, Tif};
use pitguard_risk::guardrail::link_refusal;

use super::reduce::{Bought, no_position};
use super::turn::Turn;
use crate::outcome::{MovedExits, Receipt, Status};
use crate::record::{Decision, Key, Record};
use crate::request::{Options, PositionRef, Write};

impl Turn<'_> {
    pub(super) fn write(
        &mut self,
        mut decision: Box<Decision>,
        read_only_token: bool,
        write: &Write,
        options: &Options,
    ) -> Receipt {
        decision.reason = options.reason.clone();
        if let Write::Place(order) = write {
            decision.order = Some(*order);
        }
        if let Err(refusal) = self.standing().permission(read_only_token) {
            return self.refuse(decision, Status::Blocked, refusal);
        }
        let is_rehearsal = matches!(write, Write::Actions { dry_run: true, .. });
        if let Some(idempotency_key) = options.idempotency_key.clone().filter(|_| !is_rehearsal) {
            let key = Key { idempotency_key, fingerprint: write.fingerprint() };
            match self.replay(&decision.agent, &key) {
                Ok(None) => decision.key = Some(key),
                Ok(Some(receipt)) => return receipt,
                Err(refusal) => return self.refuse(decision, Status::Blocked, refusal),
            }
        }
        match write {
            Write::Place(order) => self.place(decision, (*order, Size::Qty(order.terms.qty)), None),
            Write::Actions { actions, dry_run: true } => self.rehearse_actions(decision, actions),
            Write::Actions { actions, dry_run: false } => self.submit_actions(decision, actions),
            Write::Cancel(order_id) => self.cancel(decision, order_id),
            Write::Flatten => self.get_out(decision, |_| Ok(None), Self::close),
            Write::Close(held) => {
                self.get_out(decision, |turn| turn.instrument(*held).map(Some), Self::close)
            }
            Write::Reduce(held, qty) => self.get_out(
                decision,
                |turn| turn.reduction(*held, *qty),
                |turn, decision, order| {
                    let new_key = decision.key.is_some();
                    turn.reduce(decision, (order, Size::Qty(*qty)), new_key, Bought::default())
                },
            ),
            &Write::SetExits { held, stop_loss, take_profit } => self.get_out(
                decision,
                |turn| turn.instrument(held),
                |turn, decision, instrument| {
                    turn.set_exits(
                        decision,
                        MovedExits {
                            instrument,
                            stop_loss,
                            take_profit,
                            loosens: false,
                            orders: Vec::new(),
                        },
                    )
                },
            ),
        }
    }

    /// Gets out of what `target` finds, if the link is up.
    fn get_out<T>(
        &mut self,
        decision: Box<Decision>,
        target: impl FnOnce(&Self) -> Result<T, Refusal>,
        act: impl FnOnce(&mut Self, Box<Decision>, T) -> Receipt,
    ) -> Receipt {
        match link_refusal(self.live.link_state()).map_or_else(|| target(self), Err) {
            Ok(target) => act(self, decision, target),
            Err(refusal) => self.refuse_exit(decision, refusal),
        }
    }

    /// The present outcome of the request that first used `key`, if one did.
    fn replay(&mut self, agent: &Name, key: &Key) -> Result<Option<Receipt>, Refusal> {
        let Some(used) = self.book.keys.get(&key.idempotency_key).cloned() else { return Ok(None) };
        if used.fingerprint != key.fingerprint {
            return Err(ReasonCode::IdempotencyConflict.because(format!(
                "this key was used for request {} with other arguments; nothing was sent; use a new key for a new request",
                used.id
            )));
        }
        let (account, idempotency_key) = (self.name(), key.idempotency_key.clone());
        self.record(Record::Replayed {
            account: account.clone(),
            order_id: used.id.clone(),
            agent: agent.clone(),
            idempotency_key,
        });
        Ok(Some(Receipt::Open { id: used.id, account, subject: used.subject, replayed: true }))
    }

    /// The contract that a position verb means.
    pub(super) fn instrument(&self, held: PositionRef) -> Result<Instrument, Refusal> {
        let root = match held {
            PositionRef::Instrument(instrument) => return Ok(instrument),
            PositionRef::Product(root) => root,
        };
        let expiries: Vec<_> =
            self.book.positions().map(|(it, _)| it).filter(|it| it.root == root).collect();
        match expiries[..] {
            [only] => Ok(only),
            [] => {
                let today = self.book.day.span.date;
                let such_as = self
                    .config
                    .contracts
                    .front(root, today)
                    .map(|front| format!(", such as {front}"))
                    .unwrap_or_default();
                Err(ReasonCode::InvalidInstrument.because(format!("no expiry of {root} is held, so it names no contract; see get_positions, or name one{such_as}")))
            }
            _ => Err(ReasonCode::InvalidInstrument
                .because(format!("several expiries of {root} are held; name one of {expiries:?}"))),
        }
    }

    fn reduction(&self, held: PositionRef, qty: Qty) -> Result<Proposal, Refusal> {
        let (standing, instrument) = (self.standing(), self.instrument(held)?);
        standing.way_is_clear(instrument)?;
        let terms = Terms::market(instrument, standing.exit_side(instrument)?, qty);
        Ok(Proposal {
            terms,
            tif: Tif::Day,
            bracket: None,
            spec: standing.spec(instrument).ok_or_else(|| no_position(instrument))?,
        })
    }
}
