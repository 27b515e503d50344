//! Finds a file's separator, where its rows begin and what each column holds.

use std::borrow::Cow;
use std::collections::BTreeSet;

use csv::StringRecord;
use pitguard_model::value::Name;

use super::number;
use super::time::Clock;

/// In the order tried. A comma comes late because it may be a decimal mark.
const SEPARATORS: [u8; 5] = *b";\t|, ";
/// How many rows of titles and notes may come before the prices.
const LONGEST_PREAMBLE: usize = 30;

const TICKER: &[&str] = &["ticker", "symbol", "instrument", "contract"];
const DATE: &[&str] = &["date", "datetime", "timestamp"];
const TIME: &[&str] = &["time"];
const CLOSE: &[&str] = &["close", "closelast", "last", "price", "lastprice", "adjclose"];
/// How the rows end that Yahoo's table has among its prices.
const EVENTS: &[&str] =
    &["Dividend", "Stock Split", "Stock Splits", "Capital Gain", "Capital Gains"];

/// A row that is not empty.
pub(super) struct Row {
    pub(super) line: u64,
    cells: StringRecord,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    /// How many cells it has, less the empty ones at its end.
    fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    fn is_title(&self) -> bool {
        self.width() == 1 && !self.cell(0).starts_with(|first: char| first.is_ascii_digit())
    }

    fn is_remark(&self) -> bool {
        self.cell(0).starts_with(['#', '`'])
            || self.cell(0) == "Total"
            || (self.width() == 2 && EVENTS.iter().any(|event| self.cell(1).ends_with(event)))
    }

    /// The columns of open, high, low and close, or of the one price, that this header has.
    fn price_columns(&self) -> Option<Vec<usize>> {
        let bar = ["open", "high", "low"].map(|name| self.column(&[name]));
        let mut prices = bar.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        prices.push(self.column(CLOSE)?);
        Some(prices)
    }

    /// Splits yfinance's header by the row that names each column's ticker.
    fn series_by(&self, tickers: &Row) -> Option<Vec<Series>> {
        let names: BTreeSet<_> = tickers.cells.iter().skip(1).filter(|it| !it.is_empty()).collect();
        let series = |name: &str| {
            let columns = self.cells.iter().zip(&tickers.cells);
            let cells =
                columns.map(|(cell, owner)| if owner == name { cell } else { "" }).collect();
            let prices = Self { line: self.line, cells }.price_columns()?;
            Some(Series { ticker: Ticker::Named(name.into()), prices })
        };
        names.into_iter().map(series).collect()
    }

    /// The column with the first of `names` that this header has.
    fn column(&self, names: &[&str]) -> Option<usize> {
        let is_named = |cell: &str, name: &str| {
            let letters = cell.chars().filter(char::is_ascii_alphabetic);
            letters.map(|letter| letter.to_ascii_lowercase()).eq(name.chars())
        };
        names.iter().find_map(|name| self.cells.iter().position(|cell| is_named(cell, name)))
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(move |mut cells| {
        // The reader's position is that of the blank lines before a record.
        let start = cells.position()?;
        let rest = text.get(usize::try_from(start.byte()).ok()?..)?;
        let line = start.line() + rest.bytes().take_while(|byte| *byte == b'\n').count() as u64;
        if separator == b' ' {
            // Only the last space separates, because a contract's name has one too.
            let mut words: Vec<_> = cells.iter().filter(|word| !word.is_empty()).collect();
            let last = words.pop()?;
            cells = StringRecord::from(vec![words.join(" ").trim_end_matches(':'), last]);
        }
        let row = Row { line, cells };
        (row.width() > 0 && !row.is_remark()).then_some(row)
    })
}

/// One set of price columns.
pub(super) struct Series {
    ticker: Ticker,
    /// Open, high, low and close, or the one price.
    prices: Vec<usize>,
}

/// Whose a series' prices are.
enum Ticker {
    Column(usize),
    Named(Name),
    Unsaid,
}

impl Series {
    fn new(ticker: Option<usize>, prices: Vec<usize>) -> Self {
        Self { ticker: ticker.map_or(Ticker::Unsaid, Ticker::Column), prices }
    }

    pub(super) fn prices<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> {
        self.prices.iter().map(|column| row.cell(*column))
    }

