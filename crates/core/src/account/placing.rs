//! What a decision, a command or a broker's report does to the orders and the wanted exits.

use std::sync::Arc;

use jiff::Timestamp;
use pitguard_model::link::OrderReport;
use pitguard_model::order::{
    Actor, ApprovalRequest, HeldChange, Leg, Order, OrderEvent, OrderState, Proposal, Role,
    Unconfirmed, WantedExit,
};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{
    Instrument, Millis, Name, OrderId, OrderType, Price, Qty, Side, Terms, Tif,
};
use pitguard_risk::worst_case::stops;

use super::booking::{note_overfill, wanted_exits};
use super::ledger::{AccountLedger, UsedKey};
use super::orders::Orders;
use super::pace::DuplicateKey;
use super::wanted::{Due, WantedExits, WayOut};
use crate::outcome::{ChangedOrder, MovedExits, Receipt, Status, Subject};
use crate::record::{Decision, Placement, Supervision};

pub(super) fn take_decision(ledger: &mut AccountLedger, now: Timestamp, decision: &Decision) {
    let id = &decision.order_id;
    if let (Some(proposal), Some(placement)) = (&decision.order, &decision.placement) {
        place(ledger, now, decision, proposal, placement);
    } else if let (Some(code), Some(detail)) = (decision.reason_code, &decision.detail) {
        // Only a held order that fails its approval is in the ledger when it is refused.
        set_status(ledger, now, id, decision.status, Some(code.because(detail)));
    }
    match &decision.subject {
        Some(Subject::Close { close_id, instrument, waits }) if close_id == id => {
            start_close(ledger, id, *instrument, *waits);
            if decision.status == Status::Done {
                ledger.closes.end(now, id, None);
            }
        }
        Some(Subject::Close { close_id, .. }) if !decision.agent.is_agent() => {
            ledger.closes.renew(|close| close.id == *close_id);
        }
        Some(Subject::Cancel(target)) => cancel_for_agent(ledger, now, id, target),
        Some(Subject::Change(changed)) => change_order(ledger, now, decision, changed),
        Some(Subject::Exits(moved)) => move_exits(ledger, now, moved),
        _ => {}
    }
    if let Some(key) = &decision.key {
        let used = UsedKey {
            fingerprint: key.fingerprint,
            id: id.clone(),
            agent: Some(decision.agent.name().into()),
            subject: decision.subject.clone().unwrap_or(Subject::Order),
            at: now,
        };
        Arc::make_mut(&mut ledger.keys).insert(key.idempotency_key.clone(), used);
    }
}

fn place(
    ledger: &mut AccountLedger,
    now: Timestamp,
    decision: &Decision,
    proposal: &Proposal,
    placement: &Placement,
) {
    let (id, terms) = (&decision.order_id, proposal.terms);
    // Even if the clock has gone back, its fills cannot explain what was adopted before it.
    ledger.last_adoption = ledger.last_adoption.map(|at| at.min(Millis(1).before(now)));
    let take_placement = |order: &mut Order| {
        (order.tif, order.bracket, order.sent_at) = (Some(proposal.tif), proposal.bracket, now);
        (order.role, order.oco) = (placement.role, placement.oco.clone());
        order.expected_price = placement.expected_price;
    };
    let approve = |held: &mut Order| {
        take_placement(held);
        held.advance(placement.queued.clone().map_or(OrderEvent::Sent, OrderEvent::Queued));
    };
    // An order that is approved counts from now, and no longer from when it was held.
    uncount(ledger, id);
    if ledger.orders.change(id, now, approve).is_none() {
        let state = match (decision.status, &placement.queued) {
            (Status::Held, _) => OrderState::Held(approval_request(decision).into()),
            (_, Some(wait)) => OrderState::Queued(wait.clone()),
            (_, None) => OrderState::PendingNew,
        };
        let mut order = Order::new(id.clone(), terms, placement.role, state, now);
        take_placement(&mut order);
        order.reason = decision.reason.as_deref().map(Name::from);
        (order.asked, order.is_link_test) = (decision.asked, decision.agent == Actor::LinkTest);
        insert(ledger, now, order, placement.parent_id.as_ref());
    }
    if let Some(key) = ledger.orders.get(id).and_then(DuplicateKey::of) {
        ledger.pace.note(now, id, key);
        ledger.day.orders = ledger.day.orders.saturating_add(u32::from(!key.reduction));
    }
    if placement.role.is_our_exit() && terms.is_market() && placement.queued.is_some() {
        require_working_stops(ledger, terms.instrument, |stop| stop.role == Role::Exit);
    }
    if placement.role == Role::Replacement {
        ledger.wanted.entry(terms.instrument).and_modify(|it| it.note_replacement(now));
    }
}

