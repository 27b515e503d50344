//! Keeps tokens out of the journal and the log, even when a caller puts one in its own text.

use std::borrow::Cow;
use std::collections::BTreeSet;

use memchr::memmem::Finder;
use pitguard_core::access::Keyring;
use tokio::sync::watch;

use crate::home::{TOKEN_DIGITS, TOKEN_PREFIX};

const MASK: &[u8] = b"[token]";
/// A hand-made token shorter than this would be found in innocent text.
const MIN_TOKEN_BYTES: usize = 8;

/// Finds every token that pitguard made by its shape, and hand-made ones by their text.
#[derive(Clone)]
pub(super) struct Secrets {
    /// Each with the number of hex digits that may follow it.
    needles: Vec<(Finder<'static>, usize)>,
    /// The tokens from `agent add`, of which nothing else is known.
    issued: watch::Receiver<Keyring>,
}

impl Secrets {
    pub(super) fn new<'a>(
        tokens: impl IntoIterator<Item = &'a str>,
        issued: watch::Receiver<Keyring>,
    ) -> Self {
        // The digits are the secret, with or without their prefix.
        let known = tokens.into_iter().map(|token| token.trim_start_matches(TOKEN_PREFIX));
        let known = known.filter(|token| token.len() >= MIN_TOKEN_BYTES).map(|token| (token, 0));
        let needles = [(TOKEN_PREFIX, TOKEN_DIGITS)].into_iter().chain(known);
        Self {
            needles: needles.map(|(text, n)| (Finder::new(text).into_owned(), n)).collect(),
            issued,
        }
    }

    /// Masks the tokens in JSON text, however its strings are escaped.
    pub(super) fn mask_json<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = self.mask(json);
        if memchr::memmem::find(&masked, br"\u00").is_some()
            && let Ok(value) = serde_json::from_slice::<serde_json::Value>(&masked)
            && let Cow::Owned(unescaped) = self.mask(value.to_string().as_bytes())
        {
            return Cow::Owned(unescaped);
        }
        masked
    }

    pub(super) fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = self.needles.iter().fold(Cow::Borrowed(bytes), |bytes, (needle, digits)| {
            replace(&bytes, needle, *digits).map_or(bytes, Cow::Owned)
        });
        self.issued_in(bytes).fold(masked, |bytes, digits| {
            replace(&bytes, &Finder::new(digits), 0).map_or(bytes, Cow::Owned)
        })
    }

    /// The digits of each issued token in `bytes`. Other digits may be a hash that an agent uses
    /// as its idempotency key, and must stay.
    fn issued_in<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let runs = bytes.split(|byte| !byte.is_ascii_hexdigit());
        let ends =
            runs.filter_map(|run| Some([run.first_chunk::<TOKEN_DIGITS>()?, run.last_chunk()?]));
        let is_issued = |digits: &&[u8]| {
            let digits = String::from_utf8_lossy(digits).to_ascii_lowercase();
            self.issued.borrow().authenticate(&format!("{TOKEN_PREFIX}{digits}")).is_some()
        };
        ends.flatten()
            .map(|digits| &digits[..])
            .filter(is_issued)
            .collect::<BTreeSet<_>>()
            .into_iter()
    }
}

/// Masks each `needle` that `digits` hex digits follow, or gives `None` if there is none.
fn replace(bytes: &[u8], needle: &Finder, digits: usize) -> Option<Vec<u8>> {
    let (mut masked, mut copied) = (Vec::new(), 0);
    for start in needle.find_iter(bytes) {
        let tail = start + needle.needle().len();
        let whole = bytes.get(tail..tail + digits);
        if whole.is_some_and(|tail| tail.iter().all(u8::is_ascii_hexdigit)) {
            masked.extend_from_slice(bytes.get(copied..start)?);
            masked.extend_from_slice(MASK);
            copied = tail + digits;
        }
    }
    (copied > 0).then(|| [&masked, &bytes[copied..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::new_token;

    #[test]
    fn tokens_are_masked_however_they_are_written() {
        let (known, other) = (new_token().unwrap(), new_token().unwrap());
        let issued = watch::channel(pitguard_core::state::State::default().keyring()).1;
        let secrets = Secrets::new([known.as_str(), "my own token", "sim"], issued);
        let hash = pitguard_model::value::Digest::of("an idempotency key").to_string();
        assert_eq!(secrets.mask_text(&hash), hash);
        let digits = known.trim_start_matches(TOKEN_PREFIX);
        let text = format!("{known}{other} {digits} my own token, sim, pitguard_cafe");
        assert_eq!(secrets.mask_text(&text), "[token][token] [token] [token], sim, pitguard_cafe");
        let escaped = format!(r#"{{"reason":"\u0070{}"}}"#, &other[1..]);
        assert_eq!(&*secrets.mask_json(escaped.as_bytes()), br#"{"reason":"[token]"}"#);
        let innocent = br#"{"reason": "caf\u00e9", "qty": 1, "qty": 2}"#;
        assert_eq!(&*secrets.mask_json(innocent), innocent);
    }
}
