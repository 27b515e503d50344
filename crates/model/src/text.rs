//! Text from an agent or a broker, on its way to a terminal or a log.

use std::borrow::Cow;

/// Spells out every character that could move the cursor, start a line or reorder what is shown.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    spell_out(text, |character| character.escape_default().to_string())
}

/// The same for JSON, which keeps its meaning. A bare line break there is layout, never text.
pub fn sanitize_json(json: &str) -> Cow<'_, str> {
    spell_out(json, |character| match character {
        '\n' => character.to_string(),
        _ => format!("\\u{:04x}", u32::from(character)),
    })
}

/// Cuts text from outside to a length that a record can afford.
pub fn clipped(text: &str) -> &str {
    const MOST_BYTES: usize = 2000;
    text.get(..text.floor_char_boundary(MOST_BYTES)).unwrap_or_default()
}

fn spell_out(text: &str, spelling: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if acts(character) {
            shown.push_str(&spelling(character));
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

fn acts(character: char) -> bool {
    let directs_or_breaks = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    character.is_control() || directs_or_breaks
}

#[cfg(test)]
mod tests {
    use super::sanitize;

    #[test]
    fn escapes_and_line_breaks_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(sanitize("a\x1b[2J\r\n\u{9b}\u{202e}b"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}b");
        assert_eq!(sanitize("café \"買い\" \\"), "café \"買い\" \\");
    }
}
