//! What an answer tells an agent, so that no wait has to.

use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::Name;
use pitguard_risk::facts::{Halt, LinkState};

use super::feed::Topic;
use crate::outcome::{Outcome, Status};
use crate::view::View;

/// Hands `tell` each topic that `outcome` shows as it stands, with its account.
pub(super) fn by_outcome(outcome: &Outcome, tell: &mut impl FnMut(&Name, Topic)) {
    let Some(account) = &outcome.account else { return };
    // A cancel or a close that is not done says nothing of what it has brought about so far.
    if outcome.placed.is_some() || outcome.status == Status::Done {
        for id in [&outcome.order_id].into_iter().chain(&outcome.target_id) {
            tell(account, Topic::Request(id.clone()));
        }
    }
    // An order's refusal may be an old one.
    if let Some(topic) = outcome.reason_code.filter(|_| outcome.placed.is_none()).and_then(cause) {
        tell(account, topic);
    }
    for part in outcome.exits.iter().chain(&outcome.results).flatten() {
        by_outcome(part, tell);
    }
}

/// The same for the answer to a question.
pub(super) fn by_view(view: &View, tell: &mut impl FnMut(&Name, Topic)) {
    match view {
        View::Orders { orders, .. } => orders.iter().for_each(|order| by_outcome(order, tell)),
        View::Check(preview) => by_outcome(&preview.outcome, tell),
        View::State(figures) => {
            figures.halts.iter().for_each(|halt| tell(&figures.account, Topic::Halt(*halt)));
        }
        View::Guardrails { account, guardrails, .. } => {
            let causes = guardrails.iter().filter_map(|it| it.reason_code.and_then(cause));
            causes.for_each(|topic| tell(account, topic));
        }
        View::Accounts { accounts, .. } => {
            let cut_off = accounts.iter().filter(|summary| summary.link != LinkState::Up);
            cut_off.for_each(|summary| tell(&summary.account, Topic::Link));
        }
        _ => {}
    }
}

/// The event that a refusal with this code comes of.
fn cause(code: ReasonCode) -> Option<Topic> {
    Some(match code {
        ReasonCode::KillSwitch => Topic::Kill,
        ReasonCode::LinkDown => Topic::Link,
        ReasonCode::DailyLossHalt => Topic::Halt(Halt::DailyLossHalt),
        ReasonCode::ProfitLock => Topic::Halt(Halt::ProfitLock),
        ReasonCode::MaxDrawdown => Topic::Halt(Halt::MaxDrawdown),
        _ => return None,
    })
}
