//! Reads price history from the files that charting tools and people write.

mod layout;
mod number;
mod time;

use pitguard_model::value::{Name, Price};
use serde::{Deserialize, Serialize};

use layout::{Layout, Row, Series};
use number::Notation;
use time::Clock;

/// The most bytes that a file may have.
pub const MAX_FILE_BYTES: usize = 128 << 20;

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
        let is_noise = |near: &Price| is_noise(self.price, *near);
        [below, below + tick, below - tick].into_iter().find(is_noise).unwrap_or(self.price)
    }
}

/// Whether two prices differ by no more than a 32-bit float's error.
fn is_noise(price: Price, near: Price) -> bool {
    (price - near).abs().times(5_000_000) < price.abs()
}

/// Why a file cannot be played.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// It is past the limit.
    #[error("the file is larger than {} MiB; split it", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// It has no row of prices in any known layout.
    #[error(
        "the file has no prices; it needs a NinjaTrader export, a header with a close or price \
         column, or lines such as SPY,500.25"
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

/// One row's prices, in the order in which they are played.
struct Walk {
    line: u64,
    ticker: Option<Name>,
    prices: [Price; 4],
}

/// The prices in a file, oldest first. A bar is walked from its open through its extremes to its
/// close. They belong to `instrument`, else to the file's ticker column, else to what `file_name`
/// names. Of a file with several tickers, `instrument` picks one.
pub fn read(
    bytes: &[u8],
    instrument: Option<&str>,
    file_name: &str,
) -> Result<Vec<Step>, ReplayError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ReplayError::TooLarge);
    }
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let layout = Layout::find(&text).ok_or(ReplayError::NoPrices)?;
    let notation = layout.rows(&text).find_map(|row| {
        layout.traded(&row).flat_map(|series| series.prices(&row)).find_map(Notation::shown_by)
    });
    let (mut walks, mut clock) = (Vec::new(), Clock::default());
    for row in layout.rows(&text) {
        let bad_row = |why| ReplayError::BadRow { line: row.line, why };
        layout.check_width(&row).map_err(bad_row)?;
        for series in layout.traded(&row) {
            walks.push(walk(series, &row, notation).map_err(bad_row)?);
            layout.time(&row).map(|time| clock.read(&time)).transpose().map_err(bad_row)?;
        }
    }
    let first = walks.first().ok_or(ReplayError::NoPrices)?;
    let picked = instrument.filter(|_| walks.iter().any(|walk| walk.ticker != first.ticker));
    let is_wanted = |walk: &&Walk| {
        picked
            .is_none_or(|name| walk.ticker.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name)))
    };
    if !walks.iter().any(|walk| is_wanted(&walk)) {
        return Err(ReplayError::SeveralInstruments);
    }
    let (instrument, named) = (instrument.map(Name::new), instrument_named_by(file_name));
    let mut steps = Vec::new();
    let ordered = clock.order(walks.len())?.into_iter().filter_map(|index| walks.get(index));
    for walk in ordered.filter(is_wanted) {
        let owner = instrument.as_ref().or(walk.ticker.as_ref()).or(named.as_ref());
        let owner = owner.ok_or(ReplayError::NoInstrument)?;
        let moves = walk.prices.chunk_by(Price::eq).filter_map(<[Price]>::first);
        steps.extend(moves.enumerate().map(|(index, &price)| Step {
            instrument: owner.clone(),
            price,
            traded_through: index > 0,
            line: walk.line,
        }));
    }
    Ok(steps)
}

fn walk(series: &Series, row: &Row, notation: Option<Notation>) -> Result<Walk, String> {
    let ticker = series.ticker(row).map(Name::new);
    if ticker.as_ref().is_some_and(Name::is_empty) {
        return Err("the ticker is missing".into());
    }
    let outside = |price: Price, low, high| !is_noise(price, price.clamp(low, high));
    let prices = series.prices(row).map(|cell| number::read(cell, notation));
    let prices = match *prices.collect::<Result<Vec<_>, _>>()? {
        [_, high, low, _] if high < low => {
            return Err(format!("the high, {high}, is below the low, {low}"));
        }
        [open, high, low, close] if outside(open, low, high) || outside(close, low, high) => {
            return Err(format!(
                "the open, {open}, or the close, {close}, is outside {low} to {high}"
            ));
        }
        // A bar that rose most likely dipped first, and one that fell peaked first.
        [open, high, low, close] if close >= open => [open, low, high, close],
        [open, high, low, close] => [open, high, low, close],
        [price] => [price; 4],
        _ => return Err("a price is missing".into()),
    };
    Ok(Walk { line: row.line, ticker, prices })
}

/// The symbol in `MES 03-27.Last.txt`, `SPY (1).csv` or `CME_MINI_MESH2027, 5.csv`. It must be in
/// capitals, so that `prices.csv` does not pass for a stock.
fn instrument_named_by(file_name: &str) -> Option<Name> {
    let stem = std::path::Path::new(file_name).file_stem()?.to_str()?;
    let series = [".Last", ".Bid", ".Ask"].iter().find_map(|series| stem.strip_suffix(series));
    let stem = series.unwrap_or(stem);
    let symbol = match stem.split_once(',') {
        Some((with_exchange, _interval)) => with_exchange.rsplit('_').next()?,
        None => stem.split(['(', '_']).next()?,
    };
    let in_capitals = symbol.contains(char::is_uppercase) && !symbol.contains(char::is_lowercase);
    in_capitals.then(|| symbol.trim().into())
}
