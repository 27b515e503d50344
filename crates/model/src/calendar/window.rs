//! The hours in which an account may place orders.

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};

use super::holidays::{HolidayClosure, ProductGroup};
use super::{Calendar, days_after};

/// The days of the week as the config spells them, from Monday.
pub const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// How far the search for the next opening goes, in closures passed.
const CLOSURES_SEARCHED_MAX: usize = 1000;

/// `weekday` as the config spells it.
pub fn weekday_name(weekday: Weekday) -> &'static str {
    WEEKDAYS[usize::from(weekday.to_monday_zero_offset().unsigned_abs())]
}

/// When orders may be placed, by the account's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TradingWindow {
    /// The window's first moment.
    pub start: Time,
    /// The first moment after it, on the next date unless it is later than `start`.
    pub end: Time,
    /// The days on which it opens.
    pub days: Vec<Weekday>,
    /// Dates on which it is shut from midnight to midnight, in order.
    pub closed_dates: Vec<Date>,
}

/// Why a window is shut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closure {
    /// A clause for a refusal.
    pub why: String,
    /// When the window is next open.
    pub reopens: Option<Timestamp>,
}

#[derive(Clone, Copy)]
enum ClosedBy {
    Hours,
    Date(Date),
    Exchange(HolidayClosure),
}

impl TradingWindow {
    fn covers(&self, date: Date, time: Time) -> bool {
        let opened_today = self.days.contains(&date.weekday()) && time >= self.start;
        if self.start < self.end {
            return opened_today && time < self.end;
        }
        opened_today || (self.days.contains(&date.weekday().previous()) && time < self.end)
    }
}

impl Calendar {
    /// Why `window` is shut to the products of `group` at `at`, unless it is open.
    pub fn closure(
        &self,
        at: Timestamp,
        window: &TradingWindow,
        group: ProductGroup,
    ) -> Option<Closure> {
        let why = match self.closed_by(at, window, group)? {
            ClosedBy::Exchange(holiday) => holiday.to_string(),
            ClosedBy::Date(date) => format!("{date} is one of the window's closed_dates"),
            ClosedBy::Hours => {
                let days: Vec<_> = window.days.iter().copied().map(weekday_name).collect();
                format!(
                    "it is {} in {}, and the window is {} to {}, opening on {}",
                    self.local(at).strftime("%a %H:%M:%S"),
                    self.timezone.iana_name().unwrap_or("the account's zone"),
                    window.start,
                    window.end,
                    days.join(", "),
                )
            }
        };
        Some(Closure { why, reopens: self.next_open(at, window, group) })
    }

    /// When `window` shuts to the products of `group`, if it is open at `at` and shuts within a day.
    pub fn next_close(
        &self,
        at: Timestamp,
        window: &TradingWindow,
        group: ProductGroup,
    ) -> Option<Timestamp> {
        let is_shut = |at| self.closed_by(at, window, group).is_some();
        let readings = [window.end, Time::midnight()].map(|time| self.next_reading(at, time));
        let moments =
            readings.into_iter().flatten().chain(HolidayClosure::starts_around(group, at));
        moments.filter(|moment| *moment > at && is_shut(*moment)).min().filter(|_| !is_shut(at))
    }

    fn closed_by(
        &self,
        at: Timestamp,
        window: &TradingWindow,
        group: ProductGroup,
    ) -> Option<ClosedBy> {
        let local = self.local(at);
        if let Some(holiday) = HolidayClosure::at(group, at) {
            Some(ClosedBy::Exchange(holiday))
        } else if window.closed_dates.binary_search(&local.date()).is_ok() {
            Some(ClosedBy::Date(local.date()))
        } else {
            (!window.covers(local.date(), local.time())).then_some(ClosedBy::Hours)
        }
    }

    fn next_open(
        &self,
        mut at: Timestamp,
        window: &TradingWindow,
        group: ProductGroup,
    ) -> Option<Timestamp> {
        for _ in 0..CLOSURES_SEARCHED_MAX {
            at = match self.closed_by(at, window, group) {
                None => return Some(at),
                Some(ClosedBy::Exchange(holiday)) => holiday.until,
                Some(ClosedBy::Date(_)) => self.next_reading(at, Time::midnight())?,
                Some(ClosedBy::Hours) => self.next_reading(at, window.start)?,
            };
        }
        None
    }

    /// When the clock next reads `time`, which it does twice on the night that it goes back.
    fn next_reading(&self, after: Timestamp, time: Time) -> Option<Timestamp> {
        let today = self.local(after).date();
        let again = self.timezone.to_ambiguous_timestamp(today.to_datetime(time)).later().ok()?;
        [self.moment(today, time), again, self.moment(days_after(today, 1), time)]
            .into_iter()
            .find(|reading| *reading > after)
    }
}
