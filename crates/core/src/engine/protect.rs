//! Keeping exits true to their position: never larger than it, and never short of a promised stop.

use std::collections::{BTreeMap, BTreeSet};

use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{
    Instrument, Millis, Name, OrderId, OrderType, Price, Qty, Side, Spec, Terms, Tif,
};

use super::close::AGAIN_AFTER;
use super::live::Trust;
use super::timers::Condition;
use super::turn::{Standing, Turn};
use crate::record::{DAEMON, Decision, Placement};
use crate::state::Order;

/// Resting exits of ours that cancel each other, or one that stands alone.
pub(super) struct Group<'a>(Vec<&'a Order>);

impl Group<'_> {
    /// The most that it can close.
    fn size(&self) -> Qty {
        self.0.iter().map(|leg| leg.resting()).max().unwrap_or(Qty::ZERO)
    }

    fn stop(&self) -> Option<Price> {
        self.0.iter().find_map(|leg| leg.terms.stop_price)
    }
}

/// A stop or a target that is wanted for so many more.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) is_stop: bool,
    pub(super) price: Price,
    pub(super) qty: Qty,
}

impl<'a> Standing<'a> {
    /// The orders that rest on `side` of `instrument`, entries of ours aside.
    pub(super) fn resting_exits(
        &self,
        instrument: Instrument,
        side: Side,
    ) -> impl Iterator<Item = &'a Order> + use<'a> {
        self.book.orders.open_in(instrument).filter(move |order| {
            order.terms.side == side
                && order.role != Role::Entry
                && !order.terms.is_market()
                && order.resting().is_positive()
        })
    }

    /// The stops against a position, whoever placed them, as so many at each price.
    pub(super) fn stops(&self, instrument: Instrument, side: Side) -> Vec<(Qty, Price)> {
        let mut groups = BTreeSet::new();
        let stops = self.resting_exits(instrument, side).filter(|order| order.terms.is_stop());
        let once = stops.filter(|order| order.oco.as_ref().is_none_or(|oco| groups.insert(oco)));
        once.filter_map(|order| Some((order.resting(), order.terms.stop_price?))).collect()
    }

