//! Reads price history from the files that charting tools and people write.

mod layout;
mod number;
mod rows;
mod symbol;
mod time;

use std::borrow::Cow;
use std::collections::BTreeSet;

use pitguard_model::value::{Name, Price};
use serde::{Deserialize, Serialize};

use layout::{Layout, Series};
use number::Notation;
use rows::{Position, Row, Rows};
use time::Times;

/// The most bytes that a file may have.
pub const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_TICKERS: usize = 50_000;

/// One price to play.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Whose it is, as the file or the operator spelled it.
    pub instrument: Name,
    /// The price.
    pub price: Price,
    /// Whether every price since the last step traded too, as inside a bar.
    pub traded_through: bool,
    /// The line that it came from.
    pub line: u64,
}

impl Step {
    /// Its price without the noise of a 32-bit float, in which Yahoo writes 472.65 as 472.649994.
    pub(crate) fn price_on(&self, tick: Price) -> Price {
        let below = self.price.round_down_to(tick);
        let is_noise =
            |near: &Price| (self.price - *near).abs().times(5_000_000) < self.price.abs();
        [below, below + tick, below - tick].into_iter().find(is_noise).unwrap_or(self.price)
    }
}

/// Why a file cannot be played.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// It is past the limit.
    #[error("the file is larger than {} MiB; split it", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// It names more tickers than any market has.
    #[error("the file names more than {MAX_TICKERS} instruments; keep only those that you trade")]
    TooManyTickers,
    /// It has no row of prices in any known layout.
    #[error(
        "the file has no prices; it needs a NinjaTrader export, a header with a close or price \
         column, a header such as Date,SPY,QQQ, or lines such as SPY,500.25"
    )]
    NoPrices,
    /// Neither the file nor its name says whose prices they are.
    #[error("the file does not say whose prices these are; name it with --instrument")]
    NoInstrument,
    /// An instrument was named that is none of the file's several.
    #[error(
        "the file has prices for several instruments; name one as it does, or leave --instrument out"
    )]
    SeveralInstruments,
    /// Its dates read both as day first and as month first, in different orders.
    #[error("the order of the rows depends on whether day or month comes first; write 2027-01-31")]
    AmbiguousDates,
    /// A row cannot be read.
    #[error("line {line}: {why}")]
    BadRow {
        /// Counted from 1.
        line: u64,
        /// What is wrong with it.
        why: String,
    },
}

/// A file whose every row has been found sound. Each is read again when its turn comes, because
/// the steps of a large file would take many times its size.
pub struct Replay<'a> {
    text: Cow<'a, str>,
    layout: Layout,
    notation: Option<Notation>,
    /// Where each row begins, oldest first.
    rows: Vec<Position>,
    owner: Owner,
}

/// Whose the prices are.
enum Owner {
    /// Every price is this instrument's.
    One(Name),
    /// Of the file's several tickers, only this one is played.
    Picked(Name),
    /// Each price is its ticker's.
    AsWritten,
}

/// Reads a file of prices. They belong to `instrument`, else to the file's tickers, else to what
/// `file_name` names. Of a file with several tickers, `instrument` picks one.
pub fn read<'a>(
    bytes: &'a [u8],
    instrument: Option<&str>,
    file_name: &str,
) -> Result<Replay<'a>, ReplayError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ReplayError::TooLarge);
    }
    let mut text = encoding_rs::UTF_8.decode(bytes).0;
    if !text.contains('\n') {
        // Lines are counted by their line feeds, which an old Mac's file lacks.
        text = text.replace('\r', "\n").into();
    }
    let layout = Layout::find(&text).ok_or(ReplayError::NoPrices)?;
    let data = || {
        let rows = Rows::new(&text, layout.separator);
        rows.filter(|row| row.as_ref().map_or(true, |row| layout.is_data(row)))
    };
    let notation = data().flatten().find_map(|row| {
        layout.traded(&row).flat_map(|series| series.prices(&row)).find_map(Notation::shown_by)
    });
    let (mut rows, mut times, mut tickers) = (Vec::new(), Times::default(), BTreeSet::new());
    for row in data() {
        let row = row?;
        let bad_row = |why| row.start.error(why);
        layout.check_width(&row).map_err(bad_row)?;
        for series in layout.traded(&row) {
            path(series, &row, notation).map_err(bad_row)?;
            tickers.insert(series.ticker(&row).map(Name::new));
        }
        if tickers.len() > MAX_TICKERS {
            return Err(ReplayError::TooManyTickers);
        }
        layout.time(&row).map(|time| times.read(&time)).transpose().map_err(bad_row)?;
        rows.push(row.start);
    }
    let owner = Owner::of(&tickers, instrument, file_name)?;
    let rows = times.sort(rows)?;
    Ok(Replay { text, layout, notation, rows, owner })
}

