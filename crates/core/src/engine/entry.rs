//! The one path of a placed order, whether an agent, a batch or an approval brings it.

use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Name, OrderId, Qty, Size, Terms, Tif};
use pitguard_risk::config::Mode;
use pitguard_risk::facts::Facts;
use pitguard_risk::guardrail::{Case, Violation};

use super::exits::check_sides;
use super::reduce::Bought;
use super::turn::{Standing, Turn};
use crate::outcome::{Outcome, Preview, Receipt, Status};
use crate::record::{Decision, Placement, Queue};
use crate::state::{DuplicateKey, Order};

/// How many sizes in a row may be passed over as duplicates in the search for the largest.
const DUPLICATES_SKIPPED: i64 = 16;

impl Standing<'_> {
    pub(super) fn armed_if_live(&self) -> Result<(), Refusal> {
        if self.account.mode != Mode::Live || self.book.armed {
            return Ok(());
        }
        Err(ReasonCode::LiveNotArmed
            .because("live trading is not armed, and only the operator can arm it; do not retry"))
    }

    /// The part of the schema stage that needs the market: which side of it a bracket lies on.
    pub(super) fn bracket_fits_market(&self, order: &Proposal) -> Result<(), Refusal> {
        let (terms, Some(bracket)) = (&order.terms, order.bracket) else { return Ok(()) };
        let touch = self.fresh_quote(terms.instrument).and_then(|quote| quote.touch(terms.side));
        match touch.filter(|_| terms.is_market()) {
            Some(price) => {
                check_sides(terms.side, price, Some(bracket.stop_loss), bracket.take_profit)
            }
            None => Ok(()),
        }
    }

    /// How an order that the chain has passed enters the book.
    fn placement(
        &self,
        id: &OrderId,
        order: &Proposal,
        facts: &Facts,
    ) -> Result<Placement, Refusal> {
        let (terms, mut placement) = (&order.terms, Placement::of(facts.role_of(order)));
        match placement.role {
            Role::Entry => {
                placement.expected_price = facts
                    .quote
                    .and_then(|quote| quote.touch(terms.side))
                    .filter(|_| terms.limit_price.is_none())
            }
            _ if terms.is_market() => {
                placement.queued = self.queue_for(terms, Bought::default())?
            }
            _ => {
                self.knows_its_exits(terms.instrument)?;
                self.displaces_no_stop(terms)?;
                placement.oco = Some(id.to_string().into());
            }
        }
        Ok(placement)
    }

    /// Puts `checks` to an entry that is in the book. The facts count it already, so it has no size.
    pub(super) fn recheck(
        &self,
        entry: &Order,
        checks: fn(&Case) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Some(spec) = self.spec(entry.terms.instrument) else { return Ok(()) };
        let terms = Terms { qty: Qty::ZERO, ..entry.terms };
        let order = Proposal { terms, tif: Tif::Day, bracket: entry.bracket, spec };
        checks(&Case::new(&self.facts(&terms, Size::Qty(terms.qty), None), self.account, &order))
    }

    /// `check_order`.
    pub(super) fn preview(&self, id: OrderId, order: &Proposal, read_only_token: bool) -> Preview {
        let facts = self.facts(&order.terms, Size::Qty(order.terms.qty), None);
        let mut checks = self.chain.explain(&facts, self.account, order);
        checks.retain(|check| check.is_set || check.refusal.is_some());
        let permission = self.permission(read_only_token).and(self.armed_if_live()).err();
        let violation = |guardrail: Name, refusal: Option<Refusal>| {
            Some(Violation { guardrail, refusal: refusal? })
        };
        let violations: Vec<_> = (violation("permission".into(), permission.clone()).into_iter())
            .chain(
                checks
                    .iter()
                    .filter_map(|check| violation(check.name.clone(), check.refusal.clone())),
            )
            .chain(violation("conflict".into(), self.placement(&id, order, &facts).err()))
            .collect();

        let passes =
            if self.account.guardrails.human_confirm { Status::Held } else { Status::Allowed };
        let outcome = Outcome::new(id, Some(self.account.name.clone()), passes).about(order.terms);
        let outcome = match violations.first() {
            Some(first) => {
                Outcome { status: Status::Blocked, ..outcome }.because(first.refusal.clone())
            }
            None => outcome,
        };
        let verdict = |case: &Case| self.chain.verdict(case.facts, case.account, case.order);
        let max_qty = if permission.is_some() {
            Some(Qty::ZERO)
        } else {
            self.largest(order, facts, verdict)
        };
        Preview { outcome, violations, max_qty, checks }
    }

    /// The largest size of `order` that passes, unless that depends on a price that is unknown.
    pub(super) fn largest(
        &self,
        order: &Proposal,
        mut facts: Facts,
        verdict: impl Fn(&Case) -> Result<(), Refusal>,
    ) -> Option<Qty> {
        let step = self.account.qty_step;
        let sized =
            |steps| Proposal { terms: Terms { qty: step.times(steps), ..order.terms }, ..*order };
        let judge = |facts: &Facts, steps| verdict(&Case::new(facts, self.account, &sized(steps)));
        facts.pace.twin = None;
        if judge(&facts, 1).is_err_and(|refusal| refusal.reason_code == ReasonCode::StaleQuote) {
            return None;
        }
        // Among entries, and among exits, whatever refuses one size refuses every larger one.
        let exits_end =
            if order.bracket.is_none() { facts.exposure.reducible.steps(step) } else { 0 };
        let search = |least: i64, most: i64| {
            let (mut passes, mut fails) = (least, most.saturating_add(1));
            judge(&facts, least).ok().filter(|()| least <= most)?;
            while fails - passes > 1 {
                let middle = passes + (fails - passes) / 2;
                *(if judge(&facts, middle).is_ok() { &mut passes } else { &mut fails }) = middle;
            }
            Some(passes)
        };
        let most = search(exits_end + 1, Qty::MAX_ORDER.steps(step))
            .or_else(|| search(1, exits_end))
            .unwrap_or(0);

        let Terms { instrument, side, .. } = order.terms;
        let passes_as_no_duplicate = |steps: &i64| {
            let size = Size::Qty(step.times(*steps));
            facts.pace.twin =
                self.twin(&DuplicateKey { instrument, side, size, reduction: false }, None);
            judge(&facts, *steps).is_ok()
        };
        let largest =
            ((most - DUPLICATES_SKIPPED).max(1)..=most).rev().find(passes_as_no_duplicate);
        Some(largest.map_or(Qty::ZERO, |steps| step.times(steps)))
    }
}

