//! One contract or stock, under its one canonical name.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use arrayvec::ArrayString;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Money, Name, Percent, PointValue, Price, Qty, Rounding};

/// Text that is not a canonical name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:.40?} is neither a ticker such as SPY nor a contract such as MES 03-27")]
pub struct InstrumentError(String);

/// What people and brokers write between a ticker and its share class. The first is canonical.
const CLASS_SEPARATORS: [u8; 4] = *b".-/ ";

/// A futures root such as `MES`, or a ticker, in upper case.
///
/// `BRK.B`, `BRK-B`, `BRK/B` and `BRK B` are equal, and each prints and is stored as `BRK.B`.
#[derive(Clone, Copy)]
pub struct Root {
    /// The bytes of the canonical name, packed to compare fast.
    name: [u64; 2],
    /// What was written before the share class, if there is one. A bridge may need it back.
    class_separator: Option<u8>,
}

impl PartialEq for Root {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Root {}

impl Ord for Root {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(&other.name)
    }
}

impl PartialOrd for Root {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Root {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Room for the longest root and an expiry.
type Text = ArrayString<22>;

impl Root {
    fn bytes(self) -> [u8; 16] {
        (u128::from(self.name[0]) << 64 | u128::from(self.name[1])).to_be_bytes()
    }

    fn text(self) -> Text {
        let mut text = Text::new();
        let bytes = self.bytes().into_iter().take_while(|byte| *byte != 0);
        bytes.for_each(|byte| text.push(byte.into()));
        text
    }

    /// Whether the name ends in a share class, as `BRK.B` does.
    pub fn has_share_class(self) -> bool {
        self.class_separator.is_some()
    }

    /// The same name in a spelling that a bridge can be sent unasked. A slash or a space is not one.
    pub(crate) fn for_a_bridge(self) -> Self {
        let separator = |written| if written == b'-' { written } else { CLASS_SEPARATORS[0] };
        Self { class_separator: self.class_separator.map(separator), ..self }
    }

    /// Whether it is a name such as `NT-41`, which the NinjaTrader AddOn gives to whatever is
    /// neither a plain future nor a stock.
    pub fn is_placeholder(self) -> bool {
        matches!(self.bytes(), [b'N', b'T', b'-', b'0'..=b'9', ..])
    }
}

/// Reads up to 16 letters, digits, dots and hyphens in any case, of which the first is no sign. A
/// last letter may also follow a slash or a space, as a share class does.
impl FromStr for Root {
    type Err = InstrumentError;

    fn from_str(text: &str) -> Result<Self, InstrumentError> {
        let mut bytes = [0; 16];
        let name = bytes.get_mut(..text.len()).ok_or_else(|| InstrumentError(text.into()))?;
        name.copy_from_slice(text.as_bytes());
        name.make_ascii_uppercase();
        let class_separator = match name {
            [.., separator, b'A'..=b'Z'] if CLASS_SEPARATORS.contains(separator) => {
                Some(std::mem::replace(separator, CLASS_SEPARATORS[0]))
            }
            _ => None,
        };
        let fits = name.first().is_some_and(u8::is_ascii_alphanumeric)
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte));
        if !fits {
            return Err(InstrumentError(text.into()));
        }
        let packed = u128::from_be_bytes(bytes);
        Ok(Self { name: [(packed >> 64) as u64, packed as u64], class_separator })
    }
}

/// A contract month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expiry {
    /// The year within the century: 27 for 2027.
    pub year: u8,
    /// From 1 to 12.
    pub month: u8,
}

impl Expiry {
    /// The month that holds `date`.
    pub fn holding(date: Date) -> Self {
        Self { year: date.year().rem_euclid(100) as u8, month: date.month().unsigned_abs() }
    }

    /// The first day of the month, in this century.
    pub fn first_day(self) -> Option<Date> {
        Date::new(2000 + i16::from(self.year), self.month.try_into().ok()?, 1).ok()
    }
}

/// What is traded: `MES 03-27`, or `SPY`. Its root is its *product*.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instrument {
    /// The futures root or the ticker.
    pub root: Root,
    /// The contract month. A stock has none.
    pub expiry: Option<Expiry>,
}

impl Instrument {
    /// A price that a broker gave for it, unless that is no price. Brokers say zero when they have
    /// none, and only a future can trade below zero.
    pub fn real_price(self, price: Option<Price>) -> Option<Price> {
        price.filter(|price| price.is_positive() || (!price.is_zero() && !self.is_stock()))
    }

