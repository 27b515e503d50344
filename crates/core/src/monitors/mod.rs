//! Supervision: the conditions that the daemon keeps true, however they came to be false.

mod arming;
mod day;
mod expiry;
mod halts;

use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::OrderId;

pub(crate) use self::arming::{disarm, obstacles_to_live};
pub(crate) use self::day::{accept_clock, keep_time};
pub(crate) use self::expiry::ExpiryWatch;
pub(crate) use self::halts::{is_new_drawdown, owe_flatten};
use crate::context::AccountMut;
use crate::execution::{self, Closer};
use crate::outcome::Status;
use crate::timers::Condition;

/// Runs after every input to the account, and at least each second. Running it again changes nothing.
pub(crate) fn supervise(account: &mut AccountMut, closer: &mut Closer) {
    account.reconcile(|sync, writer| sync.review(writer));
    halts::enforce(account);
    day::enforce_schedule(account);
    arming::enforce(account);
    expire_unanswered_orders(account);
    execution::enforce(account, closer);
    account.reconcile(|sync, writer| sync.poll(writer));
}

fn expire_unanswered_orders(account: &mut AccountMut) {
    let timeout = account.settings().guardrails.confirm_timeout;
    for id in account.open_orders(|order| order.state.is_held()) {
        if account.timers().held_for(Condition::Held(id.clone()), timeout) {
            expire(account, id, "nobody approved it in time");
        }
    }
}

/// Ends the orders that an earlier run of the daemon was holding for the operator.
pub(crate) fn expire_held_orders(account: &mut AccountMut) {
    for id in account.open_orders(|order| order.state.is_held()) {
        expire(account, id, "the daemon restarted before it was approved");
    }
}

fn expire(account: &mut AccountMut, id: OrderId, why: &str) {
    let detail = format!("{why}, so nothing was sent; place it again if it is still wanted");
    account.set_status(id, Status::Blocked, Some(ReasonCode::ConfirmExpired.because(detail)));
}
