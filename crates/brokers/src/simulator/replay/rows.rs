//! Splits a file into rows, of which only one is held at a time.

use csv_core::ReadRecordResult;
use pitguard_model::value::Name;

use super::{ReplayError, number};

/// The most bytes that a row may have.
pub(super) const MAX_ROW_BYTES: usize = 1 << 20;
const MAX_ROW_CELLS: usize = 1 << 16;

/// How the rows end that Yahoo's table has among its prices.
const EVENTS: &[&str] =
    &["Dividend", "Stock Split", "Stock Splits", "Capital Gain", "Capital Gains"];

/// These begin as a comment does, but stand where a value was meant to.
const SPREADSHEET_ERRORS: &[&str] = &["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"];

/// Where a row begins. A file may have tens of millions, so it is kept small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    byte: u32,
    lines_before: u32,
}

impl Position {
    pub(super) fn line(self) -> u64 {
        u64::from(self.lines_before) + 1
    }

    pub(super) fn error(self, why: String) -> ReplayError {
        ReplayError::BadRow { line: self.line(), why }
    }
}

/// A row that is not empty.
pub(super) struct Row {
    pub(super) start: Position,
    pub(super) cells: Vec<Name>,
}

impl Row {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", Name::as_str)
    }

    /// How many cells it has, less the empty ones at its end.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether it is words alone, as a title or a footnote is.
    pub(super) fn is_text(&self) -> bool {
        let first = self.cell(0);
        self.width() == 1
            && !first.starts_with(|first: char| first.is_ascii_digit())
            && !number::is_one(first)
    }

    fn is_remark(&self) -> bool {
        (self.cell(0).starts_with(['#', '`']) && !SPREADSHEET_ERRORS.contains(&self.cell(0)))
            || self.cell(0) == "Total"
            || (self.width() == 2 && EVENTS.iter().any(|event| self.cell(1).ends_with(event)))
    }
}

/// The rows of a text, without empty ones and remarks.
pub(super) struct Rows<'a> {
    text: &'a [u8],
    separator: u8,
    next: Position,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    cell_ends: Vec<usize>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let (bytes, cell_ends) = (vec![0; MAX_ROW_BYTES], vec![0; MAX_ROW_CELLS]);
        let (text, next) = (text.as_bytes(), Position::default());
        Self { text, separator, next, parser, bytes, cell_ends }
    }

    /// Reads again the row that began at `start`.
    pub(super) fn at(&mut self, start: Position) -> Option<Row> {
        self.next = start;
        self.parser.reset();
        self.next()?.ok()
    }

    fn rest(&self) -> &'a [u8] {
        self.text.get(self.next.byte as usize..).unwrap_or_default()
    }

    fn advance(&mut self, bytes: usize) {
        let line_ends = self.rest().iter().take(bytes).filter(|byte| **byte == b'\n');
        self.next.lines_before += line_ends.count() as u32;
        self.next.byte += bytes as u32;
    }

    /// The next record's cells, unless it is too long.
    fn read_cells(&mut self) -> Option<Vec<Name>> {
        let (mut bytes, mut cells) = (0, 0);
        loop {
            let (input, output) = (self.rest(), self.bytes.get_mut(bytes..)?);
            let (result, read, written, ended) =
                self.parser.read_record(input, output, self.cell_ends.get_mut(cells..)?);
            self.advance(read);
            (bytes, cells) = (bytes + written, cells + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record | ReadRecordResult::End => break,
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => return None,
            }
        }
        let ends = self.cell_ends.get(..cells)?;
        let spans = std::iter::once(&0).chain(ends).zip(ends);
        let cell = |(start, end): (&usize, &usize)| {
            Some(Name::new(String::from_utf8_lossy(self.bytes.get(*start..*end)?).trim()))
        };
        spans.map(cell).collect()
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row, ReplayError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.advance(self.rest().iter().position(|byte| !b"\r\n".contains(byte))?);
            let start = self.next;
            let Some(mut cells) = self.read_cells() else {
                self.advance(self.rest().len());
                let why = "it is too long for a row of prices; is a closing quote missing?";
                return Some(Err(start.error(why.into())));
            };
            if self.separator == b' ' {
                // Only the last space separates, because a contract's name has one too.
                cells.retain(|word| !word.is_empty());
                let last = cells.pop().unwrap_or_default();
                cells = vec![cells.join(" ").trim_end_matches(':').into(), last];
            }
            let row = Row { start, cells };
            if row.width() > 0 && !row.is_remark() {
                return Some(Ok(row));
            }
        }
    }
}