impl Replay<'_> {
    /// The prices, oldest first. A bar is walked from its open through its extremes to its close.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let mut reader = Rows::new(&self.text, self.layout.separator);
        let rows = self.rows.iter().filter_map(move |start| reader.at(*start));
        rows.flat_map(|row| self.steps_in(&row))
    }

    fn steps_in(&self, row: &Row) -> Vec<Step> {
        let mut steps = Vec::new();
        for series in self.layout.traded(row) {
            let Some(instrument) = self.owner.name(series.ticker(row)) else { continue };
            let prices = path(series, row, self.notation).unwrap_or_default();
            steps.extend(prices.into_iter().enumerate().map(|(index, price)| Step {
                instrument: instrument.clone(),
                price,
                traded_through: index > 0,
                line: row.start.line(),
            }));
        }
        steps
    }
}

impl Owner {
    /// `tickers` are those of the file's prices, with `None` for prices that have none.
    fn of(
        tickers: &BTreeSet<Option<Name>>,
        instrument: Option<&str>,
        file_name: &str,
    ) -> Result<Self, ReplayError> {
        match (tickers.first().ok_or(ReplayError::NoPrices)?, instrument) {
            (_, Some(name)) if tickers.len() > 1 => {
                let picked = Self::Picked(symbol::in_cell(name).into());
                let is_there = tickers.iter().any(|it| picked.name(it.as_deref()).is_some());
                is_there.then_some(picked).ok_or(ReplayError::SeveralInstruments)
            }
            (_, Some(name)) => Ok(Self::One(symbol::in_cell(name).into())),
            (Some(_), None) => Ok(Self::AsWritten),
            (None, None) => {
                symbol::in_file_name(file_name).map(Self::One).ok_or(ReplayError::NoInstrument)
            }
        }
    }

    /// The name under which the prices of `ticker` are played, if they are.
    fn name(&self, ticker: Option<&str>) -> Option<Name> {
        match self {
            Self::One(name) => Some(name.clone()),
            Self::Picked(name) => ticker?.eq_ignore_ascii_case(name).then(|| name.clone()),
            Self::AsWritten => ticker.map(Name::new),
        }
    }
}

/// The prices of one series in one row, in the order in which they are played.
fn path(series: &Series, row: &Row, notation: Option<Notation>) -> Result<Vec<Price>, String> {
    if series.ticker(row) == Some("") {
        return Err("the ticker is missing".into());
    }
    let cells: Vec<_> = series.prices(row).collect();
    let price = |cell| number::read(cell, notation);
    match *cells {
        // A future settles even on a day with no trade.
        [open, high, low, close] if [open, high, low].into_iter().all(number::is_absent) => {
            Ok(vec![price(close)?])
        }
        [open, high, low, close] => bar(price(open)?, price(high)?, price(low)?, price(close)?),
        _ => cells.into_iter().map(price).collect(),
    }
}

fn bar(open: Price, high: Price, low: Price, close: Price) -> Result<Vec<Price>, String> {
    if high < low {
        return Err(format!("the high, {high}, is below the low, {low}"));
    }
    // A settlement may lie outside the day's range. So far outside, a digit was lost or gained.
    let is_far_outside = |price: Price| {
        let nearest = price.clamp(low, high);
        (price - nearest).abs().times(2) > nearest.abs()
    };
    if is_far_outside(open) || is_far_outside(close) {
        return Err(format!(
            "the open, {open}, or the close, {close}, is outside {low} to {high} by more than half"
        ));
    }
    // A bar that rose most likely dipped first, and one that fell peaked first.
    let mut path =
        if close >= open { vec![open, low, high, close] } else { vec![open, high, low, close] };
    path.dedup();
    Ok(path)
}
