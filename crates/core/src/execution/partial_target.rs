//! A target for a part of a position.
//!
//! A fill of a target cancels its whole OCO group, so the part needs a group of its own. Other groups
//! are made smaller first, and the part's stop and target are placed in the room that leaves.

use pitguard_model::link::Modifiable;
use pitguard_model::order::{Order, OrderState, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Millis, OrderId, OrderType, Price, Qty, Side};

use super::cover::knows_its_exits;
use super::groups::Group;
use super::queue;
use crate::account::SPLIT_OFF_PAUSE;
use crate::context::AccountRef;

/// What must change at the broker so that a part can have its target.
#[derive(Default)]
pub(super) struct Room {
    /// The targets that simply move to the new price.
    pub(super) moved: Vec<OrderId>,
    /// The exits that are made smaller, each with the size that it keeps.
    pub(super) cuts: Vec<(OrderId, Qty)>,
}

/// Finds the room for `qty` at `target`, among the exits on `side`: first where there is no
/// target, then where the furthest one is.
pub(super) fn find_room(
    account: AccountRef,
    (instrument, side): (Instrument, Side),
    qty: Qty,
    target: Price,
) -> Result<Room, Refusal> {
    let (held, wanted) =
        (account.ledger.positions.qty(instrument).abs(), account.ledger.wanted.get(&instrument));
    let more = qty - wanted.map_or(Qty::ZERO, |wanted| wanted.targeted_at(target));
    let mut groups = Group::all(account.ledger.orders.open_in(instrument), side);
    check(account, (instrument, side), &groups, qty, more)?;

    let mut needed = more - (held - groups.iter().map(Group::size).sum()).at_least_zero();
    let price_of = |group: &Group| group.target().and_then(Order::intended_price);
    groups.retain(|group| price_of(group) != Some(target));
    groups.sort_by_key(|group| price_of(group).map(|price| side.signed(price)));
    let mut room = Room::default();
    for group in groups {
        let keep = group.size() - needed;
        if !needed.is_positive() {
            break;
        } else if keep.is_positive() {
            room.cuts.extend(group.0.iter().map(|leg| (leg.id.clone(), keep)));
        } else {
            room.moved.extend(group.target().map(|order| order.id.clone()));
        }
        needed -= group.size();
    }
    Ok(room)
}

fn check(
    account: AccountRef,
    (instrument, side): (Instrument, Side),
    groups: &[Group],
    qty: Qty,
    more: Qty,
) -> Result<(), Refusal> {
    let (held, wanted) =
        (account.exposure(instrument).reducible(side), account.ledger.wanted.get(&instrument));
    let exits = || groups.iter().flat_map(|group| &group.0);
    let is_placed_limit =
        |it: &&Order| it.role == Role::Exit && it.terms.order_type != OrderType::Stop;
    let no_room = |why: String| Err(ReasonCode::ExitsExceedPosition.because(why));
    let wait = |why: &str, time| {
        Err(ReasonCode::StaleAccountState
            .because(format!("{why}; retry shortly"))
            .retry_after(time))
    };
    if qty > held {
        no_room(format!("qty is {qty}, and only {held} {instrument} is held; ask for no more"))
    } else if more < Qty::ZERO {
        no_room(format!(
            "{} has that target already; to move a part of it, give that part another price",
            qty - more
        ))
    } else if exits().any(is_placed_limit)
        || account.exposure(instrument).unfilled(side).manual.is_positive()
    {
        no_room(format!(
            "an order from place_order, or from the broker, already closes a part of {instrument}; cancel it first"
        ))
    } else if !account.capabilities().oco && exits().any(|it| it.is_stop_market()) {
        Err(ReasonCode::NotSupported.because(
            "this broker cannot pair a new target with a stop, and both could fill; use wait_for, and then reduce_position",
        ))
    } else if exits().any(|it| it.state != OrderState::Working)
        || account.worst_case(instrument).required_unprotected.is_positive()
    {
        wait("the broker has yet to confirm this position's exits", Millis::seconds(1))
    } else if wanted.is_some_and(|it| it.just_split_off(account.now.wall) + more > held) {
        wait(
            "each new target takes its part's stop off for a moment, and there have been many",
            SPLIT_OFF_PAUSE,
        )
    } else if account.capabilities().modify != Modifiable::All
        && exits().any(|it| queue::is_just_back(account, it))
    {
        wait(
            "this broker must cancel a stop to make it smaller, and this one is new",
            account.limits().protect_within,
        )
    } else {
        knows_its_exits(account, instrument)
    }
}