    fn groups(&self, instrument: Instrument, side: Side) -> Vec<Group<'a>> {
        let (mut groups, mut places) = (Vec::<Group>::new(), BTreeMap::new());
        for order in self.resting_exits(instrument, side).filter(|order| order.role.is_our_exit()) {
            let place = order.oco.as_ref().map(|oco| *places.entry(oco).or_insert(groups.len()));
            match place.and_then(|place| groups.get_mut(place)) {
                Some(group) => group.0.push(order),
                None => groups.push(Group(vec![order])),
            }
        }
        groups
    }

    /// How much of what was promised a stop has none, reductions on their way aside.
    fn shortfall(&self, instrument: Instrument) -> Qty {
        let Some(promise) = self.book.promises.get(&instrument) else { return Qty::ZERO };
        let side = promise.side.opposite();
        let covered = self.stops(instrument, side).iter().map(|(qty, _)| *qty).sum();
        (promise.qty().min(self.exposure(instrument).reducible(side)) - covered).at_least_zero()
    }

    /// Where a bracket has filled, and its exits may be working though the book lacks them.
    pub(super) fn awaiting_legs(&self) -> impl Iterator<Item = Instrument> + use<'a> {
        self.book.awaiting_legs(self.now.wall, !self.live.is_doubted())
    }

    pub(super) fn awaits_legs(&self, instrument: Instrument) -> bool {
        self.awaiting_legs().any(|awaiting| awaiting == instrument)
    }

    /// Refuses a new resting exit while unreported ones may already take up its room.
    pub(super) fn knows_its_exits(&self, instrument: Instrument) -> Result<(), Refusal> {
        if !self.awaits_legs(instrument) {
            return Ok(());
        }
        let detail = format!(
            "the broker has not yet reported the exits of a bracket in {instrument}, so more could \
             outgrow the position; retry shortly, or use close_position"
        );
        Err(ReasonCode::StaleAccountState.because(detail).retry_after(Millis::seconds(1)))
    }

    /// Refuses a stop that would stand in for a missing promised one and protect less. That would
    /// loosen it without the checks that `set_exits` makes.
    pub(super) fn displaces_no_stop(&self, exit: &Terms) -> Result<(), Refusal> {
        let Terms { instrument, side, limit_price, stop_price, .. } = *exit;
        let is_weaker = |stop| limit_price.is_some() || self.loosens(instrument, side, stop);
        if !stop_price.is_some_and(is_weaker) || self.shortfall(instrument).is_zero() {
            return Ok(());
        }
        Err(ReasonCode::ExitsExceedPosition.because(format!(
            "a promised stop in {instrument} is about to be placed again, and this one would take \
             its room; use set_exits to move it"
        )))
    }

    /// The orders that provide what is `wanted`, each with the group that it joins. Groups that
    /// lack such an exit get one first, so the exits together never outgrow the position.
    pub(super) fn cover(
        &self,
        instrument: Instrument,
        side: Side,
        wanted: &[Wanted],
    ) -> Vec<(Terms, Option<Name>)> {
        let groups = self.groups(instrument, side);
        let free = self.exposure(instrument).reducible(side) - groups.iter().map(Group::size).sum();
        let mut orders = Vec::new();
        for &Wanted { is_stop, price, mut qty } in wanted {
            let exit = |qty| match is_stop {
                true => Terms {
                    order_type: OrderType::Stop,
                    stop_price: Some(price),
                    ..Terms::market(instrument, side, qty)
                },
                false => Terms {
                    order_type: OrderType::Limit,
                    limit_price: Some(price),
                    ..Terms::market(instrument, side, qty)
                },
            };
            for group in groups
                .iter()
                .filter(|group| group.0.iter().all(|leg| leg.terms.is_stop() != is_stop))
            {
                if let Some(oco) =
                    group.0.iter().find_map(|leg| leg.oco.clone()).filter(|_| qty.is_positive())
                {
                    orders.push((exit(group.size()), Some(oco)));
                    qty -= group.size();
                }
            }
            if qty.min(free).is_positive() {
                orders.push((exit(qty.min(free)), None));
            }
        }
        orders
    }
}

