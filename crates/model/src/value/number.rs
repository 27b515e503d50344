//! Fixed-point numbers.
//!
//! | Type | Decimal places | Largest that is read |
//! |---|---|---|
//! | [`Qty`] | 8 | 10^10 |
//! | [`Price`] | 9 | 10^9 |
//! | [`PointValue`] | 4 | 10^9 |
//! | [`Percent`] | 8 | 10^6 |
//! | [`Money`], [`Figure`] | 21 | 10^17 |
//!
//! Money has as many places as a quantity, a price and a point value together, so their product
//! is exact. Arithmetic saturates at the range that can be read back, so no input can overflow it.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Millis;
use super::decimal::{NumberError, Scale};

macro_rules! fixed_point {
    ($(#[$doc:meta])* $name:ident($units:ty), places: $places:literal, digits: $digits:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($units);

        impl $name {
            const SCALE: Scale = Scale { places: $places, digits: $digits };
            const MOST: i128 = 10_i128.pow($places + $digits);

            /// Nothing.
            pub const ZERO: Self = Self(0);
            /// One.
            pub const ONE: Self = Self::whole(1);

            /// A whole number.
            pub const fn whole(number: i32) -> Self {
                Self::from_units(number as i128 * Self::SCALE.one())
            }

            const fn from_units(units: i128) -> Self {
                let most = Self::MOST;
                Self((if units > most { most } else if units < -most { -most } else { units }) as $units)
            }

            fn units(self) -> i128 {
                self.0.into()
            }

            /// Whether it is nothing.
            pub fn is_zero(&self) -> bool {
                self.0 == 0
            }

            /// Whether it is above zero.
            pub fn is_positive(self) -> bool {
                self.0 > 0
            }

            /// Without its sign.
            pub fn abs(self) -> Self {
                Self(self.0.abs())
            }

            /// Itself, or zero in place of a negative.
            pub fn at_least_zero(self) -> Self {
                self.max(Self::ZERO)
            }

            /// So many times itself.
            pub fn times(self, count: i64) -> Self {
                Self::from_units(self.units().saturating_mul(count.into()))
            }

            /// How many whole `step`s fit in it, toward zero. None fit when `step` is zero.
            pub fn steps(self, step: Self) -> i64 {
                let steps = self.units().checked_div(step.units()).unwrap_or(0);
                steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
            }

            /// The nearest multiple of `step` toward zero.
            pub fn round_down_to(self, step: Self) -> Self {
                Self(self.0 - self.0.checked_rem(step.0).unwrap_or(0))
            }

            /// Whether it lies on the grid of `step`.
            pub fn is_multiple_of(self, step: Self) -> bool {
                self.round_down_to(step) == self
            }

            /// That share of it, toward zero.
            pub fn percent(self, share: Percent) -> Self {
                let (whole, share) = (Percent::HUNDRED.units(), share.units());
                let (high, low) = (self.units() / whole, self.units() % whole);
                Self::from_units(high.saturating_mul(share).saturating_add(low * share / whole))
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self::from_units(self.units().saturating_add(other.units()))
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                self.add(-other)
            }
        }

        impl Neg for $name {
            type Output = Self;
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(numbers: I) -> Self {
                numbers.fold(Self::ZERO, Add::add)
            }
        }

        /// Reads decimal text exactly: what would need rounding is refused.
        impl FromStr for $name {
            type Err = NumberError;
            fn from_str(text: &str) -> Result<Self, NumberError> {
                Self::SCALE.exact(text).map(Self::from_units)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&Self::SCALE.text(self.units()))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                Self::SCALE.serialize(self.units(), to)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(Self::SCALE).map(Self::from_units)
            }
        }
    };
}

macro_rules! figure_from {
    ($($name:ident),*) => {$(
        impl From<$name> for Figure {
            fn from(number: $name) -> Self {
                Self(number.units() * (Self::SCALE.one() / $name::SCALE.one()))
            }
        }
    )*};
}

