//! Holds each accepted order to the words of its request.

use pitguard_core::outcome::{ChangedOrder, Status, Subject};
use pitguard_core::record::Decision;
use pitguard_model::value::{OrderId, Terms};
use serde_json::{Value, json};

use super::{Rule, Verdict};

/// The accepted elements of a batch, whose own decision comes last: its id, their place and terms.
#[derive(Clone, Default)]
pub(super) struct Requests(Vec<(OrderId, usize, Terms)>);

impl Requests {
    pub(super) fn decided(&mut self, decision: &Decision) -> Verdict {
        let is_accepted = matches!(decision.status, Status::Submitted | Status::Held);
        let terms = decision.order.filter(|_| is_accepted).map(|order| order.terms);
        if let Some((batch, place)) = &decision.batch {
            self.0.extend(terms.map(|terms| (batch.clone(), *place, terms)));
            return Ok(());
        }
        let Some(text) = decision.request.as_ref().filter(|_| is_accepted || !self.0.is_empty())
        else {
            return Ok(());
        };
        let request: Value = serde_json::from_str(text).unwrap_or_default();
        let is_in_its_words = match &decision.subject {
            Some(Subject::Change(changed)) => changes_as_asked(&request, changed),
            _ => terms.is_none_or(|terms| is_as_asked(&request, terms)),
        };
        let fits = is_in_its_words
            && self.0.drain(..).all(|(batch, place, terms)| {
                batch == decision.order_id
                    && request["dry_run"] == false
                    && is_as_asked(&request["actions"][place], terms)
            });
        Rule::AsAsked.holds(fits, || format!("{} does not trade as {text}", decision.order_id))
    }
}

/// A change names only what it changes.
fn changes_as_asked(words: &Value, changed: &ChangedOrder) -> bool {
    let made = json!({
        "order_id": changed.order_id, "qty": changed.terms.qty, "limit_price": changed.terms.limit_price,
        "stop_loss": changed.bracket.map(|bracket| bracket.stop_loss),
    });
    let mut fields = made.as_object().into_iter().flatten();
    fields.all(|(key, value)| words[key].is_null() || words[key] == *value)
}

/// A reduction names no side, and nor does a target. A share or an amount names no quantity.
fn is_as_asked(words: &Value, terms: Terms) -> bool {
    let said = |keys: [&str; 2]| keys.into_iter().find_map(|key| words[key].as_str());
    let is_sized = match (&words["qty"], words["pct"].as_u64()) {
        (Value::Number(qty), None) => qty.as_str() == terms.qty.to_string(),
        (Value::Null, Some(pct)) => (1..=100).contains(&pct),
        (Value::Null, None) => words["notional"].is_number() && words["action"] == "buy",
        _ => false,
    };
    let (instrument, side) = (terms.instrument.to_string(), terms.side.to_string());
    is_sized
        && said(["instrument", "ticker"]).is_some_and(|name| instrument.starts_with(name))
        && said(["side", "action"])
            .is_none_or(|word| word == "target" || word.eq_ignore_ascii_case(&side))
}
