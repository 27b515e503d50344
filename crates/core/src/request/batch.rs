//! The one validator of a batch's elements. Each is judged alone.

use pitguard_model::refusal::ReasonCode::{
    AmbiguousReply, InvalidPct, InvalidPrice, InvalidQty, InvalidRequest, MissingField,
    OrderTooSmall,
};
use pitguard_model::refusal::Refusal;
use pitguard_model::value::{Figure, Money, Percent, Side, Size};
use serde_json::Value;
use serde_json::value::RawValue;

use super::field::{
    ACTIONS, ELEMENT, NOTIONAL, PCT, QTY, REPLY, STOP_LOSS, TAKE_PROFIT, TICKER, VERB,
};
use super::object::{Arg, Object};
use super::order::{self, ParseContext};
use super::reply::Answer;
use super::{ACTIONS_MAX, Action, Target, Trade};

/// Keys that explain an element and change nothing.
const COMMENTARY: &[&str] =
    &["reason", "reasoning", "rationale", "justification", "confidence", "comment", "note"];

/// How much of a dropped element is kept.
const RECEIVED_BYTES_MAX: usize = 1024;
/// How many lists and objects it may hold and still be kept as JSON.
const RECEIVED_NESTING_MAX: usize = 8;

/// What an element that is no `hold` asks for.
#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Buy,
    Sell,
    Target,
}

impl Verb {
    /// Its name, and the keys that may give its size.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Buy => ("a buy", "`pct`, `qty` or `notional`"),
            Self::Sell => ("a sell", "`pct` or `qty`"),
            Self::Target => ("a target", "`pct`"),
        }
    }
}

/// Reads `submit_actions`' list or reply. `context` is asked for only after what needs no account.
pub(super) fn read<'a>(
    args: &Object,
    context: impl FnOnce() -> Result<ParseContext<'a>, Refusal>,
) -> Result<Vec<Action>, Refusal> {
    let (actions, reply) = (args.get(&ACTIONS), args.get(&REPLY));
    let answer;
    let lists = match (&actions, &reply) {
        (Some(actions), None) => {
            let list = serde_json::from_str(&actions.text);
            vec![list.map_err(|_| InvalidRequest.because(actions.is("must be a JSON list")))?]
        }
        (None, Some(reply)) => {
            answer = Answer::of(&reply.text)?;
            answer.decisions()?
        }
        (None, None) => return Err(MissingField.because("give `actions` or `reply`")),
        (Some(_), Some(_)) => {
            return Err(InvalidRequest.because("give `actions` or `reply`, not both"));
        }
    };
    if let Some(long) = lists.iter().find(|list| list.len() > ACTIONS_MAX) {
        let detail = format!("the batch has {} actions, limit {ACTIONS_MAX}; split it", long.len());
        return Err(InvalidRequest.because(detail));
    }

    let context = context()?;
    let judge = |list: &Vec<&RawValue>| list.iter().map(|raw| action(raw.get(), context)).collect();
    let mut decisions = lists.iter().map(judge);
    let first: Vec<Action> = decisions.next().unwrap_or_default();
    if decisions.any(|other| other != first) {
        let detail = "the reply holds two different \"actions\" lists; ask the model for one";
        return Err(AmbiguousReply.because(detail));
    }
    Ok(first)
}

fn action(json: &str, context: ParseContext) -> Action {
    validate(json, context)
        .unwrap_or_else(|refusal| Action::Dropped { received: received(json), refusal })
}

fn validate(json: &str, context: ParseContext) -> Result<Action, Refusal> {
    let element = Object::parse(json, "an action")?;
    element.refuse_repeats(&[VERB])?;
    let verbs = [Some(Verb::Buy), Some(Verb::Sell), None, Some(Verb::Target)];
    let Some(verb) = element.require(&VERB)?.word(verbs)? else { return Ok(Action::Hold) };
    element.refuse_repeats(ELEMENT)?;
    let (unknown, (name, sizes)) = (element.refuse_unknown(ELEMENT, COMMENTARY), verb.words());
    let missing = |what: &str| {
        let misspelt = unknown.as_ref().err().map(|refusal| format!(" ({})", refusal.detail));
        MissingField.because(format!("{name} needs {what}{}", misspelt.unwrap_or_default()))
    };
    let ticker = element.get(&TICKER).ok_or_else(|| missing("a `ticker`"))?;
    let size = match (verb, element.get(&PCT), element.get(&QTY), element.get(&NOTIONAL)) {
        (Verb::Target, Some(pct), None, None) => Size::Target(percent(&pct)?),
        (_, Some(pct), None, None) => Size::Pct(percent(&pct)?),
        (Verb::Buy | Verb::Sell, None, Some(qty), None) => {
            Size::Qty(context.on_step(order::qty(&qty)?)?)
        }
        (Verb::Buy, None, None, Some(amount)) => Size::Notional(notional(&amount)?),
        (_, None, None, None) => return Err(missing(&format!("{sizes}; no size is ever assumed"))),
        _ => return Err(InvalidRequest.because(format!("{name} takes one size, as {sizes}"))),
    };
    unknown?;

    let (instrument, spec) = context.instrument(&ticker)?;
    let side = if verb == Verb::Sell { Side::Sell } else { Side::Buy };
    if side == Side::Sell && element.get(&STOP_LOSS).or(element.get(&TAKE_PROFIT)).is_some() {
        let detail = "a sell only reduces a position, so it takes no stop_loss or take_profit";
        return Err(InvalidPrice.because(detail));
    }
    let bracket = context.bracket(&element, (instrument, spec), side, [None; 2])?;
    Ok(match size {
        Size::Target(pct) => Action::Target(Target { instrument, spec, pct, bracket }),
        _ => Action::Trade(Trade { instrument, spec, side, size, bracket }),
    })
}

fn notional(arg: &Arg) -> Result<Money, Refusal> {
    let amount: Money = arg.text.parse().map_err(|error| InvalidQty.because(arg.is(error)))?;
    amount
        .is_positive()
        .then_some(amount)
        .ok_or_else(|| InvalidQty.because(arg.is("must be an amount of money above 0")))
}

/// A third comes with all the digits of a float. Those that a `Percent` lacks are cut, never rounded up.
fn percent(arg: &Arg) -> Result<Percent, Refusal> {
    let asked = arg.text.parse::<Figure>().ok();
    let asked = asked.filter(|asked| asked.is_positive() && *asked <= Percent::HUNDRED.into());
    let range = || InvalidPct.because(arg.is("must be a number above 0 and at most 100"));
    let kept = Percent::toward_zero(asked.ok_or_else(range)?);
    if kept.is_zero() {
        return Err(OrderTooSmall.because(arg.is("rounds down to nothing")));
    }
    Ok(kept)
}

/// The element as JSON if a journal record can hold it and be read back, and otherwise as text.
fn received(json: &str) -> Value {
    let small = json.len() <= RECEIVED_BYTES_MAX
        && json.matches(['[', '{']).count() <= RECEIVED_NESTING_MAX;
    let value = small.then(|| serde_json::from_str::<Value>(json).ok()).flatten();
    // `serde_json` gives keys with this prefix a meaning of its own.
    let plain =
        value.filter(|value| !serde_json::to_string(value).is_ok_and(|s| s.contains("$serde")));
    plain.unwrap_or_else(|| json[..json.floor_char_boundary(RECEIVED_BYTES_MAX)].into())
}
