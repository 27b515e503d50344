//! Finds the objects with an `actions` list in a model's answer.
//!
//! The scan goes once from left to right. At each `{` it tries to read an object, and goes on from
//! where that object ends, sound or broken, so its time is linear whatever the reply holds.
//!
//! A reply that quotes one decision and then fumbles its own must not trade the quoted one. So
//! anything else that looks like a decision, or like the start of one, refuses the whole reply.

use serde_json::value::RawValue;

use super::Flaw;
use crate::request::field::{ACTIONS, ELEMENT, VERB};
use crate::request::object::Object;

/// What may stand around a key: a quote of any kind, escaped or not.
const QUOTES: [char; 7] = ['"', '\'', '\\', '“', '”', '‘', '’'];
/// How far back the brace is sought that makes a word after a comma a key.
const BRACE_REACH: usize = 256;

/// The `actions` list of each object in `reply` that has one. There is at least one.
pub(super) fn decisions(reply: &str, had_reasoning: bool) -> Result<Vec<Vec<&RawValue>>, Flaw> {
    // `around` collects all that is not a decision.
    let (mut lists, mut around) = (Vec::new(), Vec::new());
    let (mut at, mut decision_end, mut stray_action) = (0, 0, false);
    // Whether another object may have begun. One can have lost its start with the reasoning.
    let mut others = had_reasoning;
    while let Some(start) = reply[at..].find('{').map(|found| at + found) {
        let mut objects = serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Object>();
        let Some(Ok(object)) = objects.next() else {
            let length = broken_object(&reply[start..])?;
            others |= length.is_some();
            at = start + length.unwrap_or(1);
            continue;
        };
        at = start + objects.byte_offset();
        if object.all(&ACTIONS).next().is_none() {
            others = true;
            stray_action |= object.get(&VERB).is_some();
            continue;
        }
        let before = &reply[std::mem::replace(&mut decision_end, at)..start];
        // A stray quote can make another object seem to end before this member of it.
        if others && before.trim_end().strip_suffix(':').is_some_and(|key| key.ends_with(QUOTES)) {
            return Err(Flaw::MisplacedList);
        }
        around.push(before);
        for list in object.all(&ACTIONS) {
            let list = serde_json::from_str(list.get());
            lists.push(list.map_err(|_| Flaw::NotAList)?);
        }
    }
    let after = &reply[decision_end..];
    around.push(after);

    if around.iter().any(|text| keys(text, ACTIONS.name).any(Key::holds_actions)) {
        return Err(Flaw::MisplacedList);
    }
    if lists.is_empty() {
        return Err(if had_reasoning { Flaw::OnlyReasoning } else { Flaw::NoDecision });
    }
    if around.iter().map(|text| fences(text)).sum::<usize>() % 2 == 1 && !after.trim().is_empty() {
        return Err(Flaw::CutInFence);
    }
    if stray_action || around.iter().any(|text| keys(text, VERB.name).any(Key::holds_verb)) {
        return Err(Flaw::StrayAction);
    }
    Ok(lists)
}

/// The length of the object that `text` opens, though it is not JSON. A brace that no key or
/// comment follows is only prose.
fn broken_object(text: &str) -> Result<Option<usize>, Flaw> {
    let inside = text[1..].trim_start();
    let after_word = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let opens_object = inside.is_empty()
        || inside.starts_with(QUOTES)
        || ["//", "/*", "# "].iter().any(|comment| inside.starts_with(comment))
        || (after_word.len() < inside.len() && after_word.starts_with(':'));
    if !opens_object {
        return Ok(None);
    }
    let (mut depth, mut quote, mut bytes) = (0_usize, None, text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => _ = bytes.next(),
            (_, Some(opening)) => quote = quote.filter(|_| byte != opening),
            (b'"', _) => quote = Some(byte),
            (b'\'', _) if inside.starts_with('\'') => quote = Some(byte),
            (b'{', _) => depth += 1,
            (b'}', _) if depth == 1 => return Ok(Some(at + 1)),
            (b'}', _) => depth -= 1,
            _ => {}
        }
    }
    Err(Flaw::CutInObject)
}

/// How many times a code fence opens or closes. One in the middle of a sentence is only spoken of.
fn fences(text: &str) -> usize {
    let is_fenced = |line: &&str| {
        let (start, end) =
            (line.trim_start(), line.trim_end().trim_end_matches(char::is_alphabetic));
        ["```", "~~~"].iter().any(|fence| start.starts_with(fence) || end.ends_with(fence))
    };
    let count = |line: &str| {
        let runs = |mark: char| line.split(move |other| other != mark);
        runs('`').filter(|run| run.len() >= 3).count()
            + runs('~').filter(|run| run.len() == 3).count()
    };
    text.lines().filter(is_fenced).map(count).sum()
}

/// A word that a colon follows.
struct Key<'a> {
    /// Whether it is quoted, or stands where an object's key would.
    is_member: bool,
    /// Whether it begins its line, as a key in YAML does.
    begins_line: bool,
    /// All that follows the colon.
    value: &'a str,
}

/// Each whole `word`, in any letter case, that a colon follows.
fn keys<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = Key<'a>> {
    text.match_indices(':').filter_map(move |(colon, _)| {
        let key = text[..colon].trim_end().trim_end_matches(QUOTES);
        let (before, last) = key.split_at_checked(key.len().checked_sub(word.len())?)?;
        (!before.ends_with(char::is_alphabetic) && last.eq_ignore_ascii_case(word)).then(|| {
            let nearest_brace =
                before.bytes().rev().take(BRACE_REACH).find(|it| b"{}".contains(it));
            Key {
                is_member: before.ends_with(QUOTES)
                    || (before.trim_end().ends_with(['{', ',']) && nearest_brace == Some(b'{')),
                begins_line: before.trim_end_matches([' ', '\t']).ends_with('\n'),
                value: text[colon + 1..].trim_start(),
            }
        })
    })
}

impl Key<'_> {
    /// Whether its value is a list of actions, in JSON or YAML, sound or not.
    fn holds_actions(self) -> bool {
        if let Some(list) = self.value.strip_prefix('[').map(str::trim_start) {
            // `[...]` is how prose describes the format.
            let is_data = self.is_member
                || list.is_empty()
                || list.starts_with('{')
                || (self.begins_line && list.starts_with(']'));
            return is_data && !list.starts_with("...]");
        }
        self.value.strip_prefix('-').map(str::trim_start).is_some_and(|item| {
            let mut fields = ELEMENT.iter().flat_map(|it| [Some(it.name), it.alias]).flatten();
            item.starts_with('{')
                || fields.any(|name| item.strip_prefix(name).is_some_and(|it| it.starts_with(':')))
        })
    }

    fn holds_verb(self) -> bool {
        let value = self.value.trim_start_matches(QUOTES);
        let word = value.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        self.is_member && VERB.words().iter().any(|verb| verb.eq_ignore_ascii_case(word))
    }
}