    /// A stand-in that no name reads as, and so nobody holds.
    pub const NONE: Self =
        Self { root: Root { name: [0; 2], class_separator: None }, expiry: None };

    /// Whether the name is a stock's: it has no expiry, and is no placeholder.
    pub fn is_stock(self) -> bool {
        self.expiry.is_none() && !self.root.is_placeholder()
    }

    /// The name with its share class spelled as it was read: `BRK-B`, where it prints as `BRK.B`.
    pub fn as_written(self) -> String {
        let mut name = self.to_string();
        if let (Some(separator), Some(dot)) = (self.root.class_separator, name.rfind('.')) {
            name.replace_range(dot..=dot, &char::from(separator).to_string());
        }
        name
    }

    fn text(self) -> Text {
        let mut text = self.root.text();
        if let Some(Expiry { year, month }) = self.expiry {
            let digit = |number: u8| char::from(b'0' + number % 10);
            let expiry = [' ', digit(month / 10), digit(month), '-', digit(year / 10), digit(year)];
            expiry.into_iter().for_each(|character| text.push(character));
        }
        text
    }
}

/// Reads a ticker, or a contract's canonical name. [`Contracts`](crate::contracts::Contracts) reads
/// every spelling.
impl FromStr for Instrument {
    type Err = InstrumentError;

    fn from_str(text: &str) -> Result<Self, InstrumentError> {
        let Some((root, expiry)) = text.split_once(' ').filter(|(_, rest)| rest.len() > 1) else {
            return Ok(Self { root: text.parse()?, expiry: None });
        };
        let two_digits = |digits: &str| digits.parse().ok().filter(|_| digits.len() == 2);
        let read = || {
            let (month, year) = expiry.split_once('-')?;
            let expiry = Expiry { year: two_digits(year)?, month: two_digits(month)? };
            let root = root.parse().ok()?;
            (1..=12).contains(&expiry.month).then_some(Self { root, expiry: Some(expiry) })
        };
        read().ok_or_else(|| InstrumentError(text.into()))
    }
}

macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.text())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&self.text())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                Name::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
stored_as_text!(Root, Instrument);

/// How an instrument's price moves, and what a move is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// The smallest move of the price. [`tick_at`](Self::tick_at) knows the finer one of a cheap stock.
    pub tick_size: Price,
    /// What one contract gains for a move of one.
    pub point_value: PointValue,
}

impl Spec {
    /// The spec of [`Instrument::NONE`].
    pub const NONE: Self = Self { tick_size: Price::ONE, point_value: PointValue::ONE };

    /// The spec of a stock.
    pub const STOCK: Self = Self { tick_size: Price::CENT, point_value: PointValue::ONE };

    /// The tick of `instrument` at `price`. A stock under a dollar moves in hundredths of a cent.
    pub fn tick_at(self, instrument: Instrument, price: Price) -> Price {
        if self.tick_size == Price::CENT && price < Price::ONE && instrument.is_stock() {
            return Price::CENT.percent(Percent::ONE);
        }
        self.tick_size
    }

    /// The nearest price on the tick grid of `instrument`, in the direction of `rounding`.
    pub fn round(self, instrument: Instrument, price: Price, rounding: Rounding) -> Price {
        price.round_to(self.tick_at(instrument, price), rounding)
    }

    /// The spec with the tick that `instrument` has at `price`.
    pub fn at(self, instrument: Instrument, price: Price) -> Self {
        Self { tick_size: self.tick_at(instrument, price), ..self }
    }

    /// What `qty` is worth at `price`, or gains on a move of that size.
    pub fn value(self, qty: Qty, price: Price) -> Money {
        qty.value(price, self.point_value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_names_read_back_and_others_are_refused() {
        for name in ["MES 03-27", "6E 12-09", "SPY", "BRK.B", "ABCDEFGHIJKLMNOP 01-00"] {
            assert_eq!(name.parse::<Instrument>().unwrap().to_string(), name);
        }
        for name in ["", " ", "MES 13-27", "MES 3-27", "MES MAR27", "=CMD", "-A", "MÉS", "A\0"] {
            assert!(name.parse::<Instrument>().is_err(), "{name}");
        }
    }
}
