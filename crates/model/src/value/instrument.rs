//! One contract or stock, under its one canonical name.

use std::fmt;
use std::str::FromStr;

use arrayvec::ArrayString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Money, Name, PointValue, Price, Qty};

/// Text that is not a canonical name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:.40?} is neither a ticker such as SPY nor a contract such as MES 03-27")]
pub struct InstrumentError(String);

/// A futures root such as `MES`, or a ticker, in upper case. Its bytes are packed to compare fast.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Root([u64; 2]);

/// Room for the longest root and an expiry.
type Text = ArrayString<22>;

impl Root {
    fn text(self) -> Text {
        let mut text = Text::new();
        let bytes = (u128::from(self.0[0]) << 64 | u128::from(self.0[1])).to_be_bytes();
        bytes.into_iter().take_while(|byte| *byte != 0).for_each(|byte| text.push(byte.into()));
        text
    }
}

/// Reads up to 16 letters, digits, dots and hyphens in any case, of which the first is no sign.
impl FromStr for Root {
    type Err = InstrumentError;

    fn from_str(text: &str) -> Result<Self, InstrumentError> {
        let fits = text.len() <= 16
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        if !fits {
            return Err(InstrumentError(text.into()));
        }
        let mut bytes = [0; 16];
        bytes.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from.to_ascii_uppercase());
        let packed = u128::from_be_bytes(bytes);
        Ok(Self([(packed >> 64) as u64, packed as u64]))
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

/// What is traded: `MES 03-27`, or `SPY`. Its root is its *product*.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instrument {
    /// The futures root or the ticker.
    pub root: Root,
    /// A stock has none.
    pub expiry: Option<Expiry>,
}

impl Instrument {
    /// A stand-in that no name reads as, and so nobody holds.
    pub const NONE: Self = Self { root: Root([0; 2]), expiry: None };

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

/// Reads the canonical name only. [`Contracts`](pitguard_risk::config::Contracts) reads every spelling.
impl FromStr for Instrument {
    type Err = InstrumentError;

    fn from_str(text: &str) -> Result<Self, InstrumentError> {
        let Some((root, expiry)) = text.split_once(' ') else {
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
    /// The smallest move.
    pub tick_size: Price,
    /// What one contract gains for a move of one.
    pub point_value: PointValue,
}

impl Spec {
    /// The spec of [`Instrument::NONE`].
    pub const NONE: Self = Self { tick_size: Price::ONE, point_value: PointValue::ONE };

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
