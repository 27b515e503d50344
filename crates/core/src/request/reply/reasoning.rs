//! Takes a model's reasoning out of its reply, so that a draft in it never trades.
//!
//! A server's template often writes the opening marker itself, and the reply then has only the
//! closing one. So the answer is what follows the last reasoning, however that began.

use pitguard_model::refusal::Refusal;
use serde::de::{Deserialize, IgnoredAny};

use super::{Answer, Flaw};

/// The brackets of a tag such as `<think>`, `<|START_THINKING|>`, `[THINK]` or `◁think▷`.
const BRACKETS: [(&str, &str); 5] =
    [("<", ">"), ("[", "]"), ("◁", "▷"), ("＜", "＞"), ("&lt;", "&gt;")];
/// The most bytes between a tag's brackets.
const TAG_BYTES_MAX: usize = 80;
/// A tag with one of these words in its name holds the thinking that comes before an answer.
const THINKING: [&str; 4] = ["think", "thinking", "thought", "thoughts"];
/// A tag with one of these holds reasoning that a prompt asked for, which may also follow the answer.
const EXPLAINING: [&str; 7] =
    ["reason", "reasoning", "analysis", "reflection", "scratchpad", "monologue", "draft"];

/// The opening and closing markers of reasoning that has no pair of tags.
const MARKERS: &[(&str, &str)] = &[
    ("<|channel|>analysis", "<|channel|>final"),
    ("<|channel>thought", "<channel|>"),
    ("<unused94>", "<unused95>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("to=self<|message|>", "<|eom|>"),
    ("Here is my thought process:", "Here is my response:"),
    ("Here's my thought process:", "Here's my response:"),
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
];
/// Markers whose opening is ordinary text anywhere but at the start of a reply.
const LEADING_MARKERS: &[(&str, &str)] = &[
    ("Thinking...", "...done thinking."),
    ("Thinking Process:", "</think>"),
    // The harmony format, from a server that drops special tokens.
    ("analysis", "assistantfinal"),
];
/// Markers whose closing is ordinary text unless the opening came first.
const PAIRED_MARKERS: &[(&str, &str)] =
    &[("<details type=\"reasoning\"", "</details>"), ("```think", "\n```\n")];

/// The reasoning that the reader is inside.
enum Block {
    /// So many tags of this name are open.
    Tagged { name: &'static str, depth: usize },
    /// It lasts until this marker.
    Until(&'static str),
}

/// A tag that opens or closes reasoning.
struct Tag {
    /// The word of its name that speaks of reasoning.
    name: &'static str,
    closes: bool,
    length: usize,
}

impl Answer {
    /// The part of `reply` that is not reasoning.
    pub(in crate::request) fn of(reply: &str) -> Result<Self, Refusal> {
        let reply = reply.replace("\r\n", "\n");
        let start = reply.trim_start_matches(['\u{feff}', '*', '_']);
        let leading = LEADING_MARKERS.iter().find(|(opening, _)| {
            let is_word =
                |rest: &str| opening.ends_with(char::is_alphabetic) && rest.starts_with([':', ' ']);
            start.strip_prefix(opening).is_some_and(|rest| !is_word(rest))
        });
        let mut reader = Reader {
            answer: Self { text: String::new(), had_reasoning: leading.is_some() },
            block: leading.map(|(_, closing)| Block::Until(closing)),
        };
        let (mut at, mut json_tried_until) = (0, 0);
        while let Some(next) = reply[at..].chars().next() {
            let rest = &reply[at..];
            if let Some(length) = reader.take_marker(rest) {
                reader.answer.had_reasoning = true;
                at += length;
                continue;
            }
            // A marker in a string of a sound object is only spoken of, so the object goes as one.
            let mut length = next.len_utf8();
            if next == '{' && at >= json_tried_until {
                match json_length(rest) {
                    Ok(whole) => length = whole,
                    Err(read) => json_tried_until = at + read,
                }
            }
            if reader.block.is_none() {
                reader.answer.text.push_str(&rest[..length]);
            }
            at += length;
        }
        if reader.block.is_some() || ends_inside_a_tag(&reader.answer.text) {
            return Err(Flaw::CutInReasoning.into());
        }
        Ok(reader.answer)
    }
}

struct Reader {
    answer: Answer,
    block: Option<Block>,
}

impl Reader {
    /// Acts on the marker that `text` begins with, if there is one, and gives its length.
    fn take_marker(&mut self, text: &str) -> Option<usize> {
        match self.block {
            None => self.take_marker_in_answer(text),
            Some(Block::Until(closing)) => begins(text, closing).then(|| {
                self.block = None;
                closing.len()
            }),
            Some(Block::Tagged { name, depth }) => {
                let tag = Tag::at(text).filter(|tag| tag.name == name)?;
                let depth = if tag.closes { depth - 1 } else { depth + 1 };
                self.block = (depth > 0).then_some(Block::Tagged { name, depth });
                Some(tag.length)
            }
        }
    }

    fn take_marker_in_answer(&mut self, text: &str) -> Option<usize> {
        let mut openings = MARKERS.iter().chain(PAIRED_MARKERS);
        let mut closings = MARKERS.iter().chain(LEADING_MARKERS).map(|(_, closing)| closing);
        if let Some((opening, closing)) = openings.find(|(opening, _)| begins(text, opening)) {
            self.block = Some(Block::Until(closing));
            self.answer.text.clear();
            return Some(opening.len());
        }
        if let Some(closing) = closings.find(|closing| begins(text, closing)) {
            self.answer.text.clear();
            return Some(closing.len());
        }
        let Tag { name, closes, length } = Tag::at(text)?;
        if closes || THINKING.contains(&name) {
            self.answer.text.clear();
        }
        // A template and a model may each write the opening tag, and only one closing tag follows.
        let is_doubled = text[length..].trim_start().starts_with(&text[..length]);
        if !closes && !is_doubled {
            self.block = Some(Block::Tagged { name, depth: 1 });
        }
        Some(length)
    }
}

impl Tag {
    /// The tag that `text` begins with, if it is one of reasoning.
    fn at(text: &str) -> Option<Self> {
        let (left, right) = BRACKETS.into_iter().find(|(left, _)| begins(text, left))?;
        let rest = &text[left.len()..];
        let (inside, _) = rest[..rest.floor_char_boundary(TAG_BYTES_MAX)].split_once(right)?;
        let (full_name, attributes) = inside.trim().split_once(' ').unwrap_or((inside.trim(), ""));
        let is_tag = full_name.chars().all(is_name_character)
            && (attributes.is_empty() || attributes.contains('='))
            && !inside.ends_with('/');
        let has = |word: &str| {
            let mut words = full_name.split(|c: char| !c.is_ascii_alphabetic());
            words.any(|written| written.eq_ignore_ascii_case(word))
        };
        // In square brackets, a word such as "Analysis" is a heading.
        let explaining = if left == "[" { &[][..] } else { &EXPLAINING };
        let name = *THINKING.iter().chain(explaining).find(|word| is_tag && has(word))?;
        let closes = full_name.contains('/') || has("end");
        Some(Self { name, closes, length: left.len() + inside.len() + right.len() })
    }
}

/// `starts_with`, made quick for the usual no, since every marker is tried at every character.
fn begins(text: &str, marker: &str) -> bool {
    text.as_bytes().first() == marker.as_bytes().first() && text.starts_with(marker)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "/|｜_:-".contains(character)
}

fn ends_inside_a_tag(text: &str) -> bool {
    let before_name = text.trim_end_matches(is_name_character);
    before_name.ends_with(['<', '◁']) && !text.ends_with(|last: char| last.is_ascii_digit())
}

/// The length of the JSON value that `text` begins with, or else how far it was read in vain.
fn json_length(text: &str) -> Result<usize, usize> {
    let mut unread = text.as_bytes();
    let is_sound =
        IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut unread)).is_ok();
    let read = text.len() - unread.len();
    if is_sound { Ok(read) } else { Err(read - 1) }
}
