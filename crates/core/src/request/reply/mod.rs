//! Finds the decision in a model's reply, in time linear in its length. Text is never repaired.

mod reasoning;
mod scan;

use pitguard_model::refusal::ReasonCode::{AmbiguousReply, UnparseableReply};
use pitguard_model::refusal::Refusal;
use serde_json::value::RawValue;

/// A reply without its reasoning.
pub(super) struct Answer {
    text: String,
    had_reasoning: bool,
}

/// Why a reply holds no decision that can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flaw {
    NoDecision,
    OnlyReasoning,
    NotAList,
    MisplacedList,
    StrayAction,
    FullWidth,
    CutInObject,
    CutInFence,
    CutInReasoning,
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        let predicate = match flaw {
            Flaw::NoDecision => "holds no JSON object with an \"actions\" list",
            Flaw::OnlyReasoning => {
                "holds no JSON object with an \"actions\" list after its reasoning, and reasoning \
                 is never a decision"
            }
            Flaw::NotAList => "has \"actions\" that are no list",
            Flaw::MisplacedList => {
                "has an \"actions\" list that is not in a valid object of its own"
            }
            Flaw::StrayAction => "has an action outside its \"actions\" list",
            Flaw::FullWidth => {
                "has a decision in full-width punctuation or curly quotes, where JSON needs the \
                 ASCII { } [ ] : , and \""
            }
            Flaw::CutInObject => "ends inside an object, so it was cut off",
            Flaw::CutInFence => "ends inside a code fence, so it was cut off",
            Flaw::CutInReasoning => "ends inside its reasoning, so it was cut off",
        };
        let code = if flaw == Flaw::StrayAction { AmbiguousReply } else { UnparseableReply };
        code.because(format!("the reply {predicate}; nothing was sent, so ask the model again"))
    }
}

impl Answer {
    /// The `actions` list of each object that has one. There is at least one.
    pub(super) fn decisions(&self) -> Result<Vec<Vec<&RawValue>>, Refusal> {
        let found = scan::decisions(&self.text, self.had_reasoning);
        if !self.text.is_ascii() {
            // A copy in ASCII punctuation is scanned only to see whether it would read otherwise.
            // Beside a sound decision its quotes stay curly, so that they end no JSON string.
            let quote = if found.is_ok() { '”' } else { '"' };
            let narrowed: String = self.text.chars().map(|wide| narrow(wide, quote)).collect();
            let would_find = scan::decisions(&narrowed, self.had_reasoning);
            if would_find.as_ref().map(Vec::len) != found.as_ref().map(Vec::len) {
                return Err(Flaw::FullWidth.into());
            }
        }
        Ok(found?)
    }
}

/// The ASCII character that a full-width letter or piece of JSON's punctuation stands for.
fn narrow(wide: char, quote: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = 'Ａ' as u32 - 'A' as u32;
    match wide {
        '＂' | '＇' | '“' | '”' | '「' | '」' | '『' | '』' => quote,
        '【' => '[',
        '】' => ']',
        '、' => ',',
        '\u{3000}' => ' ',
        '｛' | '｝' | '［' | '］' | '：' | '，' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' => {
            char::from_u32(u32::from(wide) - FULL_WIDTH_OFFSET).unwrap_or(wide)
        }
        _ => wide,
    }
}
