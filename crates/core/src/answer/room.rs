//! What would pass: `check_order`, and the room that is left under each limit.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pitguard_model::contracts::AssetClass;
use pitguard_model::order::{Proposal, Role};
use pitguard_model::refusal::{ReasonCode, Refusal};
use pitguard_model::value::{Instrument, Name, OrderId, Qty, Side, Size, Spec, Terms, Tif};
use pitguard_risk::facts::Facts;
use pitguard_risk::guardrail::{Case, Check, Gauge, Violation};

use crate::account::DuplicateKey;
use crate::context::AccountRef;
use crate::execution::judge_placement;
use crate::gather::{Survey, prior_order};
use crate::outcome::{Outcome, Preview, Status};
use crate::view::{GuardrailStatus, Room};

/// How many sizes in a row may be passed over as duplicates in the search for the largest.
const DUPLICATES_SKIPPED: i64 = 16;

/// `check_order`.
pub(super) fn preview(
    account: AccountRef,
    id: OrderId,
    order: &Proposal,
    read_only_token: bool,
) -> Preview {
    let facts = Survey::of(account).facts(&order.terms, Size::Qty(order.terms.qty), None);
    let mut checks = account.chain.explain(&facts, account.settings, order);
    checks.retain(|check| check.is_set || check.refusal.is_some());
    let permission = account.permission(read_only_token).and(account.armed_if_live()).err();
    let is_said = |it: &Refusal| {
        checks.iter().any(|check| {
            check.refusal.as_ref().is_some_and(|said| said.reason_code == it.reason_code)
        })
    };
    let placement = judge_placement(account, &id, order, &facts).err().filter(|it| !is_said(it));

    let refusals = checks.iter().map(|check| (check.name.clone(), check.refusal.clone()));
    let refusals =
        [(Name::new_static("permission"), permission.clone())].into_iter().chain(refusals);
    let violations: Vec<_> = (refusals.chain([(Name::new_static("conflict"), placement)]))
        .filter_map(|(guardrail, refusal)| Some(Violation { guardrail, refusal: refusal? }))
        .collect();

    let passes = if account.limits().human_confirm { Status::Held } else { Status::Allowed };
    let outcome = Outcome::new(id, Some(account.settings.name.clone()), passes).about(order.terms);
    let outcome = match violations.first() {
        Some(first) => {
            Outcome { status: Status::Blocked, ..outcome }.because(first.refusal.clone())
        }
        None => outcome,
    };
    let verdict = |case: &Case| account.chain.verdict(case.facts, case.account, case.order);
    let max_qty = if permission.is_some() {
        Some(Qty::ZERO)
    } else {
        largest(account, order, facts, verdict)
    };
    Preview { outcome, violations, max_qty, checks }
}

/// The largest size of `order` that passes, unless that depends on a price that is unknown.
fn largest(
    account: AccountRef,
    order: &Proposal,
    mut facts: Facts,
    verdict: impl Fn(&Case) -> Result<(), Refusal>,
) -> Option<Qty> {
    let step = account.settings.qty_step;
    let sized =
        |steps| Proposal { terms: Terms { qty: step.times(steps), ..order.terms }, ..*order };
    let tradable = account
        .settings
        .contracts
        .check_entry(order.terms.instrument, account.ledger.day.span.date);
    let judge = |facts: &Facts, steps| {
        let order = sized(steps);
        if facts.role_of(&order) == Role::Entry {
            tradable.clone()?;
        }
        verdict(&Case::new(facts, account.settings, &order))
    };
    facts.pace.prior_order = None;
    if judge(&facts, 1).is_err_and(|refusal| refusal.reason_code == ReasonCode::StaleQuote) {
        return None;
    }
    // Among entries, and among exits, whatever refuses one size refuses every larger one.
    let exits_end = if order.bracket.is_none() { facts.exposure.reducible.steps(step) } else { 0 };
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
        facts.pace.prior_order = prior_order(
            account,
            &DuplicateKey { instrument, side, size, reduction: false },
            step.times(*steps),
            None,
        );
        judge(&facts, *steps).is_ok()
    };
    let largest = ((most - DUPLICATES_SKIPPED).max(1)..=most).rev().find(passes_as_no_duplicate);
    Some(largest.map_or(Qty::ZERO, |steps| step.times(steps)))
}

