//! Every way of writing a contract or a ticker, read into its one name.

use jiff::civil::Date;
use smol_str::StrExt;

use super::{AssetClass, Contracts};
use crate::refusal::{ReasonCode, Refusal};
use crate::suggest::quoted;
use crate::value::{Expiry, Instrument, Root, Spec};

const MONTH_CODES: [&str; 12] = ["F", "G", "H", "J", "K", "M", "N", "Q", "U", "V", "X", "Z"];
const MONTH_NAMES: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// How charting tools mark a series that rolls from one contract to the next.
const CONTINUOUS: [&str; 4] = ["1!", "2!", "=F", "##-##"];

/// Another exchange's ticker may be another company, so only these prefixes are dropped.
const STOCK_PREFIXES: [&str; 4] = ["$", "NYSE:", "NASDAQ:", "AMEX:"];

impl Contracts {
    /// Reads any spelling of one contract or stock. `today` settles the decade of `MESH7`.
    pub fn read(
        &self,
        class: AssetClass,
        text: &str,
        today: Date,
    ) -> Result<(Instrument, Spec), Refusal> {
        let (instrument, spec) = self.read_or_root(class, text, today)?;
        if class == AssetClass::Futures && instrument.expiry.is_none() {
            return Err(self.no_single_contract(text, instrument.root, today));
        }
        Ok((instrument, spec))
    }

    /// Like [`read`](Self::read), but a bare futures root is taken too, and has no expiry.
    pub fn read_or_root(
        &self,
        class: AssetClass,
        text: &str,
        today: Date,
    ) -> Result<(Instrument, Spec), Refusal> {
        let name = text.trim().to_ascii_uppercase_smolstr();
        if class == AssetClass::Futures {
            return self.read_future(&name, today);
        }
        let bare = STOCK_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
        let stock =
            bare.unwrap_or(&name).parse().ok().map(|root| Instrument { root, expiry: None });
        stock.and_then(|stock| Some((stock, self.spec(class, stock)?))).ok_or_else(|| {
            invalid(format!("{} is not a stock ticker such as SPY or BRK.B", quoted(text)))
        })
    }

    fn read_future(&self, name: &str, today: Date) -> Result<(Instrument, Spec), Refusal> {
        let symbol = name.split_once(':').map_or(name, |(_exchange, symbol)| symbol);
        let symbol = symbol.strip_prefix('/').unwrap_or(symbol);
        let series = CONTINUOUS.iter().find_map(|mark| symbol.strip_suffix(mark));
        let series = series.or(symbol.strip_prefix('@'));
        let symbol = series.unwrap_or(symbol).trim();

        let bare = symbol.parse().ok().map(|root| Instrument { root, expiry: None });
        let known_root = bare.filter(|bare| self.product(bare.root).is_some());
        let Some(instrument) = known_root.or_else(|| dated(symbol, today)).or(bare) else {
            return Err(invalid(format!(
                "{} is not a contract; write its root, month and year, as in MES 03-27",
                quoted(name)
            )));
        };
        let root = instrument.root;
        match (self.product(root), series) {
            (Some(spec), None) => Ok((instrument, spec)),
            (Some(_), Some(_)) => Err(self.no_single_contract(name, root, today)),
            (None, _) => Err(invalid(format!(
                "the tick size and point value of {root} are unknown; check the spelling, or the \
                 operator can add them to the config as [instruments.{root}]"
            ))),
        }
    }

    fn no_single_contract(&self, text: &str, root: Root, today: Date) -> Refusal {
        let remedy = match self.front(root, today) {
            Some(front) => format!("the front contract is {front}"),
            None => format!("add its month and year, as in {root} MM-YY"),
        };
        invalid(format!("{} names no single contract; {remedy}", quoted(text)))
    }
}

fn invalid(detail: String) -> Refusal {
    ReasonCode::InvalidInstrument.because(detail)
}

/// Reads `MES 03-27`, `MES MAR27` or `MESH7`, from the right: roots such as `M2K` hold digits.
fn dated(symbol: &str, today: Date) -> Option<Instrument> {
    let head = symbol.trim_end_matches(|last: char| last.is_ascii_digit());
    let digits = symbol.strip_prefix(head)?;
    let (root, month) = match head.split_once(char::is_whitespace) {
        Some((root, month)) => (root, month.trim()),
        None => head.split_at_checked(head.len().checked_sub(1)?)?,
    };
    let named = |names: [&'static str; 12]| (1..).zip(names).find(|named| named.1 == month);
    let month = match month.strip_suffix('-') {
        Some(number) if digits.len() > 1 => number.parse().ok().filter(|n| (1..=12).contains(n))?,
        _ => named(MONTH_CODES).or(named(MONTH_NAMES).filter(|_| digits.len() > 1))?.0,
    };
    let expiry = Expiry { year: year(digits, today)?, month };
    Some(Instrument { root: root.parse().ok()?, expiry: Some(expiry) })
}

/// One digit means the year that ends in it, from last year on.
fn year(digits: &str, today: Date) -> Option<u8> {
    let written: i16 = digits.parse().ok()?;
    let last_year = today.year() - 1;
    let year = match digits.len() {
        1 => last_year + (written - last_year).rem_euclid(10),
        2 => written,
        4 if digits.starts_with("20") => written,
        _ => return None,
    };
    year.rem_euclid(100).try_into().ok()
}
