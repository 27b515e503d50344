//! `set_exits`: moving a position's stops and targets, and covering what has none.

use pitguard_model::link::{DaemonFrame, Modify};
use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{
    Bracket, Instrument, Name, OrderType, Price, Qty, Side, Size, Spec, Terms, Tif,
};
use pitguard_risk::guardrail;

use super::protect::Wanted;
use super::turn::{Standing, Turn};
use crate::outcome::{MovedExits, Receipt, Status, Subject};
use crate::record::Decision;
use crate::state::Order;

/// What `set_exits` will send.
struct Plan {
    spec: Spec,
    moves: Vec<Modify>,
    placed: Vec<(Terms, Option<Name>)>,
}

/// Checks that a stop lies on the losing side of `price`, and a target on the winning side, for a
/// position that `opened_by` opens.
pub(super) fn check_sides(
    opened_by: Side,
    price: Price,
    stop: Option<Price>,
    target: Option<Price>,
) -> Result<(), Refusal> {
    for (field, exit, direction) in
        [("stop_loss", stop, opened_by.opposite()), ("take_profit", target, opened_by)]
    {
        if let Some(exit) = exit.filter(|exit| !direction.signed(*exit - price).is_positive()) {
            let place = if direction == Side::Buy { "above" } else { "below" };
            return Err(ReasonCode::InvalidPrice
                .because(format!("{field} is {exit}, and must be {place} the market at {price}")));
        }
    }
    Ok(())
}

impl Standing<'_> {
    fn plan_exits(&self, wish: &MovedExits, side: Side) -> Result<Plan, Refusal> {
        let MovedExits { instrument, stop_loss, take_profit, .. } = *wish;
        let unknown = || {
            ReasonCode::InvalidInstrument
                .because(format!("the tick size of {instrument} is unknown"))
        };
        let spec = self.spec(instrument).ok_or_else(unknown)?;
        let quoted =
            self.fresh_quote(instrument).and_then(|quote| quote.touch(side).or(quote.last));
        match quoted.or(self.mark(instrument).filter(|_| self.is_ready())) {
            Some(market) => check_sides(side.opposite(), market, stop_loss, take_profit)?,
            None => take_profit
                .map_or(Ok(()), |target| check_sides(side.opposite(), target, stop_loss, None))?,
        }

        let (mut moves, mut wanted) = (Vec::new(), Vec::new());
        let held = self.exposure(instrument).reducible(side);
        for (is_stop, price) in [(true, stop_loss), (false, take_profit)] {
            let Some(price) = price else { continue };
            let alike: Vec<_> = self
                .resting_exits(instrument, side)
                .filter(|exit| exit.terms.is_stop() == is_stop)
                .collect();
            let lacking = Wanted {
                is_stop,
                price,
                qty: held - alike.iter().map(|exit| exit.resting()).sum(),
            };
            let ours: Vec<_> = alike.into_iter().filter(|exit| exit.role.is_our_exit()).collect();
            if ours.is_empty() && self.cover(instrument, side, &[lacking]).is_empty() {
                return Err(ReasonCode::ExitsExceedPosition.because(format!(
                    "orders that pitguard may not move, or reductions on their way, already take up all of {instrument}; see get_orders"
                )));
            }
            moves.extend(ours.into_iter().map(|exit| moved_to(exit, price)));
            wanted.push(lacking);
        }
        let placed = self.cover(instrument, side, &wanted);
        if !placed.is_empty() {
            self.knows_its_exits(instrument)?;
        }
        Ok(Plan { spec, moves, placed })
    }

    /// Whether `stop` is further from the market than a stop of ours that is working, or than a
    /// promised one that is missing. A move that the broker has not confirmed counts for nothing.
    pub(super) fn loosens(&self, instrument: Instrument, side: Side, stop: Price) -> bool {
        let working = self.resting_exits(instrument, side).filter(|exit| exit.role.is_our_exit());
        let working = working.filter_map(|exit| Some((exit.resting(), exit.terms.stop_price?)));
        let mut stops: Vec<_> = working.collect();
        let covered: Qty = stops.iter().map(|(qty, _)| *qty).sum();
        let promise = self.book.promises.get(&instrument).filter(|it| it.qty() > covered);
        stops.extend(promise.into_iter().flat_map(|promise| &promise.stops));
        stops.iter().any(|(_, present)| side.signed(stop - *present).is_positive())
    }
}

/// A stop-limit keeps the distance between its two prices.
fn moved_to(exit: &Order, price: Price) -> Modify {
    let (stop_price, limit_price) = match (exit.terms.stop_price, exit.terms.limit_price) {
        (Some(stop), limit) => (Some(price), limit.map(|limit| limit + (price - stop))),
        (None, _) => (None, Some(price)),
    };
    Modify { order_id: exit.id.clone(), qty: None, limit_price, stop_price }
}

impl Turn<'_> {
    pub(super) fn set_exits(
        &mut self,
        mut decision: Box<Decision>,
        mut wish: MovedExits,
    ) -> Receipt {
        let Plan { spec, moves, placed } = match self.judge_exits(&mut decision, &mut wish) {
            Ok(plan) => plan,
            Err(refusal) => return self.refuse_exit(decision, refusal),
        };
        wish.orders = self.place_exits(&decision, Role::Protective, spec, placed);
        wish.orders.extend(moves.iter().map(|change| change.order_id.clone()));
        decision.subject = Some(Subject::Exits(Box::new(wish)));
        let receipt = self.accept(decision, Status::Sent);
        for change in moves {
            self.command(receipt.id().clone(), DaemonFrame::Modify, change);
        }
        receipt
    }

    fn judge_exits(&self, decision: &mut Decision, wish: &mut MovedExits) -> Result<Plan, Refusal> {
        let (standing, instrument) = (self.standing(), wish.instrument);
        standing.way_is_clear(instrument)?;
        let side = standing.exit_side(instrument)?;
        let plan = standing.plan_exits(wish, side)?;
        let Some(stop_loss) =
            wish.stop_loss.filter(|stop| standing.loosens(instrument, side, *stop))
        else {
            return Ok(plan);
        };
        wish.loosens = true;
        let holding = self.book.ledger.holding(instrument);
        let qty: Qty = self.book.ledger.position(instrument).abs();
        let limit_price = holding.and_then(|holding| holding.avg_price());
        let terms = Terms {
            order_type: OrderType::Limit,
            limit_price,
            ..Terms::market(instrument, side.opposite(), qty)
        };
        let position = Proposal {
            terms,
            tif: Tif::Gtc,
            bracket: Some(Bracket { stop_loss, take_profit: None }),
            spec: plan.spec,
        };
        let mut facts = standing.facts(&terms, Size::Qty(qty), None);
        facts.at_risk =
            standing.at_risk(&standing.exposures(|_| true), Some((instrument, stop_loss)));
        let verdict = guardrail::loosening(&facts, self.account, &position);
        (decision.order, decision.facts) = (Some(position), Some(facts));
        verdict.map(|()| plan)
    }
}
