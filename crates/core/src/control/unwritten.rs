//! What a failed write of the journal takes back. Getting out goes ahead, and nothing else does.

use pitguard_model::order::Role;
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Name, Now, OrderId};

use crate::accounts::Accounts;
use crate::outbox::Outbox;
use crate::outcome::{Status, Subject};
use crate::record::Record;

/// Takes out of `outbox` every command that may add risk, and records that each was not sent.
pub(crate) fn withhold_new_risk(accounts: &mut Accounts, now: Now, outbox: &mut Outbox) {
    let records = outbox.entries().iter().map(|entry| &entry.record);
    let risks: Vec<_> = records
        .filter_map(|record| Some((record.account()?.clone(), risk_of(accounts, record)?)))
        .collect();
    for (account, risk) in risks {
        match risk {
            Risk::NewOrder(order_id) => {
                outbox.withhold(&order_id);
                let (status, refusal) = (Status::Blocked, Some(audit_unavailable()));
                accounts.record(now, Record::OrderStatus { account, order_id, status, refusal });
            }
            Risk::Loosening(exits) => {
                exits.into_iter().for_each(|exit| keep_exit(accounts, now, outbox, &account, exit))
            }
        }
    }
}

enum Risk {
    NewOrder(OrderId),
    /// These orders are cancelled or changed, and that may add risk.
    Loosening(Vec<OrderId>),
}

fn risk_of(accounts: &Accounts, record: &Record) -> Option<Risk> {
    let order = |id: &OrderId| accounts.state().ledger(record.account()?)?.orders.get(id);
    match record {
        Record::Decision(decision) => match (&decision.placement, &decision.subject) {
            (Some(placement), _) => {
                placement.role.is_placed().then(|| Risk::NewOrder(decision.order_id.clone()))
            }
            (_, Some(Subject::Exits(moved))) if moved.loosens => {
                let is_moved =
                    |id: &&OrderId| order(id).is_some_and(|exit| exit.wanted_price.is_some());
                Some(Risk::Loosening(moved.orders.iter().filter(is_moved).cloned().collect()))
            }
            (_, Some(Subject::Change(changed))) => {
                Some(Risk::Loosening(vec![changed.order_id.clone()]))
            }
            (_, Some(Subject::Cancel(id))) => {
                let is_stop =
                    order(id).is_some_and(|it| it.role == Role::Exit && it.is_stop_market());
                is_stop.then(|| Risk::Loosening(vec![id.clone()]))
            }
            _ => None,
        },
        // An entry is leaving the queue.
        Record::OrderStatus { order_id, status: Status::Submitted, .. } => {
            let is_entry =
                order(order_id).is_some_and(|it| it.role == Role::Entry && it.state.is_live());
            is_entry.then(|| Risk::NewOrder(order_id.clone()))
        }
        _ => None,
    }
}

fn keep_exit(
    accounts: &mut Accounts,
    now: Now,
    outbox: &mut Outbox,
    account: &Name,
    order_id: OrderId,
) {
    let withheld = outbox.withhold(&order_id);
    let was_waiting = withheld.is_empty().then_some(None);
    for request_id in withheld.into_iter().map(Some).chain(was_waiting) {
        let (account, order_id, refusal) = (account.clone(), order_id.clone(), audit_unavailable());
        accounts.record(now, Record::CommandFailed { account, order_id, request_id, refusal });
    }
}

fn audit_unavailable() -> Refusal {
    ReasonCode::AuditUnavailable.because(
        "the journal cannot be written, so nothing was sent and the kill switch is engaged; \
         getting out still works; tell the operator",
    )
}
