use pitguard_core::request::Action;
use pitguard_model::refusal::Refusal;
use serde_json::json;

use super::{batch, code};
use crate::support::assert_says;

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

/// How models and their servers open and close reasoning.
const REASONING: &[(&str, &str)] = &[
    ("<think>", "</think>"),
    ("<think>\n<think>", "</think>"),
    ("<Thinking>", "</Thinking >"),
    ("<thought signature=\"x\">", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("&lt;think&gt;", "&lt;/think&gt;"),
    ("<|think|>", "<|/think|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Thinking Process:\n", "\n</think>\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("<details type=\"reasoning\" done=\"true\">", "</details>"),
    ("```thinking\r\n", "\r\n```\r\n"),
];

#[test]
fn reasoning_is_never_a_decision_and_the_answer_after_it_is() {
    for (opening, closing) in REASONING {
        let reasoning = format!("{opening}Perhaps BUY? Or {{\"actions\": [{{ no.{closing}");
        assert_eq!(reply(&format!("{reasoning}HOLD")), Ok(vec![Action::Hold]), "{opening}");
        let undecided = reply(&format!("{reasoning} No trade today.")).unwrap_err();
        assert_says(&undecided.detail, "reasoning is never a decision");
    }
}

#[test]
fn reasoning_that_is_cut_anywhere_trades_nothing() {
    for (opening, closing) in REASONING {
        let whole = format!("{opening}Perhaps {BUY}? Better not.{closing}");
        for cut in whole.char_indices().skip(1).map(|(length, _)| &whole[..length]) {
            assert_eq!(code(&reply(cut)), "UNPARSEABLE_REPLY", "{cut}");
        }
    }
    for text in [
        "Perhaps BUY? Better not.</thi",
        "BUY <think>On second thought",
        "<think>a <think>b</think> Perhaps BUY",
        r#"<think>{"tag": "</think>"} Perhaps BUY"#,
        "<think>a </reasoning> Perhaps BUY",
    ] {
        assert_says(&reply(text).unwrap_err().detail, "ends inside its reasoning");
    }
}

#[test]
fn the_answer_is_what_follows_the_last_reasoning_however_that_began() {
    for reasoning in [
        "Perhaps BUY? Better not.</think>",
        "Perhaps BUY? Better not.<|end|><|start|>assistant<|channel|>final<|message|>",
        "Perhaps BUY, in <think> tags? Better not.</think>",
        "<think>I end with </think>, and then BUY? Better not.</think>",
        "<think>One</think> BUY <think>Better not.</think>",
    ] {
        assert_eq!(reply(&format!("{reasoning} HOLD")), Ok(vec![Action::Hold]), "{reasoning}");
        assert_eq!(code(&reply(&format!("{reasoning} No trade."))), "UNPARSEABLE_REPLY");
    }
    let broken = r#"{"reasoning": "a </think> b", "rejected": BUY, "final": "hol"#;
    assert_eq!(code(&reply(broken)), "UNPARSEABLE_REPLY");
}

#[test]
fn an_answer_may_speak_of_reasoning_or_be_followed_by_its_explanation() {
    for text in [
        r#"{"reasoning": "no <think> and no </think>", "actions": [{"action": "hold"}]}"#,
        "HOLD <reasoning>I had thought of BUY.</reasoning>",
        "<think></think><answer>HOLD</answer>",
        "[Analysis] I think that SPY <600 [thinking of QQQ] <think/> HOLD as it is <600",
        "analysis: calm. HOLD",
        "analysis shows calm. HOLD",
    ] {
        assert_eq!(reply(text), Ok(vec![Action::Hold]), "{text}");
    }
}

#[test]
fn a_decision_in_full_width_punctuation_is_seen_and_never_repaired() {
    for answer in [
        "｛＂actions＂：［｛＂action＂：＂hold＂｝］｝",
        "｛“actions”：【｛“action”：“hold”｝】｝",
        "{「actions」：[]}",
        "{“actions”: []}",
        r#"{"actions"：[{"action"："hold"}]}"#,
        r#"{"actions": [{"ticker": "SPY"，"action": "hold"}]}"#,
        "｛＂ａｃｔｉｏｎｓ＂：［］｝",
        "｛“reasoning”：“今天",
    ] {
        for text in [answer.into(), format!("昨天：BUY\n今天：{answer}")] {
            let refusal = reply(&text).unwrap_err();
            assert_eq!(refusal.reason_code.to_string(), "UNPARSEABLE_REPLY", "{text}");
            assert_says(&refusal.detail, "full-width punctuation");
        }
    }
    let prose = r#"好的～～～ 决定：「持有」，【如下】 {"reasoning": "“稳”：＂好＂，｛", "actions": [{"action": "hold"}]}。"#;
    assert_eq!(reply(prose), Ok(vec![Action::Hold]));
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
        "<think>",
        "</think>{\"a\":",
        "<",
        "[",
        "<reason></reason>",
        "｛“a”：",
    ] {
        let text = unit.repeat(250_000 / (json!(unit).to_string().len() - 2));
        assert_eq!(code(&reply(&format!("{text}!"))), "UNPARSEABLE_REPLY", "{unit}");
    }
}