    pub(super) fn ticker<'a>(&'a self, row: &'a Row) -> Option<&'a str> {
        match &self.ticker {
            Ticker::Column(column) => Some(row.cell(*column)),
            Ticker::Named(name) => Some(name),
            Ticker::Unsaid => None,
        }
    }
}

/// Where things are in a file.
#[derive(Default)]
pub(super) struct Layout {
    separator: u8,
    first_line: u64,
    width: usize,
    /// The date and the time of day may have a column each.
    time: Vec<usize>,
    series: Vec<Series>,
}

impl Layout {
    pub(super) fn find(text: &str) -> Option<Self> {
        let openings = SEPARATORS.map(|separator| {
            (separator, rows(text, separator).take(LONGEST_PREAMBLE).collect::<Vec<_>>())
        });
        let first_by = |read: fn(&[Row]) -> Option<Self>| {
            openings.iter().find_map(|(separator, rows)| {
                // Split at spaces, any title that ends in "price" would be a header.
                let is_list =
                    |it: &Self| it.series.iter().all(|it| matches!(it.ticker, Ticker::Column(_)));
                let layout = read(rows).filter(|it| *separator != b' ' || is_list(it))?;
                Some(Self { separator: *separator, ..layout })
            })
        };
        first_by(Self::from_header).or_else(|| first_by(Self::from_shape))
    }

    fn from_header(rows: &[Row]) -> Option<Self> {
        let is_header = |row: &Row| row.width() > 1 && row.column(CLOSE).is_some();
        let at = rows.iter().position(is_header)?;
        let header = rows.get(at)?;
        let layout =
            Self { first_line: header.line + 1, width: header.cells.len(), ..Self::default() };
        // yfinance has a row of tickers above or below the header, and then one that names the dates.
        let near = |name| {
            let mut near = rows.iter().take(at + 3).skip(at.saturating_sub(1));
            near.find(|row| row.line != header.line && row.column(name) == Some(0))
        };
        if let (Some(tickers), Some(dates)) = (near(TICKER), near(DATE)) {
            let series = header.series_by(tickers)?;
            return Some(Self { first_line: dates.line + 1, time: vec![0], series, ..layout });
        }
        Some(Self {
            time: [DATE, TIME].iter().filter_map(|names| header.column(names)).collect(),
            series: vec![Series::new(header.column(TICKER), header.price_columns()?)],
            ..layout
        })
    }

    /// With no header, the first sound row shows the shape. Only titles before it are skipped.
    fn from_shape(rows: &[Row]) -> Option<Self> {
        let layout = rows.iter().find_map(Self::shaped_like)?;
        Some(Self { first_line: rows.iter().find(|row| !row.is_title())?.line, ..layout })
    }

    fn shaped_like(row: &Row) -> Option<Self> {
        let dated = Clock::default().read(row.cell(0)).is_ok();
        // NinjaTrader's ticks with a bid and an ask are those whose time has a fraction.
        let is_tick = row.cell(0).split(' ').nth(2).is_some_and(number::is_digits);
        let (ticker, prices) = match row.width() {
            2 if !dated => (Some(0), vec![1]),
            3 if dated && !number::is_one(row.cell(1)) => (Some(1), vec![2]),
            2 | 3 if dated => (None, vec![1]),
            5 if dated && is_tick => (None, vec![1]),
            5..=7 if dated => (None, vec![1, 2, 3, 4]),
            _ => return None,
        };
        let sound = prices.iter().all(|column| number::is_one(row.cell(*column)));
        let time = dated.then_some(0).into_iter().collect();
        let series = vec![Series::new(ticker, prices)];
        sound.then(|| Self { width: row.width(), time, series, ..Self::default() })
    }

    pub(super) fn rows(&self, text: &str) -> impl Iterator<Item = Row> {
        rows(text, self.separator).filter(|row| row.line >= self.first_line)
    }

    /// The series that traded in `row`. For a day with no trade Yahoo writes `null`, and yfinance
    /// leaves a ticker's cells empty.
    pub(super) fn traded(&self, row: &Row) -> impl Iterator<Item = &Series> {
        let is_idle = |cell: &str| cell == "null" || (cell.is_empty() && self.series.len() > 1);
        self.series.iter().filter(move |it| self.time.is_empty() || !it.prices(row).all(is_idle))
    }

    pub(super) fn check_width(&self, row: &Row) -> Result<(), String> {
        let (found, expected) = (row.width(), self.width);
        let why =
            || format!("it has {found} values, not {expected}; quote any that hold a separator");
        (found <= expected).then_some(()).ok_or_else(why)
    }

    pub(super) fn time<'a>(&self, row: &'a Row) -> Option<Cow<'a, str>> {
        let cells = self.time.iter().map(|column| Cow::from(row.cell(*column)));
        cells.reduce(|date, time| format!("{date} {time}").into())
    }
}
