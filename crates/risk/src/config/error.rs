//! What is wrong with a config, shown on its line.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A config that cannot be used. It prints as a message above the line at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{report}")]
pub struct ConfigError {
    /// The line at fault, from 1.
    pub line: usize,
    /// The cause and the remedy.
    pub message: String,
    report: String,
}

/// A message about some bytes of the config.
pub(super) struct Fault {
    pub(super) span: Range<usize>,
    pub(super) message: String,
}

impl ConfigError {
    pub(super) fn new(text: &str, Fault { span, message }: Fault) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let (above, lead) = before.rsplit_once('\n').unwrap_or(("", before));
        let line = before.matches('\n').count() + 1;
        let written = format!("{lead}{}", after.lines().next().unwrap_or_default());
        let shown = without_secrets(&written, above);
        let marked = |offset| shown.floor_char_boundary(offset);
        let mark = marked(lead.len())..marked(lead.len() + span.len());

        // A message may quote a value, and an address can be pasted anywhere.
        let words = message.split(' ').map(|word| if word.contains("://") { "..." } else { word });
        let message = words.collect::<Vec<_>>().join(" ");
        let title = format!("line {line}: {message}");
        let snippet = Snippet::source(&shown).line_start(line);
        let snippet = snippet.annotation(AnnotationKind::Primary.span(mark));
        let report = Level::ERROR.no_name().primary_title(&title).element(snippet);
        Self { line, message, report: Renderer::plain().render(&[report]) }
    }
}

/// `line`, cut after its key if the webhook could be in it. The file may be too broken to be sure.
fn without_secrets(line: &str, above: &str) -> String {
    let suspect = |text: &str| {
        let text = text.to_ascii_lowercase();
        ["://", "hook", "alert"].iter().any(|sign| text.contains(sign))
    };
    let header = above.lines().rfind(|line| line.trim_start().starts_with('['));
    let is_header = line.starts_with('[') && line.ends_with(']') && !line.contains(['/', '#']);
    if is_header || !(suspect(line) || header.is_some_and(suspect)) {
        return line.into();
    }
    let is_key = |key: &&str| key.chars().all(|c| c.is_ascii_alphanumeric() || "_. ".contains(c));
    let key = line.split_once('=').map(|(key, _)| key).filter(is_key);
    key.map_or("(hidden)".into(), |key| format!("{key}= (hidden)"))
}
