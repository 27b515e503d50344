//! Helps an error say what was written and what was probably meant.

/// How much of an untrusted text is repeated or compared.
const CHARS_MAX: usize = 48;

/// `text` in quotes, escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let head: String = text.chars().take(CHARS_MAX).collect();
    format!("{head:?}{}", if head.len() < text.len() { "..." } else { "" })
}

/// The candidate that is most like `written`, of those that it could be a slip for.
pub fn nearest<T: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let written: String = written.chars().take(CHARS_MAX).flat_map(char::to_lowercase).collect();
    let similarity = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        // The first measure knows abbreviations, and the second tells long names with one stem apart.
        strsim::jaro_winkler(&written, &candidate)
            + strsim::normalized_damerau_levenshtein(&written, &candidate)
    };
    let near = candidates.into_iter().filter(|it| is_near(&written, &it.as_ref().to_lowercase()));
    let scored = near.map(|candidate| (similarity(candidate.as_ref()), candidate));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// Whether one name is a misspelling, a part or an abbreviation of the other.
fn is_near(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let mut letters = long.chars();
    let abbreviates = short.chars().next() == long.chars().next()
        && short.chars().all(|letter| letters.any(|it| it == letter));
    let is_a_part =
        long.ends_with(short) && long[..long.len() - short.len()].ends_with(['_', '.', '/']);
    short.len() > 1
        && (abbreviates || is_a_part || strsim::normalized_damerau_levenshtein(one, other) > 0.6)
}
