//! What commands print: lines, tables and JSON.

use std::io::{self, Write};

use clap::Args;
use comfy_table::{Table, presets};
use pitguard_core::outcome::Outcome;
use serde::Serialize;

use crate::failure::{Failure, Result};
pub(super) use crate::terminal::{aside, blank, say};
use crate::text::{sanitize, sanitize_json};
use crate::words::verdict;

/// Prints aligned columns, or nothing if there is no row.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| sanitize(&cell).into_owned())));
    if !table.is_empty() {
        table.lines().for_each(|row| say!(" {row}"));
    }
}

/// How a command that reports does so.
#[derive(Args, Clone, Copy)]
pub(super) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Format {
    /// Prints `report` as JSON, or has `in_words` print it.
    pub(super) fn print<T: Serialize>(self, report: &T, in_words: impl FnOnce(&T)) -> Result {
        if self.json {
            writeln!(io::stdout(), "{}", sanitize_json(&serde_json::to_string_pretty(report)?))?;
        } else {
            in_words(report);
        }
        Ok(())
    }

    /// Prints an outcome, and fails if it is a refusal.
    pub(super) fn outcome(self, outcome: &Outcome) -> Result {
        self.print(outcome, |outcome| say!("{}", verdict(outcome)))?;
        if outcome.status.is_refusal() { Err(Failure::Reported) } else { Ok(()) }
    }
}
