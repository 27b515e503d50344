//! Reading the journal for people. None of this writes, so it all works beside a running daemon.

mod configs;
pub(crate) mod export;
pub(crate) mod filter;
mod line;
pub(crate) mod replay;
pub(crate) mod tail;
pub(crate) mod why;

use std::ops::ControlFlow::{Break, Continue};

use anyhow::{Result, anyhow, ensure};
use pitguard_core::record::JournalEntry;
use pitguard_journal::{Follower, Line, Storage};

use filter::Filter;

const VERIFY: &str = "run `pitguard audit verify`";

/// The record in a line, provided that it is the one that was written.
fn intact(line: Line<'_>) -> Result<JournalEntry> {
    ensure!(line.is_intact(), changed(line.seq()));
    decode(line)
}

fn decode(line: Line<'_>) -> Result<JournalEntry> {
    let unreadable = |error| anyhow!("record {} cannot be read: {error}", line.seq());
    pitguard_core::runtime::entry(line).map_err(unreadable)
}

fn changed(seq: u64) -> String {
    format!("record {seq} was changed after it was written; {VERIFY}")
}

/// Visits each record of one `kind` until `visit` fails, and returns the damage that it met in
/// the filter's time, which may hide others. `progress` is given the bytes done and in all.
fn scan(
    storage: &impl Storage,
    kind: &str,
    filter: &Filter,
    mut progress: impl FnMut(u64, u64),
    mut visit: impl FnMut(u64, JournalEntry) -> Result<()>,
) -> Result<Vec<String>> {
    let total = storage.total_size()?;
    let (mut done, mut next, mut damage) = (0, None, Vec::new());
    let ended = Follower::default().poll(storage, |line| {
        let seq = line.seq();
        done += line.bytes().len() as u64 + 1;
        if seq % 4096 == 0 {
            progress(done, total);
        }
        let mut note = |what: String| {
            damage.extend(line.ts().is_none_or(|ts| filter.takes_time(ts)).then_some(what));
        };
        let expected = next.unwrap_or(seq);
        if !line.is_intact() {
            note(changed(expected));
            next = Some(expected + 1);
            return Continue(());
        }
        if seq != expected {
            note(format!("record {expected} is missing or out of place; {VERIFY}"));
        }
        next = Some(expected.max(seq + 1));
        // A line that was repeated must not count twice.
        if seq < expected || line.kind() != kind {
            return Continue(());
        }
        let entry = decode(line).map_err(|error| note(error.to_string()));
        entry.map_or(Ok(()), |entry| visit(seq, entry)).map_or_else(Break, Continue)
    })?;
    ended.break_value().map_or(Ok(damage), Err)
}
