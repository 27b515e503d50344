//! Trailing stops. pitguard moves the real stop at the broker, and only ever tighter, so the stop
//! itself remembers how far it has got.

use std::collections::BTreeMap;

use pitguard_model::order::Order;
use pitguard_model::value::{Instrument, Millis, Price, Rounding, Side};

use crate::context::{AccountMut, AccountRef};
use crate::record::Record;
use crate::timers::Condition;

/// How often one account's stops are moved, whatever the number of its positions. Brokers allow a
/// few requests a second, and getting out must find some left.
const MOVE_EVERY: Millis = Millis::seconds(1);
const RESUBSCRIBE_EVERY: Millis = Millis::seconds(10);

/// The side that opened a position, and the distance at which its stops follow.
type Trail = (Side, Price);

/// The best price of each position that trails, since that trail began or the daemon did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trails {
    best: BTreeMap<Instrument, (Trail, Price)>,
    /// When a stop last moved, and whose it was. The others have their turn first.
    last_move: Option<(Millis, Instrument)>,
}

impl Trails {
    /// Notes the latest prices, and moves one position's stops if they are behind.
    pub(crate) fn follow(&mut self, account: &mut AccountMut) {
        let trailing = account.ledger().wanted.iter();
        let trailing: BTreeMap<_, _> =
            trailing.filter_map(|(it, wanted)| Some((*it, (wanted.side, wanted.trail?)))).collect();
        self.best.retain(|instrument, (trail, _)| trailing.get(instrument) == Some(trail));
        let mut behind = Vec::new();
        for (instrument, trail @ (side, _)) in trailing {
            if account.timers().every(Condition::Trailing(instrument), RESUBSCRIBE_EVERY) {
                account.awaits_quote(instrument);
            }
            let view = account.view();
            // While the position is in doubt, the price may be that of other shares.
            let is_known = view.sync.confidence(instrument).is_known();
            let Some(price) = market_price(view, instrument).filter(|_| is_known) else {
                self.best.remove(&instrument);
                continue;
            };
            let (_, best) = self.best.entry(instrument).or_insert((trail, price));
            *best = side.signed(side.signed(*best).max(side.signed(price)));
            behind.extend(next_stop(view, instrument, *best).map(|stop| (instrument, stop)));
        }
        let (at, moved) = self.last_move.unzip();
        let next =
            behind.iter().find(|(instrument, _)| Some(*instrument) > moved).or(behind.first());
        if let Some(&(instrument, stop)) = next
            && account.view().may_command()
            && at.is_none_or(|at| account.timers().reached(at + MOVE_EVERY))
        {
            self.last_move = Some((account.now().mono, instrument));
            account.record(Record::Trailed { account: account.name(), instrument, stop });
        }
    }
}

/// The last trade, or else a fresh mark. A stock's quote that is a tenth away from its mark may be
/// from the other side of a split, and is no price until the mark agrees.
pub(super) fn market_price(account: AccountRef, instrument: Instrument) -> Option<Price> {
    let last = account.fresh_quote(instrument).and_then(|quote| quote.last);
    let mark = account.mark(instrument);
    let has_jumped = |(last, mark): (Price, Price)| (last - mark).abs().times(10) > mark;
    match instrument.is_stock() && last.zip(mark).is_some_and(has_jumped) {
        true => None,
        false => last.or(mark.filter(|_| account.is_ready())),
    }
}

/// The stop that lies `distance` behind the `best` price of a position that `side` opened. If the
/// market has already come back past that, it is the nearest stop that a broker will take.
pub(super) fn stop_behind(
    account: AccountRef,
    (instrument, side): (Instrument, Side),
    best: Price,
    distance: Price,
) -> Option<Price> {
    let spec = account.spec(instrument)?;
    let market =
        account.touch(instrument, side.opposite()).or(market_price(account, instrument))?;
    let nearest = side.signed(market) - spec.tick_at(instrument, market);
    let stop = side.signed((side.signed(best) - distance).min(nearest));
    let away = if side == Side::Buy { Rounding::Down } else { Rounding::Up };
    instrument.real_price(Some(spec.round(instrument, stop, away)))
}

/// Where the stops of a position that trails should go now, if that is tighter than they are.
fn next_stop(account: AccountRef, instrument: Instrument, best: Price) -> Option<Price> {
    let wanted = account.ledger.wanted.get(&instrument)?;
    let stop = stop_behind(account, (instrument, wanted.side), best, wanted.trail?)?;
    let is_busy = |order: &Order| {
        let was_just_refused = order.refused_command.is_some()
            && Millis::apart(order.changed_at, account.now.wall) < account.config.link.ack_timeout;
        order.is_stop_market() && (order.wanted_price.is_some() || was_just_refused)
    };
    let is_looser = |own: Price| wanted.side.signed(stop - own).is_positive();
    let is_behind = wanted.required() < account.ledger.positions.qty(instrument).abs()
        || wanted.exits.iter().filter_map(|exit| exit.stop).any(is_looser);
    let may_move = !account.ledger.closes.cover(instrument)
        && !account.ledger.orders.open_in(instrument).any(is_busy);
    (is_behind && may_move).then_some(stop)
}
