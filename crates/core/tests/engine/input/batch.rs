use pitguard_core::request::{Action, Trade};
use pitguard_model::value::Size;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{batch, code};
use crate::support::{assert_says, seeded, v};

fn element(json: &str) -> Action {
    batch("actions", format!("[{json}]")).unwrap().remove(0)
}

fn summary(action: &Action) -> String {
    match action {
        Action::Hold => "HOLD".into(),
        Action::Trade(trade) => trade.side.to_string(),
        Action::Target(target) => format!("target {} {}", target.instrument, target.pct),
        Action::Dropped { refusal, .. } => refusal.reason_code.to_string(),
    }
}

#[test]
fn each_element_gets_its_own_verdict() {
    let rows = r#"
        HOLD {"action": " Hold", "ticker": "", "pct": -1, "anything": []}
        BUY {"action": "BUY", "ticker": "spy", "pct": "100"}
        BUY {"action": "buy", "ticker": "SPY", "qty": 0.5, "pct": null, "stop_loss": 1, "take_profit": 2}
        SELL {"action": "sell", "ticker": "SPY", "pct": 0.5, "reason": 1, "confidence": 0.9, "note": {}}
        MISSING_FIELD {"ticker": "SPY", "pct": 25}
        MISSING_FIELD {"action": "sell", "pct": 25}
        MISSING_FIELD {"action": "sell", "ticker": "SPY"}
        MISSING_FIELD {"action": "sell", "ticker": "SPY", "pct": null}
        INVALID_REQUEST "sell SPY"
        INVALID_REQUEST null
        INVALID_REQUEST {"action": "short", "ticker": "SPY", "pct": 25}
        INVALID_REQUEST {"action": "sell", "ticker": "SPY", "pct": 25, "qty": 1}
        INVALID_REQUEST {"action": "sell", "ticker": "SPY", "pct": 25, "pct": 100}
        INVALID_REQUEST {"action": "hold", "action": "sell", "ticker": "SPY", "pct": 25}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": 0}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": -5}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": 150}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": 100.00000000001}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": true}
        INVALID_PCT {"action": "sell", "ticker": "SPY", "pct": "all"}
        ORDER_TOO_SMALL {"action": "sell", "ticker": "SPY", "pct": 1e-12}
        INVALID_QTY {"action": "buy", "ticker": "SPY", "qty": 0}
        INVALID_QTY {"action": "buy", "ticker": "SPY", "qty": 0.001}
        UNKNOWN_FIELD {"action": "buy", "ticker": "SPY", "qty": 1, "limit_price": 500}
        INVALID_INSTRUMENT {"action": "buy", "ticker": "S&P 500", "qty": 1}
        INVALID_PRICE {"action": "buy", "ticker": "SPY", "qty": 1, "take_profit": 700}
        INVALID_PRICE {"action": "sell", "ticker": "SPY", "qty": 1, "stop_loss": 500}
    "#;
    let (expected, elements): (Vec<_>, Vec<_>) =
        rows.trim().lines().map(|row| row.trim().split_once(' ').unwrap()).unzip();
    let actions = batch("actions", format!("[{}]", elements.join(","))).unwrap();
    assert_eq!(actions.iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn a_size_under_another_name_is_missing_and_named() {
    let json = r#"{"action": "sell", "ticker": "SPY", "percent": 25}"#;
    let Action::Dropped { received, refusal } = element(json) else { panic!() };
    assert_eq!(received, v::<Value>(json));
    assert_says(&refusal.to_string(), "MISSING_FIELD");
    assert_says(&refusal.detail, "nearest is `pct`");
}

#[test]
fn a_long_fraction_is_cut_and_never_rounded_up() {
    let two_thirds = element(r#"{"action": "sell", "ticker": "SPY", "pct": 66.66666666666667}"#);
    assert!(
        matches!(two_thirds, Action::Trade(trade) if trade.size == Size::Pct(v("66.66666666")))
    );
}

#[test]
fn a_dropped_element_can_always_be_read_back_from_a_record() {
    let deep = format!("{}{}", "[".repeat(127), "]".repeat(127));
    let long = format!("\"{}\"", "é".repeat(9000));
    for json in
        [&deep, &long, r#"{"a": 1, "\u0024serde_json::private::Number": "x"}"#, r#""\ud800""#]
    {
        let Action::Dropped { received, .. } = element(json) else { panic!() };
        let record = json!({"action": received});
        assert_eq!(v::<Value>(&record.to_string()), record);
        assert!(record.to_string().len() < 1100);
    }
}

#[test]
fn a_batch_is_one_list_of_up_to_a_hundred() {
    let holds = |count| Value::from(vec![json!({"action": "hold"}); count]);
    assert_eq!(batch("actions", holds(0)), Ok(vec![]));
    assert_eq!(batch("actions", holds(100)).unwrap().len(), 100);
    assert_eq!(batch("actions", json!(holds(2).to_string())), batch("actions", holds(2)));
    assert_eq!(code(&batch("actions", holds(101))), "INVALID_REQUEST");
    assert_eq!(code(&batch("reply", json!({"actions": holds(101)}))), "INVALID_REQUEST");
    assert_eq!(code(&batch("actions", json!({"action": "hold"}))), "INVALID_REQUEST");
    assert_eq!(code(&batch("actions", "null")), "MISSING_FIELD");
    assert_eq!(code(&batch("actions", r#"[], "reply": "{}""#)), "INVALID_REQUEST");
    assert_eq!(code(&batch("actions", r#"[], "dry_run": "yes""#)), "INVALID_REQUEST");
    assert_eq!(code(&batch("actions", r#"[], "reasoning": "calm markets""#)), "OK");
}

fn good_element() -> impl Strategy<Value = Value> {
    let parts = ("buy|sell", "[A-Z]{1,3}", "pct|qty", 1..=100_u32, any::<bool>());
    parts.prop_map(|(action, ticker, unit, size, protected)| {
        let stop_loss = (protected && action == "buy").then_some(400);
        json!({"action": action, "ticker": ticker, unit: size, "stop_loss": stop_loss, "note": "why"})
    })
}

fn corrupt_value() -> impl Strategy<Value = Value> {
    let values = r#"[null, "", " ", "null", true, false, 0, "-Infinity", -5, -1e30, "a l l",
        "25%", "1,000", [], [100], {}, {"pct": 100}]"#;
    prop::sample::select(serde_json::from_str::<Vec<Value>>(values).unwrap())
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damage_to_one_field_never_trades_more_and_never_touches_a_sibling(
        mut elements in prop::collection::vec(good_element(), 1..5),
        (which, field) in any::<(prop::sample::Index, prop::sample::Index)>(),
        (deleted, misspelt, corrupt) in (any::<bool>(), any::<bool>(), corrupt_value()),
    ) {
        let mut before = batch("actions", json!(elements)).unwrap();
        let index = which.index(elements.len());
        let members = elements[index].as_object_mut().unwrap();
        let key = members.keys().nth(field.index(members.len())).unwrap().clone();
        let value = members.remove(&key).unwrap();
        if !deleted {
            members.extend([if misspelt { (format!("{key}_"), value) } else { (key.clone(), corrupt) }]);
        }

        let mut after = batch("actions", json!(elements)).unwrap();
        let (asked, damaged) = (before.remove(index), after.remove(index));
        prop_assert_eq!(before, after);
        if let (Action::Trade(asked), Action::Trade(damaged)) = (asked, damaged) {
            prop_assert!(["stop_loss", "note"].contains(&key.as_str()), "{damaged:?}");
            let terms = |trade: Trade| (trade.instrument, trade.side, trade.size);
            prop_assert_eq!(terms(damaged), terms(asked));
        }
    }
}