fixed_point! {
    /// Contracts or shares. A position is signed; an order's size is not.
    Qty(i64), places: 8, digits: 10
}
fixed_point! {
    /// A price, a distance between prices, or a charge for each contract. It may be negative.
    Price(i64), places: 9, digits: 9
}
fixed_point! {
    /// What one contract gains when its price rises by one.
    PointValue(i64), places: 4, digits: 9
}
fixed_point! {
    /// A share in hundredths: 0.5 is half of one per cent.
    Percent(i64), places: 8, digits: 6
}
fixed_point! {
    /// An amount in the account's currency.
    Money(i128), places: 21, digits: 17
}
fixed_point! {
    /// Any of the other numbers without its unit, for gauges and custom rules.
    Figure(i128), places: 21, digits: 17
}
figure_from!(Qty, Price, Percent, Money);

impl Percent {
    /// All of it.
    pub const HUNDRED: Self = Self::whole(100);

    /// `figure` without the decimal places that a share lacks.
    pub fn toward_zero(figure: Figure) -> Self {
        Self::from_units(figure.0 / (Figure::SCALE.one() / Self::SCALE.one()))
    }
}

impl Qty {
    /// The largest size that a request may name.
    pub const MAX_ORDER: Self = Self::whole(1_000_000_000);

    /// What this many are worth at `price`.
    pub fn value(self, price: Price, point_value: PointValue) -> Money {
        Money::from_units((self.units() * price.units()).saturating_mul(point_value.units()))
    }

    /// This many, each counting for `weight`.
    pub fn weighted(self, weight: Self) -> Self {
        Self::from_units(self.units() * weight.units() / Self::SCALE.one())
    }

    /// What this many cost at `charge` each.
    pub fn charged(self, charge: Price) -> Money {
        self.value(charge, PointValue::ONE)
    }
}

impl Money {
    /// The price at which `qty` is worth this, to the nearest unit toward zero.
    pub fn price_of(self, qty: Qty, point_value: PointValue) -> Option<Price> {
        self.0.checked_div(qty.units() * point_value.units()).map(Price::from_units)
    }

    /// How many this pays for at `price`.
    pub fn buys(self, price: Price, point_value: PointValue) -> Option<Qty> {
        self.0.checked_div(price.units() * point_value.units()).map(Qty::from_units)
    }
}

impl Figure {
    /// An approximation, for drawing. Nothing is decided with it.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Self::SCALE.one() as f64
    }
}

impl From<u32> for Figure {
    fn from(count: u32) -> Self {
        Self::ONE.times(count.into())
    }
}

/// A length of time, in seconds.
impl From<Millis> for Figure {
    fn from(Millis(millis): Millis) -> Self {
        Self::from_units(i128::from(millis).saturating_mul(Self::SCALE.one() / 1000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn n<T: FromStr<Err = NumberError>>(text: &str) -> T {
        text.parse().unwrap()
    }

    #[test]
    fn products_are_exact_at_the_finest_ticks() {
        assert_eq!(Qty::whole(3).value(n("0.00390625"), n("2000")), n("23.4375"));
        assert_eq!(Qty::ONE.value(n("0.0000005"), n("12500000")), n("6.25"));
        assert_eq!(n::<Qty>("0.00000001").value(n("0.01"), n("0.1")), n("1e-11"));
    }

    #[test]
    fn arithmetic_saturates_at_what_can_be_read_back() {
        let most = n::<Qty>("1e10").value(n("1e9"), n("1e9"));
        assert_eq!(most + most, n("1e17"));
        assert_eq!(-most - most, n("-1e17"));
        assert_eq!(most.percent(n("1e6")), most);
    }

    #[test]
    fn shares_and_steps_round_toward_zero() {
        assert_eq!(Qty::whole(5).percent(n("50")).round_down_to(Qty::ONE), Qty::whole(2));
        assert_eq!(Money::whole(10_000).percent(n("0.5")), Money::whole(50));
        assert_eq!(Money::whole(100).buys(n("30"), PointValue::ONE), Some(n("3.33333333")));
        assert_eq!(Money::whole(100).buys(Price::ZERO, PointValue::ONE), None);
    }

    #[test]
    fn json_keeps_every_digit() {
        let text = "[12345678901234.000000000000000000001,-0.25,7]";
        let read: Vec<Money> = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), text);
        let value = serde_json::to_value(&read).unwrap();
        assert_eq!(serde_json::from_value::<Vec<Money>>(value).unwrap(), read);
    }
}