/// Adds a new order, as a leg of the entry `parent_id` if it has one.
fn insert(
    ledger: &mut AccountLedger,
    now: Timestamp,
    mut order: Order,
    parent_id: Option<&OrderId>,
) {
    if let Some(entry) = parent_id {
        ledger.orders.change(entry, now, |entry| {
            let is_stop = order.terms.is_stop();
            // The bridge's legs may be ahead of their fills. Ours may cover more than this entry.
            let uncovered = entry.fills.in_position() - entry.legs_qty(is_stop);
            let qty =
                if order.tif.is_some() { order.terms.qty.min(uncovered) } else { order.terms.qty };
            entry.legs.push(Leg { id: order.id.clone(), is_stop, qty: qty.at_least_zero() });
        });
        order.parent_id = Some(entry.clone());
    }
    ledger.orders.insert(order.into());
}

/// These stops are about to be taken off, and must come back while the position stays.
pub(super) fn require_working_stops(
    ledger: &mut AccountLedger,
    instrument: Instrument,
    is_taken_off: impl Fn(&Order) -> bool,
) {
    let position = ledger.positions.qty(instrument);
    let Some(side) = Side::of(position) else { return };
    let orders: Vec<_> = ledger.orders.open_in(instrument).collect();
    let is_required = |id: &OrderId| {
        let exits = ledger.wanted.get(&instrument).into_iter().flat_map(|it| &it.exits);
        exits.filter_map(|exit| exit.order_id.as_ref()).any(|source| source == id)
    };
    let at_stake: Vec<_> = stops(&orders, side.opposite())
        .into_iter()
        .filter(|stop| is_taken_off(stop.order) && !is_required(&stop.order.id))
        .map(|stop| (stop.order.id.clone(), stop.qty, stop.price))
        .collect();
    for (id, qty, price) in at_stake {
        if let Some(wanted) = wanted_exits(ledger, instrument) {
            wanted.require(position.abs(), qty, price, &id);
        }
    }
}

fn start_close(ledger: &mut AccountLedger, id: &OrderId, scope: Option<Instrument>, waits: bool) {
    ledger.closes.start(id.clone(), scope, waits);
    let held: Vec<_> = ledger.open_positions().map(|(instrument, _)| instrument).collect();
    for instrument in held.into_iter().filter(|held| scope.is_none_or(|own| own == *held)) {
        require_working_stops(ledger, instrument, |stop| !stop.role.protects());
    }
}

/// A stop that was missing when the link came up has had its grace, and a snapshot will come first.
pub(super) fn hasten_missing_stops(ledger: &mut AccountLedger) {
    for (instrument, wanted) in &mut ledger.wanted {
        if lacks_stops(&ledger.orders, *instrument, wanted) && !wanted.refused {
            wanted.due = Due::Now;
        }
    }
}

fn lacks_stops(orders: &Orders, instrument: Instrument, wanted: &WantedExits) -> bool {
    let stops = orders.open_in(instrument).filter(|order| order.is_stop_market());
    stops.map(Order::resting).sum::<Qty>() < wanted.required()
}

pub(super) fn end_close(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    failure: Option<&Refusal>,
) {
    if let Some(close) = ledger.closes.get_mut(id).filter(|_| failure.is_some()) {
        for (_, wanted) in ledger.wanted.iter_mut().filter(|(it, _)| close.covers(**it)) {
            (wanted.due, wanted.refused) = (Due::Now, false);
            wanted.failed_way_out = Some((now, WayOut::Close));
        }
    }
    ledger.closes.end(now, id, failure);
}

pub(super) fn send_closing_order(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    terms: Terms,
) {
    let order = Order::new(id.clone(), terms, Role::Closing, OrderState::PendingNew, now);
    insert(ledger, now, Order { tif: Some(Tif::Day), ..order }, None);
    ledger.closes.see_closing_order(now, terms.instrument, id);
}

