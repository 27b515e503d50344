//! Reading a request's present outcome from the book.

use std::collections::VecDeque;

use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::OrderId;

use super::Engine;
use crate::outcome::{MovedExits, Outcome, Placed, Receipt, Status, Subject};
use crate::state::{Book, Order};

type Undone = VecDeque<(OrderId, Refusal)>;

impl Engine {
    /// Where the request behind `receipt` stands now.
    pub fn outcome(&self, receipt: &Receipt) -> Outcome {
        let book = match receipt {
            Receipt::Open { account, .. } => self.state.book(account),
            Receipt::Final(_) => None,
        };
        read(book, &self.undone, receipt)
    }
}

pub(super) fn read(book: Option<&Book>, undone: &Undone, receipt: &Receipt) -> Outcome {
    let (id, account, subject, replayed) = match receipt {
        Receipt::Final(outcome) => return (**outcome).clone(),
        Receipt::Open { id, account, subject, replayed } => (id, account, subject, *replayed),
    };
    let blank = Outcome::new(id.clone(), Some(account.clone()), Status::Done);
    let failure = undone.iter().find(|(request, _)| request == id).map(|(_, why)| why.clone());
    let outcome = book.and_then(|book| match subject {
        Subject::Order => Some(of_order(book, book.orders.get(id)?)),
        Subject::Cancel(target) => {
            Some(of_cancel(blank.clone(), book.orders.get(target)?, failure))
        }
        Subject::Close { close_id, instrument } => {
            let target_id = (close_id != id).then(|| close_id.clone());
            Some(of_close(
                Outcome { instrument: *instrument, target_id, ..blank.clone() },
                book,
                close_id,
            ))
        }
        Subject::Exits(moved) => Some(of_exits(blank.clone(), book, moved, failure)),
        Subject::Batch(elements) => {
            Some(of_batch(blank.clone(), elements.iter().map(|it| read(Some(book), undone, it))))
        }
    });
    let gone = || {
        ReasonCode::UnknownOrder
            .because("the account was reset, so this request is no longer known")
    };
    let outcome =
        outcome.unwrap_or_else(|| Outcome { status: Status::Blocked, ..blank }.because(gone()));
    if !replayed {
        return outcome;
    }
    let earlier = outcome.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    let detail = format!(
        "nothing new was sent; this is the outcome of the earlier request with this key{earlier}"
    );
    Outcome { replayed, detail: Some(detail), ..outcome }
}

pub(super) fn of_order(book: &Book, order: &Order) -> Outcome {
    let (terms, bracket) = (order.terms, order.bracket);
    let legs = order.legs.iter().filter_map(|leg| book.orders.get(&leg.id));
    let outcome = Outcome {
        filled_qty: order.filled(),
        placed: Some(Placed {
            role: order.role,
            order_type: terms.order_type,
            limit_price: terms.limit_price,
            stop_price: terms.stop_price,
            stop_loss: bracket.map(|bracket| bracket.stop_loss),
            take_profit: bracket.and_then(|bracket| bracket.take_profit),
            avg_fill_price: order.booked.avg_price(),
        }),
        // Only an entry is asked for its legs, so no chain of parents can make this recurse for ever.
        exits: Some(
            legs.filter(|_| order.role == Role::Entry).map(|leg| of_order(book, leg)).collect(),
        ),
        detail: remark(order).map(str::to_owned),
        settled: is_settled(order),
        ..Outcome::new(order.id.clone(), Some(book.account.clone()), order.status)
    };
    let outcome = outcome.about(terms).asked_as(order.asked);
    order.refusal.iter().fold(outcome, |outcome, refusal| outcome.because((**refusal).clone()))
}

fn remark(order: &Order) -> Option<&'static str> {
    Some(match order.status {
        _ if order.has_resurfaced() => {
            "it was thought ended but is working, and is being cancelled"
        }
        _ if order.was_written_off() => {
            "the broker's snapshot has no such order, so it was written off"
        }
        _ if order.queued.is_some() => "it will be sent once the orders ahead of it are confirmed",
        Status::Held => {
            "it waits for the operator's approval; do not send it again, follow it with get_orders"
        }
        Status::Submitted => {
            "the broker has not answered yet; do not send it again, follow it with get_orders"
        }
        Status::TimedOut => {
            "the broker has not answered, and it may have filled; do not send it again, follow it with get_orders"
        }
        _ => return None,
    })
}

