//! Which months of a future are listed, and when each stops trading or goes to delivery.

use std::fmt;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};

use crate::calendar::is_business_day;
use crate::value::{Expiry, Instrument};

/// How many business days before a contract's deadline the next one becomes the front contract.
/// For an index future, that is the Monday before its Friday.
const ROLL_DAYS: usize = 4;

/// Months of the year, from 1.
pub(super) type Months = &'static [u8];

/// The exchange's rules for the expiries of one product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Schedule {
    /// The months that are ever listed.
    pub(super) listed: Months,
    /// The listed months that take their turn as the front contract.
    pub(super) active: Months,
    pub(super) last_trade: LastTrade,
    /// Whether a long can be assigned delivery from the last business day before the contract month.
    pub(super) has_first_notice: bool,
}

/// The rule for a contract's last trading day. Each number counts business days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LastTrade {
    ThirdFriday,
    LastFriday,
    Before15th,
    BeforeThirdWednesday(usize),
    /// 1 is the last business day of the contract month.
    BeforeMonthEnd(usize),
    /// 1 is the last business day of the month before.
    BeforeMonthStart(usize),
    /// Counted from the 25th of the month before, or from the last business day before that.
    BeforePrior25th(usize),
}

impl LastTrade {
    fn in_month(self, first: Date) -> Option<Date> {
        let next_month = first.saturating_add(1.month());
        let on_or_before = |date: Date| business_days_before(date.tomorrow().ok()?, 1);
        match self {
            Self::ThirdFriday => on_or_before(first.nth_weekday_of_month(3, Weekday::Friday).ok()?),
            Self::LastFriday => on_or_before(first.nth_weekday_of_month(-1, Weekday::Friday).ok()?),
            Self::Before15th => business_days_before(first.with().day(15).build().ok()?, 1),
            Self::BeforeThirdWednesday(days) => {
                business_days_before(first.nth_weekday_of_month(3, Weekday::Wednesday).ok()?, days)
            }
            Self::BeforeMonthEnd(days) => business_days_before(next_month, days),
            Self::BeforeMonthStart(days) => business_days_before(first, days),
            Self::BeforePrior25th(days) => {
                let the_25th = first.saturating_sub(1.month()).with().day(25).build().ok()?;
                business_days_before(on_or_before(the_25th)?, days)
            }
        }
    }
}

fn business_days_before(date: Date, count: usize) -> Option<Date> {
    let earlier = std::iter::successors(date.yesterday().ok(), |date| date.yesterday().ok());
    earlier.filter(|date| is_business_day(*date)).take(count).last()
}

impl Schedule {
    pub(super) const fn new(months: Months, last_trade: LastTrade) -> Self {
        Self { listed: months, active: months, last_trade, has_first_notice: false }
    }

    pub(super) const fn with_first_notice(self) -> Self {
        Self { has_first_notice: true, ..self }
    }

    pub(super) const fn active_in(self, active: Months) -> Self {
        Self { active, ..self }
    }

    /// The dates of one contract, unless its month is never listed.
    pub(super) fn dates(self, expiry: Expiry) -> Option<ContractDates> {
        let first = expiry.first_day().filter(|_| self.listed.contains(&expiry.month))?;
        Some(ContractDates {
            last_trade: self.last_trade.in_month(first)?,
            first_notice: business_days_before(first, 1).filter(|_| self.has_first_notice),
        })
    }

    /// The first active month that is not yet due to be rolled.
    pub(super) fn front(self, today: Date) -> Option<Expiry> {
        let months = today.first_of_month().series(1.month()).take(12).map(Expiry::holding);
        months
            .filter(|expiry| self.active.contains(&expiry.month))
            .find(|expiry| self.dates(*expiry).is_some_and(|dates| !dates.is_due(today)))
    }
}

/// The days on which one contract ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContractDates {
    /// The last day on which it trades.
    pub last_trade: Date,
    /// The first day on which a holder can be assigned delivery, if that comes while it trades.
    pub first_notice: Option<Date>,
}

impl ContractDates {
    /// The earlier of the two days.
    pub fn deadline(self) -> Date {
        self.first_notice.unwrap_or(self.last_trade)
    }

    /// Whether the deadline is near or has passed, so that a position should be closed or rolled.
    pub(super) fn is_due(self, today: Date) -> bool {
        business_days_before(self.deadline(), ROLL_DAYS).is_some_and(|roll| today >= roll)
    }
}

/// A held contract whose deadline is near or has passed. It prints as a sentence with the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpiryWarning {
    /// The contract that is held.
    pub instrument: Instrument,
    /// Its last trading day and first notice day.
    pub dates: ContractDates,
    /// The contract to roll to.
    pub front: Instrument,
}

impl fmt::Display for ExpiryWarning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { instrument, dates, front } = self;
        let day = match dates.first_notice {
            Some(_) => "first notice day, from which it can go to delivery,",
            None => "last trading day",
        };
        let date = dates.deadline();
        write!(f, "{instrument} has its {day} on {date}; close it, or roll it to {front}")
    }
}