/// What the allowlist lets the account trade, each futures root by its front contract.
pub(super) fn allowed(account: AccountRef) -> Option<Vec<Instrument>> {
    let is_futures = account.settings.asset_class == AssetClass::Futures;
    let front = |allowed: &Instrument| {
        let front = account.settings.contracts.front(allowed.root, account.ledger.day.span.date);
        front.filter(|_| is_futures && allowed.expiry.is_none()).unwrap_or(*allowed)
    };
    Some(account.limits().instrument_allowlist.as_ref()?.iter().map(front).collect())
}

/// Market orders of no size, a buy and a sell in each instrument, to read the limits with.
fn empty_orders(account: AccountRef, instruments: BTreeSet<Instrument>) -> Vec<Proposal> {
    let specs = instruments.into_iter().filter_map(|it| Some((it, account.settings.spec(it)?)));
    let both = specs
        .flat_map(|(it, spec)| [Side::Buy, Side::Sell].map(|side| empty_order(it, side, spec)));
    both.collect()
}

/// A buy and a sell of no size in each instrument that is allowed, held or has an open order.
pub(super) fn samples(account: AccountRef) -> Vec<Proposal> {
    let mut instruments = account.instruments();
    instruments.extend(allowed(account).into_iter().flatten());
    empty_orders(account, instruments)
}

pub(super) fn guardrails(account: AccountRef) -> Vec<GuardrailStatus> {
    let survey = Survey::of(account);
    let read = |order: &Proposal| {
        let facts = survey.facts(&order.terms, Size::Qty(Qty::ZERO), None);
        account.chain.explain(&facts, account.settings, order)
    };
    // An instrument that nobody holds shows the limits that apply to any.
    let mut checks = read(&empty_order(Instrument::NONE, Side::Buy, Spec::NONE));
    for order in empty_orders(account, account.instruments()) {
        for (check, other) in checks.iter_mut().zip(read(&order)) {
            for (gauge, other) in check.gauges.iter_mut().zip(other.gauges) {
                if other.room < gauge.room {
                    *gauge = other;
                }
            }
        }
    }
    checks.into_iter().map(status).collect()
}

pub(super) fn largest_orders(account: AccountRef) -> Vec<Room> {
    let survey = Survey::of(account);
    let largest = |order: &Proposal| {
        let facts = survey.facts(&order.terms, Size::Qty(Qty::ZERO), None);
        largest(account, order, facts, |case| account.chain.verdict_stop_aside(case))
    };
    let room = |[buy, sell]: &[Proposal; 2]| Room {
        instrument: buy.terms.instrument,
        max_buy_qty: largest(buy),
        max_sell_qty: largest(sell),
    };
    samples(account).as_chunks().0.iter().map(room).collect()
}

fn empty_order(instrument: Instrument, side: Side, spec: Spec) -> Proposal {
    Proposal {
        terms: Terms::market(instrument, side, Qty::ZERO),
        tif: Tif::Day,
        bracket: None,
        spec,
    }
}

fn status(Check { name, is_set, gauges, refusal, whole_account }: Check) -> GuardrailStatus {
    let tightest = gauges.iter().min_by_key(|gauge: &&Gauge| (gauge.room, Reverse(gauge.limit)));
    let (reason_code, detail) =
        refusal.filter(|_| whole_account).map(|it| (it.reason_code, it.detail)).unzip();
    let (limit, room) = (tightest.map(|gauge| gauge.limit), tightest.and_then(|gauge| gauge.room));
    GuardrailStatus {
        name,
        is_set,
        blocking: reason_code.is_some(),
        reason_code,
        detail,
        limit,
        room,
        gauges,
    }
}