/// A stop that an agent may cancel, and does, is no longer required.
fn cancel_for_agent(ledger: &mut AccountLedger, now: Timestamp, request: &OrderId, id: &OrderId) {
    let Some(order) = ledger.orders.get(id).filter(|order| order.state.is_at_broker()) else {
        return;
    };
    if let Some(wanted) = ledger.wanted.get_mut(&order.terms.instrument) {
        let is_its_own = |exit: &WantedExit| exit.order_id.as_ref() == Some(id);
        if order.role == Role::Exit {
            wanted.change(order.terms.qty, is_its_own, |exit| exit.stop = None);
        }
    }
    let cancel = Unconfirmed::Cancel { request_id: request.clone(), at: now };
    change(ledger, now, id, |order| order.send_command(cancel));
}

fn move_exits(ledger: &mut AccountLedger, now: Timestamp, moved: &MovedExits) {
    for id in &moved.orders {
        want_at(ledger, now, id, |exit| moved.price_for(exit));
    }
    let held = ledger.positions.qty(moved.instrument).abs();
    if moved.qty.is_some() || moved.trail.is_some() {
        require_working_stops(ledger, moved.instrument, |stop| !stop.role.protects());
    }
    if let Some(wanted) = wanted_exits(ledger, moved.instrument) {
        wanted.take(now, held, moved);
    }
}

/// Tightens each stop of the position that is looser than `stop`, and gives that one to the rest.
pub(super) fn trail(
    ledger: &mut AccountLedger,
    now: Timestamp,
    instrument: Instrument,
    stop: Price,
) {
    let held = ledger.positions.qty(instrument).abs();
    let Some(wanted) = wanted_exits(ledger, instrument) else { return };
    wanted.tighten(held, stop);
    let side = wanted.side.opposite();
    let is_looser = |order: &&Order| {
        let is_a_stop =
            order.role.is_our_exit() && order.is_stop_market() && order.terms.side == side;
        is_a_stop && order.intended_price().is_some_and(|it| side.signed(it - stop).is_positive())
    };
    let looser = ledger.orders.open_in(instrument).filter(is_looser).map(|it| it.id.clone());
    for id in looser.collect::<Vec<_>>() {
        want_at(ledger, now, &id, |_| Some(stop));
    }
}

fn want_at(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    price: impl FnOnce(&Order) -> Option<Price>,
) {
    change(ledger, now, id, |exit| {
        exit.wanted_price = price(exit).filter(|_| exit.state.is_live());
        exit.refused_command = None;
        exit.advance(OrderEvent::CommandsChanged);
    });
}

fn change_order(
    ledger: &mut AccountLedger,
    at: Timestamp,
    decision: &Decision,
    changed: &ChangedOrder,
) {
    let (request_id, terms, bracket) = (decision.order_id.clone(), changed.terms, changed.bracket);
    change(ledger, at, &changed.order_id, |order| {
        (order.held_change, order.refused_command) = (None, None);
        if decision.status == Status::Held {
            let request = approval_request(decision);
            order.held_change = Some(HeldChange { request_id, at, request, terms, bracket }.into());
        } else if changed.is_sent {
            let bracket = bracket.filter(|_| bracket != order.bracket);
            order.send_command(Unconfirmed::Replace { request_id, at, terms, bracket });
        } else {
            order.bracket = bracket;
        }
    });
}

fn approval_request(decision: &Decision) -> ApprovalRequest {
    ApprovalRequest { agent: decision.agent.name().into(), reason: decision.reason.clone() }
}

pub(super) fn send_command(ledger: &mut AccountLedger, now: Timestamp, command: &Supervision) {
    // The position is to have an agent's own stop back, if it is pitguard that takes it off.
    let cancelled = ledger.orders.get(&command.order_id).filter(|_| command.change().is_none());
    if let Some((instrument, oco)) = cancelled.map(|it| (it.terms.instrument, it.oco.clone())) {
        let goes = |stop: &Order| stop.id == command.order_id || (oco.is_some() && stop.oco == oco);
        require_working_stops(ledger, instrument, |stop| stop.role == Role::Exit && goes(stop));
    }
    let request_id = command.request_id.as_ref().unwrap_or(&command.order_id).clone();
    change(ledger, now, &command.order_id, |order| {
        order.send_command(match command.change() {
            Some(change) => Unconfirmed::Replace {
                request_id,
                at: now,
                terms: change.made_to(order.intended()),
                bracket: None,
            },
            None => Unconfirmed::Cancel { request_id, at: now },
        });
    });
}

