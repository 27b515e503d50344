//! Deciding a recorded order again.

use pitguard_model::order::Actor;
use pitguard_model::refusal::Refusal;
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::{Chain, loosening};

use crate::outcome::Status;
use crate::record::{Decision, Verb};
use crate::request::Operation;

/// What the chain says of a recorded order under `config`, if the chain is what decided it.
pub fn redecide(
    chain: &Chain,
    decision: &Decision,
    config: &Config,
) -> Option<Result<Status, Refusal>> {
    let (facts, order) = (decision.facts.as_ref()?, decision.order.as_ref()?);
    let account = config.account(decision.account.as_ref()?)?;
    if decision.agent == Actor::LinkTest {
        return None;
    }
    Some(match decision.operation {
        Verb::Operation(Operation::SetExits) => {
            loosening(facts, account, order).map(|()| Status::Sent)
        }
        operation => chain.verdict(facts, account, order).map(|()| {
            // Whether a change adds risk depends on the order as it was, which is not recorded.
            let is_harmless = operation == Verb::Operation(Operation::ModifyOrder)
                && decision.status == Status::Submitted;
            let held =
                account.guardrails.human_confirm && operation != Verb::Approve && !is_harmless;
            if held { Status::Held } else { Status::Submitted }
        }),
    })
}