impl Turn<'_> {
    /// Places exits on behalf of `cause`. Those that join no group form a new one together.
    pub(super) fn place_exits(
        &mut self,
        cause: &Decision,
        role: Role,
        spec: Spec,
        exits: Vec<(Terms, Option<Name>)>,
    ) -> Vec<OrderId> {
        let mut new_group = None;
        let place = |(terms, joins): (Terms, Option<Name>)| {
            let mut decision = self.draft(&cause.agent, "protect");
            let id = decision.order_id.clone();
            let oco = joins.unwrap_or_else(|| {
                new_group.get_or_insert_with(|| Name::from(id.to_string())).clone()
            });
            decision.reason = cause.reason.clone();
            decision.order = Some(Proposal { terms, tif: Tif::Gtc, bracket: None, spec });
            self.enter(decision, Placement { oco: Some(oco), ..Placement::of(role) });
            id
        };
        exits.into_iter().map(place).collect()
    }

    /// Cuts our resting exits on `side` down to `room`. Says whether they already fit.
    pub(super) fn trim_exits(
        &mut self,
        instrument: Instrument,
        side: Side,
        mut room: Qty,
        why: &'static str,
    ) -> bool {
        let mut groups = self.standing().groups(instrument, side);
        if groups.iter().map(Group::size).sum::<Qty>() <= room {
            return true;
        }
        // Groups with a stop are kept before those without, and tight stops before loose ones.
        groups.sort_by_key(|group| {
            (group.stop().is_none(), group.stop().map(|stop| side.signed(stop)))
        });
        let mut cuts = Vec::new();
        for Group(legs) in groups {
            let keep = legs.iter().map(|leg| leg.resting()).fold(room, Ord::min);
            room -= keep;
            let too_large = legs.into_iter().filter(|leg| leg.resting() > keep);
            cuts.extend(
                too_large
                    .map(|leg| (leg.id.clone(), keep.is_positive().then(|| leg.filled() + keep))),
            );
        }
        cuts.into_iter().for_each(|(id, qty)| self.cut(id, qty, why));
        false
    }

    pub(super) fn match_exits_to_positions(&mut self) {
        let exits = self
            .book
            .orders
            .open()
            .filter(|order| order.role.is_our_exit())
            .map(|order| order.terms.instrument);
        let instruments: BTreeSet<_> = exits.chain(self.book.promises.keys().copied()).collect();
        for instrument in instruments {
            if !self.book.closes.cover(instrument) {
                self.trim_to_position(instrument);
                self.keep_promise(instrument);
            }
        }
    }

    fn trim_to_position(&mut self, instrument: Instrument) {
        // An exit that was reported ahead of its entry's fill only seems too large.
        let in_flux = |order: &Order| {
            order.queued.is_some()
                || order.unbooked().is_positive()
                || order.legs_ahead().is_positive()
        };
        let position = self.book.ledger.position(instrument);
        let reported = self.live.current_report().map(|report| {
            report
                .iter()
                .find(|held| held.instrument == instrument)
                .map_or(Qty::ZERO, |held| held.qty)
        });
        if self.live.trust != Trust::Reconciled
            || reported != Some(position)
            || self.book.orders.open_in(instrument).any(in_flux)
        {
            return;
        }
        for side in [Side::Buy, Side::Sell] {
            self.trim_exits(
                instrument,
                side,
                (-side.signed(position)).at_least_zero(),
                "it outgrew its position",
            );
        }
    }

    fn keep_promise(&mut self, instrument: Instrument) {
        let mut shortfall = self.standing().shortfall(instrument);
        let Some(promise) =
            self.book.promises.get(&instrument).filter(|_| shortfall.is_positive()).cloned()
        else {
            return;
        };
        let is_overdue = self
            .live
            .timers
            .held_for(Condition::Uncovered(instrument), self.account.guardrails.protect_within);
        if self.live.trust != Trust::Reconciled {
            return;
        }
        let spec = self.standing().spec(instrument).filter(|_| !promise.refused);
        let Some(spec) = spec else { return self.close_unprotected(instrument) };
        if !is_overdue {
            return;
        }
        // A broker that cancels stops, or never hears of them, has refused them as well.
        let a_try = self.account.guardrails.protect_within + self.config.link.ack_timeout;
        if promise.was_replaced_twice_since((a_try + a_try + a_try).before(self.now.wall)) {
            return self.close_unprotected(instrument);
        }
        let side = promise.side.opposite();
        let mut cause = self.draft(DAEMON, "protect");
        cause.reason = Some("a promised stop was not working".to_owned());
        for &(promised, price) in promise.stops.iter().rev() {
            let standing = self.standing();
            let working = standing
                .stops(instrument, side)
                .iter()
                .filter(|(_, at)| *at == price)
                .map(|(qty, _)| *qty)
                .sum();
            let qty = (promised - working).min(shortfall);
            let exits = standing.cover(instrument, side, &[Wanted { is_stop: true, price, qty }]);
            self.place_exits(&cause, Role::Replacement, spec, exits);
            shortfall = self.standing().shortfall(instrument);
        }
        if shortfall.is_positive() {
            self.close_unprotected(instrument);
        }
    }

    /// Closes a position whose promised stop cannot be placed. If that has failed, it waits a minute.
    fn close_unprotected(&mut self, instrument: Instrument) {
        let has_failed = !self.book.closes.failed.is_empty() && self.control.kill.is_some();
        if !has_failed || self.live.timers.held_for(Condition::Unprotected(instrument), AGAIN_AFTER)
        {
            self.close_because(
                Some(instrument),
                "its promised stop could not be placed".to_owned(),
            );
        }
    }
}