impl Turn<'_> {
    /// Judges an order, records the decision, and sends or holds it. `approved` is the held order
    /// that the operator has just said yes to.
    pub(super) fn place(
        &mut self,
        decision: Box<Decision>,
        order: (Proposal, Size),
        approved: Option<&Order>,
    ) -> Receipt {
        self.place_after(decision, order, approved, &[])
    }

    /// The same, but an entry is not sent before the `earlier` orders are.
    pub(super) fn place_after(
        &mut self,
        mut decision: Box<Decision>,
        (order, size): (Proposal, Size),
        approved: Option<&Order>,
        earlier: &[OrderId],
    ) -> Receipt {
        (decision.order, decision.asked) = (Some(order), Some(size));
        match self.judge(&mut decision, &order, size, approved) {
            Err(refusal) => self.refuse(decision, Status::Blocked, refusal),
            Ok(placement) if self.account.guardrails.human_confirm && approved.is_none() => {
                decision.placement = Some(Placement { queued: None, ..placement });
                self.accept(decision, Status::Held)
            }
            Ok(placement) if placement.role == Role::Entry && !earlier.is_empty() => {
                let queued = Some(Queue::After(earlier.to_vec()));
                self.enter(decision, Placement { queued, ..placement })
            }
            Ok(placement) => self.enter(decision, placement),
        }
    }

    /// Leaves the facts in `decision` if the chain is what decided.
    fn judge(
        &self,
        decision: &mut Decision,
        order: &Proposal,
        size: Size,
        approved: Option<&Order>,
    ) -> Result<Placement, Refusal> {
        let standing = self.standing();
        standing.bracket_fits_market(order)?;
        standing.permission(false)?;
        standing.armed_if_live()?;
        let facts = standing.facts(&order.terms, size, approved);
        let result = match self.chain.verdict(&facts, self.account, order) {
            Ok(()) => Ok(standing.placement(&decision.order_id, order, &facts)?),
            Err(refusal) => Err(refusal),
        };
        decision.facts = Some(facts);
        result
    }
}
