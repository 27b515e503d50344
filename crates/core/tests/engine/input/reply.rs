use pitguard_core::request::Action;
use pitguard_model::refusal::Refusal;
use serde_json::json;

use super::{batch, code};

const BUY: &str =
    r#"{"reasoning": "a } and a {", "actions": [{"ticker": "SPY", "action": "buy", "pct": 25}]}"#;
const HOLD: &str = r#"{"actions": [{"action": "hold"}]}"#;

/// Reads `text`, in which `BUY` and `HOLD` stand for those decisions.
fn reply(text: &str) -> Result<Vec<Action>, Refusal> {
    batch("reply", json!(text.replace("BUY", BUY).replace("HOLD", HOLD)))
}

#[test]
fn the_decision_is_found_alone_fenced_or_amid_prose() {
    let bought = batch("actions", r#"[{"ticker": "SPY", "action": "buy", "pct": 25}]"#);
    for text in [
        "BUY",
        "```json\r\nBUY\r\n```",
        "It's a \"good day {for once}. My actions: [see below]\nBUY\nThat is all :-}",
        "Prices were {\"SPY\": 600} and {é} or {\n1}, so { BUY",
        "The format is {\"actions\": [...]}, so: BUY",
        "Actions:\n- SPY: buy\n- Action: buy {ticker}, as {'SPY': 600} and {note: it's up} say\nBUY",
        "```\n{\"news\": {\"action\": \"split\"}}\n```\n````json\nBUY\n````\nThose are my actions.",
        "```json\nBUY\n",
        "Here it is: ```json BUY``` Thanks",
        "As asked, with no ``` fences: BUY Thanks",
        "Recent transactions: [{\"ticker\": \"SPY\", \"qty\": 3}]\nCorporate actions: [] none\nBUY",
        "For QQQ, given the data, action: hold for now. BUY",
        "BUY Once more: {\"actions\": [{\"pct\": 25.0, \"action\": \"Buy\", \"ticker\": \"spy\"}]}",
        r#"{"yesterday": HOLD, "actions": [{"ticker": "SPY", "action": "buy", "pct": 25}]}"#,
    ] {
        assert_eq!(reply(text), bought, "{text}");
    }
    assert_eq!(batch("reply", BUY), bought);
    assert_eq!(reply("HOLD"), Ok(vec![Action::Hold]));
}

#[test]
fn two_different_decisions_are_ambiguous() {
    for text in [
        "Yesterday I said BUY. Today: HOLD",
        r#"Yesterday I said BUY. Today: {"actions": []}"#,
        r#"Yesterday I said BUY. Today: [{"action": "hold"}]"#,
        r#"BUY {"trades": [{"ticker": "SPY", "action": "hold"}]}"#,
        r#"BUY {"decision": {"ticker": "SPY", "Action": "Hold"}}"#,
        "BUY {'ticker': 'SPY', 'action': 'hold'}",
        "BUY {ticker: SPY, action: hold}",
        r#"{"actions": [], "actions": [{"action": "hold"}]}"#,
    ] {
        assert_eq!(code(&reply(text)), "AMBIGUOUS_REPLY", "{text}");
    }
}

#[test]
fn nothing_is_repaired_and_a_quoted_decision_never_stands_in_for_a_broken_one() {
    for text in [
        "I would hold.",
        r#"{"actions": "buy SPY"}"#,
        r#"{"actions": [{"action": "hold"},]}"#,
        r#"{"decision": BUY}"#,
        r#"Not BUY but {"actions": [{"action": "hold"},]}"#,
        "Not BUY but {'actions': []}",
        "Not BUY but {actions: []}",
        "Not BUY but {“actions”: []}",
        r#"Not BUY but {"final": HOLD}"#,
        r#"{"example": BUY, "reasoning": "so I wi"#,
        "{\"reasoning\":\"line one\nline two\",\"rejected_option\":BUY,\"final\":\"hold\"}",
        "{\"reasoning\":\"one\n} two\",\"rejected\":[BUY],\"final\":\"hold\"}",
        r#"{"reasoning":"a "}" b","rejected":BUY,"final":"hold"}"#,
        "Yesterday: BUY\nToday: {\n // calm day\n \"reasoning\": \"I will",
        r#"Yesterday: BUY Today: {"Actions":[{"ticker":"SPY","action":"hold"}]}"#,
        "{'rejected':BUY, 'fin",
        "{rejected: BUY, final: 'hold'}",
        "BUY {'reasoning': 'I will",
        "BUY {reasoning: I will",
        "BUY\nactions:\n  - ticker: SPY\n    action: hold",
        "BUY\nactions: []",
        "BUY\nToday:\n```json\n",
        "```json\nBUY\n```\nToday:\n```",
        "{\"reasoning\": \"first line\nthen BUY and I wi",
    ] {
        assert_eq!(code(&reply(text)), "UNPARSEABLE_REPLY", "{text}");
    }
}

#[test]
fn a_reply_that_is_cut_anywhere_trades_nothing() {
    for cut in (1..BUY.len()).map(|length| &BUY[..length]) {
        for text in [cut.into(), format!("Yesterday: BUY\nToday: {cut}"), format!("BUY {cut}\n```")]
        {
            assert_eq!(code(&reply(&text)), "UNPARSEABLE_REPLY", "{text}");
        }
    }
}

/// A scan that started again at each brace would need hours for these.
#[test]
fn replies_that_fill_the_body_are_scanned_once() {
    for unit in [
        "{",
        "{\"a\":",
        "{\"a\":[",
        "{\"",
        "{}",
        "{x",
        "{\n\"",
        "actions ",
        "actions: ",
        "{a:}",
        "{'",
        "{\"actions\":",
    ] {
        let text = unit.repeat(250_000 / (json!(unit).to_string().len() - 2));
        assert_eq!(code(&reply(&format!("{text}!"))), "UNPARSEABLE_REPLY", "{unit}");
    }
}