/// An exit that could not be moved is wanted where it is.
pub(super) fn fail_command(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    request_id: Option<&OrderId>,
    why: &Refusal,
) {
    if let Some(order) = ledger.orders.get(id).filter(|order| order.wanted_price.is_some())
        && let Some(wanted) = ledger.wanted.get_mut(&order.terms.instrument)
    {
        let (qty, from, to) = (order.resting(), order.wanted_price, order.terms.price());
        if order.is_stop_market() {
            wanted.change(qty, |exit| exit.stop == from, |exit| exit.stop = to);
        } else {
            wanted.change(qty, |exit| exit.target == from, |exit| exit.target = to);
        }
    }
    change(ledger, now, id, |order| order.fail_command(request_id, why.clone()));
}

/// A broker's report of an order, with what the reconciler made of it.
pub(super) struct OrderUpdate<'a> {
    pub(super) order: &'a OrderReport,
    pub(super) resurfaced: bool,
    pub(super) inexact_leg: bool,
}

pub(super) fn take_report(ledger: &mut AccountLedger, now: Timestamp, update: &OrderUpdate) {
    let id = &update.order.order_id;
    if ledger.orders.get(id).is_none() {
        adopt(ledger, now, update);
    }
    let revived = ledger.orders.get(id).filter(|_| update.resurfaced);
    let is_wanted = revived.is_some_and(|order| is_still_wanted(ledger, order));
    change(ledger, now, id, |order| {
        if update.resurfaced {
            order.revive(is_wanted);
        }
        order.take_report(update.order);
    });
}

/// Whether an order that was thought ended may go on working. The owner's may, and a close's. So
/// may a stop or a target at a wanted price: cancelling it would only call for another.
fn is_still_wanted(ledger: &AccountLedger, order: &Order) -> bool {
    let mut exits = ledger.wanted.get(&order.terms.instrument).into_iter().flat_map(|it| &it.exits);
    let price_of = |exit: &WantedExit| if order.is_stop_market() { exit.stop } else { exit.target };
    match order.role {
        Role::Manual | Role::Closing => true,
        role => role.protects() && exits.any(|exit| price_of(exit) == order.terms.price()),
    }
}

/// Takes in an order that the ledger lacks. Only the bridge's own have a parent. One that pitguard
/// named has lost its decision to a failing disk, and must be looked after all the same.
fn adopt(ledger: &mut AccountLedger, now: Timestamp, update: &OrderUpdate) {
    let OrderReport { order_id: id, terms, parent_id, oco, .. } = update.order;
    let opposes = Side::of(ledger.positions.qty(terms.instrument)) == Some(terms.side.opposite());
    let role = match parent_id {
        None if id.is_ours() && !terms.is_market() => {
            // No entry is in a group. Where there are no groups, only exits are sent unrecorded.
            let is_grouped = oco.as_ref().is_some_and(|oco| !oco.is_empty());
            if is_grouped || (opposes && terms.is_stop()) { Role::Protective } else { Role::Entry }
        }
        None => Role::Manual,
        Some(request) if ledger.closes.sent(request) || terms.is_market() => Role::Closing,
        Some(_) => Role::Protective,
    };
    let known = |price: Option<Price>| price.filter(|price| !price.is_zero());
    let (limit_price, stop_price) = (known(terms.limit_price), known(terms.stop_price));
    let terms = Terms { limit_price, stop_price, ..*terms };
    let mut order = Order::new(id.clone(), terms, role, OrderState::PendingNew, now);
    let entry_id = parent_id.as_ref().filter(|_| role == Role::Protective);
    let entry = entry_id.and_then(|entry_id| ledger.orders.get(entry_id));
    order.wanted_price = entry.and_then(|entry| price_of_leg(entry, &order, update.inexact_leg));
    let orphan_fills = ledger.orders.orphan_fills.remove(id);
    order.fills.booked = orphan_fills.map(|(booked, _)| booked).unwrap_or_default();
    insert(ledger, now, order, entry_id);
    if orphan_fills.is_some() {
        note_overfill(ledger, id);
    }
    if role == Role::Closing {
        ledger.closes.see_closing_order(now, terms.instrument, id);
    }
}

