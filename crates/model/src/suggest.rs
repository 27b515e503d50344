//! Helps an error say what was written and what was probably meant.

/// How much of an untrusted text is repeated or compared.
const CHARS_MAX: usize = 48;

/// `text` in quotes, escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let head: String = text.chars().take(CHARS_MAX).collect();
    format!("{head:?}{}", if head.len() < text.len() { "..." } else { "" })
}

/// The candidate that is most like `written`.
pub fn nearest<T: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let written: String = written.chars().take(CHARS_MAX).flat_map(char::to_lowercase).collect();
    let similarity = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        // The first measure knows abbreviations, and the second tells long names with one stem apart.
        strsim::jaro_winkler(&written, &candidate)
            + strsim::normalized_damerau_levenshtein(&written, &candidate)
    };
    let scored =
        candidates.into_iter().map(|candidate| (similarity(candidate.as_ref()), candidate));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
