//! Currencies, and what each is worth to one account.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Rate, Spec};

/// A currency's three-letter ISO 4217 code, in upper case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Currency([u8; 3]);

/// Text that is not a currency's code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:.40?} is not a currency's three-letter code, such as USD")]
pub struct CurrencyError(String);

impl Currency {
    /// The US dollar.
    pub const USD: Self = Self(*b"USD");
}

impl FromStr for Currency {
    type Err = CurrencyError;

    fn from_str(text: &str) -> Result<Self, CurrencyError> {
        match <[u8; 3]>::try_from(text.as_bytes()) {
            Ok(code) if code.iter().all(u8::is_ascii_alphabetic) => {
                Ok(Self(code.map(|letter| letter.to_ascii_uppercase())))
            }
            _ => Err(CurrencyError(text.into())),
        }
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Currency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An account's currency, and the operator's exchange rates into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rates {
    /// The currency of the account's cash and limits.
    pub base: Currency,
    /// What one unit of each other currency is worth in `base`.
    pub foreign: BTreeMap<Currency, Rate>,
}

/// A currency for which an account has no rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "is priced in {foreign}, and the account is kept in {base}; the operator can add \
     `rates = {{ {foreign} = ... }}` to the account in the config"
)]
pub struct MissingRate {
    foreign: Currency,
    base: Currency,
}

impl Rates {
    /// `spec`, whose point value is in `currency`, with its point value in the account's currency.
    pub fn convert(&self, spec: Spec, currency: Currency) -> Result<Spec, MissingRate> {
        if currency == self.base {
            return Ok(spec);
        }
        let missing = MissingRate { foreign: currency, base: self.base };
        let rate = self.foreign.get(&currency).ok_or(missing)?;
        Ok(Spec { point_value: spec.point_value.converted(*rate), ..spec })
    }
}
