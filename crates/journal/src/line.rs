//! The format of one line: `{"seq":1,"ts":"…","type":"…",…,"prev":"…","hash":"…"}`.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// The `type` of the record that opens each file.
pub const CHECKPOINT: &str = "checkpoint";

const SEQ: &[u8] = br#"{"seq":"#;
const TS: &[u8] = br#","ts":""#;
const TYPE: &[u8] = br#"","type":""#;
const PREV: &[u8] = br#","prev":""#;
const HASH: &[u8] = br#","hash":""#;
const END: &[u8] = br#""}"#;

/// Times are kept to the microsecond, with every digit printed so that they sort as text.
const TIME: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

/// A SHA-256 digest, held as the lower-case hex that a line carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hash([u8; 64]);

impl Hash {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut digits = [0; 64];
        // This fails only if the lengths do not match.
        let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut digits);
        Self(digits)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.escape_ascii())
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A place in the chain, written `SEQ:HASH`. It vouches for every record up to there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// The record's number, from 1.
    pub seq: u64,
    /// The record's hash.
    pub hash: Hash,
}

impl Anchor {
    /// The place before the first record.
    pub const START: Self = Self { seq: 0, hash: Hash([b'0'; 64]) };
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl Serialize for Anchor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The text is not an [`Anchor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected SEQ:HASH: a record's number, a colon and its 64 hex digits")]
pub struct ParseAnchorError;

impl FromStr for Anchor {
    type Err = ParseAnchorError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (seq, hash) = text.trim().split_once(':').ok_or(ParseAnchorError)?;
        let mut hash: [u8; 64] = hash.as_bytes().try_into().map_err(|_| ParseAnchorError)?;
        hash.make_ascii_lowercase();
        match parse_seq(seq.as_bytes()) {
            Some((seq, [])) if hash.iter().all(u8::is_ascii_hexdigit) => {
                Ok(Self { seq, hash: Hash(hash) })
            }
            _ => Err(ParseAnchorError),
        }
    }
}

/// The record that opens each file.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "checkpoint")]
pub(crate) struct Checkpoint<T> {
    pub(crate) format_version: u32,
    pub(crate) state: T,
}

/// A line that has a record's shape. Only [`Line::is_intact`] checks its hash.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    seq: u64,
    bytes: &'a [u8],
    hashed: &'a [u8],
    ts: &'a [u8],
    kind: &'a [u8],
    prev: &'a [u8; 64],
    hash: &'a [u8; 64],
}

impl<'a> Line<'a> {
    /// Finds the fields that every record has, without parsing the JSON between them.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let (seq, ts, kind) = parse_start(bytes)?;
        let (rest, hash) = bytes.strip_suffix(END)?.split_last_chunk()?;
        let hashed = rest.strip_suffix(HASH)?;
        let (rest, prev) = hashed.strip_suffix(b"\"")?.split_last_chunk()?;
        rest.ends_with(PREV).then_some(Self { seq, bytes, hashed, ts, kind, prev, hash })
    }

    /// The record's number, from 1.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it was written.
    pub fn ts(&self) -> Option<Timestamp> {
        parse_time(self.ts)
    }

    /// Its `type`.
    pub fn kind(&self) -> &'a str {
        str::from_utf8(self.kind).unwrap_or_default()
    }

    /// The whole line, without its newline.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Its place in the chain.
    pub fn anchor(&self) -> Anchor {
        Anchor { seq: self.seq, hash: Hash(*self.hash) }
    }

    /// The place that it claims to follow.
    pub fn follows(&self) -> Anchor {
        Anchor { seq: self.seq.saturating_sub(1), hash: Hash(*self.prev) }
    }

    /// Whether the bytes are the ones that were hashed.
    pub fn is_intact(&self) -> bool {
        Hash::of(self.hashed).0 == *self.hash
    }

    /// Parses the whole line, `seq`, `ts`, `prev` and `hash` included.
    pub fn decode<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(self.bytes)
    }

    /// The state that a [`CHECKPOINT`] holds.
    pub fn state<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        self.decode().map(|Checkpoint { state, .. }| state)
    }
}

/// The time of the record that `start` is the beginning of.
pub(crate) fn time_of(start: &[u8]) -> Option<Timestamp> {
    parse_time(parse_start(start)?.1)
}

fn parse_time(text: &[u8]) -> Option<Timestamp> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn parse_start(bytes: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let (seq, rest) = parse_seq(bytes.strip_prefix(SEQ)?)?;
    let (ts, rest) = until_quote(rest.strip_prefix(TS)?)?;
    let (kind, _) = until_quote(rest.strip_prefix(TYPE)?)?;
    Some((seq, ts, kind))
}

/// Takes at most 18 digits, so that counting on from any number that was read cannot overflow.
pub(crate) fn parse_seq(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take_while(|b| b.is_ascii_digit()).count());
    let value = || digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    (1..=18).contains(&digits.len()).then(|| (value(), rest))
}

fn until_quote(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'"', bytes).map(|at| bytes.split_at(at))
}

/// Adds to `out` the line that follows `last`. On an error `out` is left as it was.
pub(crate) fn encode(
    out: &mut Vec<u8>,
    last: Anchor,
    ts: Timestamp,
    record: &impl Serialize,
) -> serde_json::Result<Anchor> {
    let start = out.len();
    let seq = last.seq + 1;
    encode_fields(out, seq, ts, record).inspect_err(|_| out.truncate(start))?;
    out.extend_from_slice(PREV);
    out.extend_from_slice(&last.hash.0);
    out.push(b'"');
    let hash = Hash::of(&out[start..]);
    for part in [HASH, &hash.0, END, b"\n"] {
        out.extend_from_slice(part);
    }
    Ok(Anchor { seq, hash })
}

fn encode_fields(
    out: &mut Vec<u8>,
    seq: u64,
    ts: Timestamp,
    record: &impl Serialize,
) -> serde_json::Result<()> {
    out.extend_from_slice(SEQ);
    serde_json::to_writer(&mut *out, &seq)?;
    out.extend_from_slice(TS);
    TIME.print_timestamp(&ts, &mut *out).map_err(serde_json::Error::custom)?;
    out.push(b'"');

    // The record is serialised in place as an object of its own, and then loses its braces.
    let brace = out.len();
    serde_json::to_writer(&mut *out, record)?;
    if !out[brace..].starts_with(br#"{"type":""#) {
        return Err(serde_json::Error::custom("a record is an object whose first field is `type`"));
    }
    out[brace] = b',';
    out.pop();

    // Strings escape their line breaks, so one can only be spacing inside a raw JSON value.
    let fields = &mut out[brace..];
    if memchr::memchr2(b'\n', b'\r', fields).is_some() {
        fields.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|b| *b = b' ');
    }
    Ok(())
}
