//! Gathering the facts that the chain reads.

use pitguard_model::order::Role;
use pitguard_model::value::{Instrument, Millis, Name, OrderId, Price, Qty, Side, Size, Terms};
use pitguard_risk::facts::{
    AtRisk, Conflicts, DayFacts, ExposureFacts, Facts, PaceFacts, PriorOrder, Window,
};

use super::turn::Standing;
use crate::exposure::{Exposure, Exposures, Leanings, leanings};
use crate::outcome::Status;
use crate::state::{Book, DuplicateKey, Order};

impl Standing<'_> {
    /// The facts for an order that was asked for as `size`. A held order that is being approved is
    /// `itself`, and does not count against itself.
    pub(super) fn facts(&self, terms: &Terms, size: Size, itself: Option<&Order>) -> Facts {
        let (Terms { instrument, side, .. }, live, day) = (*terms, self.live, &self.book.day);
        let all = self.exposures(|_| true);
        let here = all.get(&instrument).copied().unwrap_or_default();
        let pnl = self.day_pnl();
        let counted_today = itself.is_some_and(|order| order.placed_at >= day.span.start);
        Facts {
            now: self.now.wall,
            kill_engaged: self.control.kill.is_some(),
            link: live.link_state(),
            unreconciled: live
                .doubt()
                .or_else(|| pnl.is_none().then(|| Name::new_static("a position has no mark yet"))),
            state_age_ms: live.usable_at.map(|at| self.now.mono - at),
            day: DayFacts {
                span: day.span,
                halts: day.halts.clone(),
                pnl,
                range: live.range,
                realized: self.realised(),
                orders: day.orders.saturating_sub(counted_today.into()),
                losses: day.losses,
            },
            equity: self.equity(),
            peak: self.peak(),
            quote: self.quote(instrument),
            exposure: self.exposure_facts(&all, &here, instrument, side),
            conflicts: Conflicts {
                closing: self.book.closes.cover(instrument) || self.book.closes.owed.is_some(),
                opposed: here.leans(side.opposite()),
                opposed_by_bracket: here.unfilled(side.opposite()).has_bracket,
                hedge: self.hedge(&all, instrument, side),
            },
            at_risk: self.at_risk(&all, None),
            pace: self.pace_facts(
                &DuplicateKey { instrument, side, size, reduction: false },
                itself.map(|order| &order.id),
            ),
        }
    }

    fn exposure_facts(
        &self,
        all: &Exposures,
        here: &Exposure,
        instrument: Instrument,
        side: Side,
    ) -> ExposureFacts {
        let in_full = |of: Instrument, qty| match of.expiry {
            Some(_) => self.config.contracts.in_full_contracts(of.root, qty),
            None => qty,
        };
        let others = || all.iter().filter(|(other, _)| **other != instrument);
        let unfilled = here.unfilled(side);
        ExposureFacts {
            position: self.book.ledger.position(instrument),
            same_way: here.worst(side),
            other_expiries: others()
                .filter(|(other, _)| other.root == instrument.root)
                .map(|(_, it)| it.worst_size())
                .sum(),
            elsewhere: others().map(|(other, it)| in_full(*other, it.worst_size())).sum(),
            weight: in_full(instrument, Qty::ONE),
            reducible: here.reducible(side),
            resting_exits: unfilled.our_exits + unfilled.manual,
        }
    }

    /// Where the same underlying goes against `side`: in another contract, or in another account
    /// of the same mode.
    fn hedge(
        &self,
        all: &Exposures,
        instrument: Instrument,
        side: Side,
    ) -> Option<(Name, Instrument)> {
        let sibling =
            instrument.expiry.and_then(|_| self.config.contracts.sibling(instrument.root));
        let is_kin = |other: Instrument| {
            other.expiry.is_some() == instrument.expiry.is_some()
                && (other.root == instrument.root || Some(other.root) == sibling)
        };
        let opposes = |&(other, way): &(Instrument, Side)| way != side && is_kin(other);
        let is_peer = |book: &Book| {
            let account = self.config.accounts.get(&book.account);
            account.is_some_and(|it| {
                it.broker_account == book.broker_account && it.mode == self.account.mode
            })
        };
        let own = leanings(all).find(|leaning| leaning.0 != instrument && opposes(leaning));
        own.map(|(other, _)| (self.account.name.clone(), other)).or_else(|| {
            self.others.into_iter().flatten().find_map(|book| {
                let (other, _) = Leanings::of(book).find(opposes)?;
                is_peer(book).then(|| (book.account.clone(), other))
            })
        })
    }

    /// What every position and working entry loses at its stop, or nothing if one has no stop.
    /// `moved` puts one position's stops at a new price.
    pub(super) fn at_risk(
        &self,
        all: &Exposures,
        moved: Option<(Instrument, Price)>,
    ) -> Option<AtRisk> {
        let mut total = AtRisk::default();
        for (&instrument, exposure) in all {
            let has_manual_entry =
                |side| exposure.unfilled(side).manual > exposure.held_against(side);
            if exposure.is_disputed() || has_manual_entry(Side::Buy) || has_manual_entry(Side::Sell)
            {
                return None;
            }
            let stop = moved.filter(|(own, _)| *own == instrument).map(|(_, stop)| stop);
            total = total.plus(self.position_at_risk(instrument, stop)?);
        }
        for entry in self
            .book
            .orders
            .open()
            .filter(|order| order.role == Role::Entry && order.unfilled().is_positive())
        {
            let (terms, stop) = (&entry.terms, entry.bracket?.stop_loss);
            let from = terms.fills_at(entry.expected_price).or(terms.price())?;
            let spec = self.spec(terms.instrument)?;
            total = total.plus(AtRisk::entry(spec, terms.side, entry.unfilled(), from, stop));
        }
        Some(total)
    }

    /// The worse of what the working stops and the promised ones would lose, from the mark. They
    /// differ only while the broker has yet to confirm a change.
    fn position_at_risk(&self, instrument: Instrument, moved_to: Option<Price>) -> Option<AtRisk> {
        let position = self.book.ledger.position(instrument);
        let Some(side) = Side::of(position) else { return Some(AtRisk::default()) };
        let working = self.stops(instrument, side.opposite());
        let promised = match moved_to {
            Some(stop) => vec![(position.abs(), stop)],
            None => self
                .book
                .promises
                .get(&instrument)
                .map(|promise| promise.stops.clone())
                .unwrap_or_default(),
        };
        let (spec, mark) = (self.spec(instrument)?, self.mark(instrument)?);
        let loss = |mut stops: Vec<(Qty, Price)>| {
            stops.sort_by_key(|(_, stop)| side.signed(*stop));
            let (mut bare, mut total) = (position.abs(), AtRisk::default());
            for (qty, stop) in stops {
                total = total.plus(AtRisk::position(spec, side, qty.min(bare), mark, stop));
                bare -= qty.min(bare);
            }
            bare.is_zero().then_some(total)
        };
        loss(working).into_iter().chain(loss(promised)).max_by_key(|at_risk| at_risk.to_stops)
    }

    fn pace_facts(&self, likeness: &DuplicateKey, itself: Option<&OrderId>) -> PaceFacts {
        let (pace, now) = (&self.book.pace, self.now.wall);
        let since = |at| Millis::between(at, now);
        PaceFacts {
            twin: self.twin(likeness, itself),
            since_loss_ms: pace.last_loss.map(since),
            since_exit_ms: pace.last_exit.get(&likeness.instrument.root).copied().map(since),
            since_order_ms: pace.last_order(itself).map(since),
            minute: pace.window(now, Window::MINUTE, itself),
            hour: pace.window(now, Window::HOUR, itself),
        }
    }

    /// An unresolved order of this likeness, or else the latest that did not end unfilled.
    pub(super) fn twin(
        &self,
        likeness: &DuplicateKey,
        itself: Option<&OrderId>,
    ) -> Option<PriorOrder> {
        let orders = &self.book.orders;
        let unresolved = orders
            .open()
            .find(|order| order.status == Status::TimedOut && order.likeness() == Some(*likeness));
        let latest = || {
            let mut alike = self.book.pace.alike(likeness).filter(|(_, id)| Some(id) != itself);
            alike
                .find(|(_, id)| orders.get(id).is_none_or(|order| !order.came_to_nothing()))
                .cloned()
        };
        let (at, order_id) =
            unresolved.map(|order| (order.placed_at, order.id.clone())).or_else(latest)?;
        Some(PriorOrder {
            order_id,
            age_ms: Millis::between(at, self.now.wall),
            unresolved: unresolved.is_some(),
        })
    }
}