/// A market order is settled when it has finished and a resting one when it works, in both cases
/// with its fills booked and their exits reported.
fn is_settled(order: &Order) -> bool {
    match order.status {
        Status::Submitted => false,
        Status::Held | Status::TimedOut => true,
        _ => {
            !(order.is_live() && order.terms.is_market())
                && order.unbooked().is_zero()
                && !order.lacks_legs()
        }
    }
}

/// A command's outcome: done, or else failed, or else still only sent.
fn progress(outcome: Outcome, is_done: bool, failure: Option<Refusal>) -> Outcome {
    match failure {
        _ if is_done => outcome,
        Some(refusal) => Outcome { status: Status::Failed, ..outcome }.because(refusal),
        None => {
            let detail = Some(
                "the broker has not confirmed it yet; see get_orders and get_positions".to_owned(),
            );
            Outcome { status: Status::Sent, detail, settled: false, ..outcome }
        }
    }
}

fn of_cancel(blank: Outcome, order: &Order, failure: Option<Refusal>) -> Outcome {
    let detail = Some(format!("the order is {}, with {} filled", order.status, order.filled()));
    let outcome =
        Outcome { target_id: Some(order.id.clone()), filled_qty: order.filled(), detail, ..blank };
    progress(outcome.about(order.terms), !order.is_live(), failure)
}

fn of_close(blank: Outcome, book: &Book, id: &OrderId) -> Outcome {
    let failure = book.closes.failed.get(id).map(|(_, refusal)| refusal.clone());
    let is_running = book.closes.running.iter().any(|close| close.id == *id);
    progress(blank, !is_running && failure.is_none(), failure)
}

fn of_exits(blank: Outcome, book: &Book, moved: &MovedExits, failure: Option<Refusal>) -> Outcome {
    let orders: Vec<_> = moved.orders.iter().filter_map(|id| book.orders.get(id)).collect();
    let is_in_place = |exit: &&Order| {
        let terms = exit.terms;
        let at_price = if terms.is_stop() {
            terms.stop_price == moved.stop_loss
        } else {
            terms.limit_price == moved.take_profit
        };
        match exit.status {
            Status::Rejected | Status::Submitted | Status::TimedOut => false,
            _ => at_price || !exit.is_live() || exit.moved_by.as_ref() != Some(&blank.order_id),
        }
    };
    let is_done = orders.iter().all(is_in_place);
    let rejected = orders.iter().find_map(|exit| exit.refusal.as_deref().cloned());
    let exits = Some(orders.iter().map(|exit| of_order(book, exit)).collect());
    progress(
        Outcome { instrument: Some(moved.instrument), exits, ..blank },
        is_done,
        failure.or(rejected),
    )
}

fn of_batch(blank: Outcome, results: impl Iterator<Item = Outcome>) -> Outcome {
    let results: Vec<_> = results
        .enumerate()
        .map(|(index, result)| Outcome { index: Some(index), ..result })
        .collect();
    let (status, refusal) = batch_verdict(results.iter().map(|result| result.status));
    let settled = results.iter().all(|result| result.settled);
    refusal
        .into_iter()
        .fold(Outcome { status, settled, results: Some(results), ..blank }, Outcome::because)
}

/// A batch's status, from those of its elements.
pub(super) fn batch_verdict(
    statuses: impl ExactSizeIterator<Item = Status>,
) -> (Status, Option<Refusal>) {
    let all = statuses.len();
    match statuses.filter(|status| status.is_refusal()).count() {
        0 => (Status::Done, None),
        refused if refused < all => (Status::Partial, None),
        _ => {
            let detail = format!("all {all} actions were refused; each result gives its reason");
            (Status::Blocked, Some(ReasonCode::AllActionsRefused.because(detail)))
        }
    }
}
