//! When the exchanges are shut: CME's equity index futures, and the US stock market.

use std::fmt;
use std::sync::LazyLock;

use jiff::civil::{Date, Time, Weekday, date, time};
use jiff::{SignedDuration, Timestamp};

use super::{Calendar, days_after};
use crate::contracts::AssetClass;

/// The last date that the holiday table covers. Later holidays need `closed_dates`.
pub const HOLIDAYS_END: Date = date(2028, 12, 31);

/// A market's hours on a holiday, by New York's clock.
#[derive(Clone, Copy)]
enum Hours {
    Closed,
    Until(i8, i8),
}
use Hours::{Closed, Until};

/// The date, its name, the hours of futures and the hours of stocks. 2028 is projected.
const TABLE: &[(Date, &str, Hours, Hours)] = &[
    (date(2026, 1, 1), "New Year's Day", Closed, Closed),
    (date(2026, 1, 19), "Martin Luther King Day", Until(13, 0), Closed),
    (date(2026, 2, 16), "Presidents' Day", Until(13, 0), Closed),
    (date(2026, 4, 3), "Good Friday", Until(9, 15), Closed),
    (date(2026, 5, 25), "Memorial Day", Until(13, 0), Closed),
    (date(2026, 6, 19), "Juneteenth", Until(13, 0), Closed),
    (date(2026, 7, 3), "Independence Day", Until(13, 0), Closed),
    (date(2026, 9, 7), "Labor Day", Until(13, 0), Closed),
    (date(2026, 11, 26), "Thanksgiving", Until(13, 0), Closed),
    (date(2026, 11, 27), "Thanksgiving", Until(13, 15), Until(13, 0)),
    (date(2026, 12, 24), "Christmas", Until(13, 15), Until(13, 0)),
    (date(2026, 12, 25), "Christmas", Closed, Closed),
    (date(2027, 1, 1), "New Year's Day", Closed, Closed),
    (date(2027, 1, 18), "Martin Luther King Day", Until(13, 0), Closed),
    (date(2027, 2, 15), "Presidents' Day", Until(13, 0), Closed),
    (date(2027, 3, 26), "Good Friday", Closed, Closed),
    (date(2027, 5, 31), "Memorial Day", Until(13, 0), Closed),
    (date(2027, 6, 18), "Juneteenth", Until(13, 0), Closed),
    (date(2027, 7, 5), "Independence Day", Until(13, 0), Closed),
    (date(2027, 9, 6), "Labor Day", Until(13, 0), Closed),
    (date(2027, 11, 25), "Thanksgiving", Until(13, 0), Closed),
    (date(2027, 11, 26), "Thanksgiving", Until(13, 15), Until(13, 0)),
    (date(2027, 12, 24), "Christmas", Closed, Closed),
    (date(2028, 1, 17), "Martin Luther King Day", Until(13, 0), Closed),
    (date(2028, 2, 21), "Presidents' Day", Until(13, 0), Closed),
    (date(2028, 4, 14), "Good Friday", Closed, Closed),
    (date(2028, 5, 29), "Memorial Day", Until(13, 0), Closed),
    (date(2028, 6, 19), "Juneteenth", Until(13, 0), Closed),
    (date(2028, 7, 3), "Independence Day", Until(13, 15), Until(13, 0)),
    (date(2028, 7, 4), "Independence Day", Until(13, 0), Closed),
    (date(2028, 9, 4), "Labor Day", Until(13, 0), Closed),
    (date(2028, 11, 23), "Thanksgiving", Until(13, 0), Closed),
    (date(2028, 11, 24), "Thanksgiving", Until(13, 15), Until(13, 0)),
    (date(2028, 12, 25), "Christmas", Closed, Closed),
];

/// A period in which one market is shut.
pub(super) struct Holiday {
    name: &'static str,
    /// When the session would have begun.
    session_start: Timestamp,
    from: Timestamp,
    pub(super) until: Timestamp,
    /// How much sooner than usual the session ends, if there is one.
    early_by: Option<SignedDuration>,
}

impl Holiday {
    fn new(
        new_york: &Calendar,
        class: AssetClass,
        on: Date,
        name: &'static str,
        hours: Hours,
    ) -> Self {
        let at = |days, hour| new_york.moment(days_after(on, days), time(hour, 0, 0, 0));
        let (session_start, usual_close, until) = match class {
            AssetClass::Futures if on.weekday() == Weekday::Friday => {
                (at(-1, 17), at(0, 17), at(2, 18))
            }
            AssetClass::Futures => (at(-1, 17), at(0, 17), at(0, 18)),
            AssetClass::Equities => (at(0, 0), at(0, 16), at(1, 0)),
        };
        let early_close = match hours {
            Closed => None,
            Until(hour, minute) => Some(new_york.moment(on, Time::constant(hour, minute, 0, 0))),
        };
        let early_by = early_close.map(|close| usual_close.duration_since(close));
        Self { name, session_start, from: early_close.unwrap_or(session_start), until, early_by }
    }
}

impl fmt::Display for Holiday {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = if self.early_by.is_some() { "has closed early" } else { "is closed" };
        write!(f, "the exchange {state} for {}", self.name)
    }
}

/// The first holiday that is not over at `at`.
fn next(class: AssetClass, at: Timestamp) -> Option<&'static Holiday> {
    static MARKETS: LazyLock<(Vec<Holiday>, Vec<Holiday>)> = LazyLock::new(|| {
        let new_york = Calendar::default();
        let both = |&(on, name, futures, stocks)| {
            let holiday = |class, hours| Holiday::new(&new_york, class, on, name, hours);
            (holiday(AssetClass::Futures, futures), holiday(AssetClass::Equities, stocks))
        };
        TABLE.iter().map(both).unzip()
    });
    let holidays = if class == AssetClass::Futures { &MARKETS.0 } else { &MARKETS.1 };
    holidays.get(holidays.partition_point(|holiday| holiday.until <= at))
}

/// The holiday that keeps the market shut at `at`.
pub(super) fn at(class: AssetClass, at: Timestamp) -> Option<&'static Holiday> {
    next(class, at).filter(|holiday| holiday.from <= at)
}

/// `usual`, brought forward by as much as its session is cut short, and never past that close.
pub(super) fn keep_lead(class: AssetClass, usual: Timestamp) -> Timestamp {
    let sooner = || {
        let holiday = next(class, usual).filter(|holiday| holiday.session_start < usual)?;
        Some(usual.checked_sub(holiday.early_by?).ok()?.min(holiday.from))
    };
    sooner().unwrap_or(usual)
}
