//! The rows' times, which matter only for putting the rows in order.

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::ReplayError;

/// Each spelling of a date, as read with the month first and with the day first.
const DATES: &[[&str; 2]] = &[
    ["%Y-%m-%d"; 2],
    ["%Y%m%d"; 2],
    ["%Y/%m/%d"; 2],
    ["%Y.%m.%d"; 2],
    ["%m/%d/%Y", "%d/%m/%Y"],
    ["%m/%d/%y", "%d/%m/%y"],
    ["%m-%d-%Y", "%d-%m-%Y"],
    ["%d.%m.%Y"; 2],
    ["%d.%m.%y"; 2],
    ["%b %d, %Y"; 2],
    ["%B %d, %Y"; 2],
    ["%d %b %Y"; 2],
    ["%d %B %Y"; 2],
    ["%d-%b-%Y"; 2],
    ["%d-%b-%y"; 2],
];
const TIMES_OF_DAY: &[&str] = &[
    "",
    " %H%M%S",
    " %H%M%S %f",
    " %H:%M",
    " %H:%M:%S%.f",
    "T%H:%M",
    "T%H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
];
/// `%Y` also takes a year of two digits, which must be left to `%y`.
const FIRST_YEAR: i16 = 1800;

/// The times of the rows so far, under one reading of their dates.
#[derive(Default)]
struct Reading {
    /// In microseconds since 1970.
    times: Vec<i64>,
    /// The format that last fitted, which is tried first.
    format: String,
    failed: bool,
}

impl Reading {
    fn read(&mut self, text: &str, which: usize) -> Option<Timestamp> {
        let by_format = |format: &str| {
            let time = strtime::parse(format, text).ok()?.to_datetime().ok()?;
            Offset::UTC.to_timestamp(time).ok().filter(|_| time.year() >= FIRST_YEAR)
        };
        by_format(&self.format).or_else(|| since_1970(text)).or_else(|| text.parse().ok()).or_else(
            || {
                let dates = DATES.iter().filter_map(|readings| readings.get(which));
                let mut formats = dates
                    .flat_map(|date| TIMES_OF_DAY.iter().map(move |time| format!("{date}{time}")));
                self.format = formats.find(|format| by_format(format).is_some())?;
                by_format(&self.format)
            },
        )
    }

    fn runs_one_way(&self) -> bool {
        self.times.is_sorted() || self.times.iter().rev().is_sorted()
    }

    fn order(self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.times.len()).collect();
        // Rows with one time are newest first too, in a file that is.
        if self.times.first() > self.times.last() && self.runs_one_way() {
            order.reverse();
        }
        order.sort_by_key(|row| self.times.get(*row));
        order
    }
}

/// Seconds since 1970, as TradingView writes them, or thousandths, millionths or billionths.
fn since_1970(text: &str) -> Option<Timestamp> {
    let number = text.parse().ok()?;
    match text.len() {
        9 | 10 => Timestamp::from_second(number).ok(),
        12 | 13 => Timestamp::from_millisecond(number).ok(),
        15 | 16 => Timestamp::from_microsecond(number).ok(),
        18 | 19 => Timestamp::from_nanosecond(number.into()).ok(),
        _ => None,
    }
}

/// `text` without a zone that follows its time of day, as in `09:30:00 US/Eastern`.
fn without_zone(text: &str) -> &str {
    let is_zone = |word: &str| !["am", "pm"].iter().any(|half| half.eq_ignore_ascii_case(word));
    match text.rsplit_once(' ') {
        Some((time, last_word)) if time.contains(':') && is_zone(last_word) => time,
        _ => text,
    }
}

pub(super) fn is_one(text: &str) -> bool {
    Times::default().read(text).is_ok()
}

/// Reads each row's time both ways, until the file shows which is meant.
#[derive(Default)]
pub(super) struct Times([Reading; 2]);

impl Times {
    pub(super) fn read(&mut self, text: &str) -> Result<(), String> {
        for (which, reading) in self.0.iter_mut().enumerate().filter(|(_, it)| !it.failed) {
            let time = reading.read(without_zone(text.trim()), which);
            reading.times.extend(time.map(Timestamp::as_microsecond));
            reading.failed = time.is_none();
        }
        if self.0.iter().all(|reading| reading.failed) {
            let text = format!("{text:.40}");
            return Err(format!("{text:?} is not a date such as 2027-01-31 or 2027-01-31 09:30"));
        }
        Ok(())
    }

    /// Puts the rows whose times were read in order, oldest first. With no times they stay.
    pub(super) fn sort<T: Copy>(self, rows: Vec<T>) -> Result<Vec<T>, ReplayError> {
        let mut readings = Vec::from(self.0);
        readings.retain(|reading| reading.times.len() == rows.len());
        if readings.iter().any(Reading::runs_one_way) {
            readings.retain(Reading::runs_one_way);
        }
        let mut orders: Vec<_> = readings.into_iter().map(Reading::order).collect();
        orders.dedup();
        match orders.as_slice() {
            [] => Ok(rows),
            [order] => Ok(order.iter().filter_map(|row| rows.get(*row).copied()).collect()),
            _ => Err(ReplayError::AmbiguousDates),
        }
    }
}