/// Where a new leg of this entry is to be moved. On a link with exact legs, any other price is the
/// owner's own doing, which stands unless it loosens the stop.
fn price_of_leg(entry: &Order, leg: &Order, is_inexact: bool) -> Option<Price> {
    let (bracket, price) = (entry.bracket?, leg.terms.price()?);
    match leg.terms.order_type {
        OrderType::Stop => {
            let is_looser = leg.terms.side.signed(price - bracket.stop_loss).is_positive();
            (is_inexact || is_looser).then_some(bracket.stop_loss)
        }
        OrderType::Limit => bracket.take_profit.filter(|_| is_inexact),
        _ => None,
    }
}

pub(super) fn set_status(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    status: Status,
    why: Option<Refusal>,
) {
    let Some(order) = ledger.orders.get(id) else { return };
    let was_never_sent = |why: &Refusal| {
        order.state.is_queued()
            || (order.is_open() && why.reason_code == ReasonCode::AuditUnavailable)
    };
    if why.as_ref().is_some_and(was_never_sent) {
        withdraw(ledger, id);
    }
    let event = match (status, why) {
        (Status::Failed, Some(why)) => OrderEvent::Failed(why),
        (_, Some(why)) => OrderEvent::Blocked(why),
        (Status::Submitted, None) => OrderEvent::Sent,
        (Status::TimedOut, None) => OrderEvent::LostTrack,
        (_, None) => OrderEvent::Cancelled,
    };
    change(ledger, now, id, |order| {
        if event == OrderEvent::Sent {
            order.sent_at = now;
        }
        order.advance(event);
    });
}

/// Takes the order with this id off the rates, if there is one, and off today's count if it is in that.
fn uncount(ledger: &mut AccountLedger, id: &OrderId) {
    let Some(order) = ledger.orders.get(id) else { return };
    let is_todays = order.role.is_placed() && order.sent_at >= ledger.day.span.start;
    ledger.day.orders = ledger.day.orders.saturating_sub(is_todays.into());
    ledger.pace.withdraw(id);
}

/// Undoes the counting and the key of an order that was accepted and then refused before it was sent.
fn withdraw(ledger: &mut AccountLedger, id: &OrderId) {
    uncount(ledger, id);
    let orders = &ledger.orders;
    let stands = |element: &Receipt| match element {
        Receipt::Open { id: other, .. } if other != id => orders.get(other).is_some_and(|order| {
            !matches!(order.state, OrderState::Blocked(_) | OrderState::Failed(_))
        }),
        _ => false,
    };
    Arc::make_mut(&mut ledger.keys).retain(|_, used| match &used.subject {
        Subject::Batch(elements) if elements.iter().any(|it| it.id() == id) => {
            elements.iter().any(stands)
        }
        _ => used.id != *id,
    });
}

/// Changes the order with this id. If that ends an exit of ours, the wanted exits learn how.
pub(super) fn change(
    ledger: &mut AccountLedger,
    now: Timestamp,
    id: &OrderId,
    change: impl FnOnce(&mut Order),
) {
    let before = ledger.orders.change(id, now, |order| {
        let before = (order.state.is_live(), order.is_being_cancelled() || order.state.is_queued());
        change(order);
        before
    });
    let (Some((true, was_asked_to_end)), Some(order)) = (before, ledger.orders.get(id)) else {
        return;
    };
    let instrument = order.terms.instrument;
    let Some(wanted) = ledger.wanted.get_mut(&instrument).filter(|_| order.role.is_our_exit())
    else {
        return;
    };
    if order.state.is_live() {
        wanted.refused &= !(order.is_stop_market() && order.state.is_acknowledged());
    } else if order.terms.is_market() {
        if order.state != OrderState::Filled && lacks_stops(&ledger.orders, instrument, wanted) {
            (wanted.due, wanted.failed_way_out) = (Due::Now, Some((now, WayOut::Reduction)));
        }
    } else {
        let was_taken_off = was_asked_to_end && order.state == OrderState::Cancelled;
        wanted.due = if was_taken_off { Due::Now } else { Due::AfterGrace };
        wanted.refused |=
            order.role == Role::Replacement && matches!(order.state, OrderState::Rejected(_));
    }
}
