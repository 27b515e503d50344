use jiff::civil::Weekday;
use jiff::tz::TimeZoneDatabase;
use jiff::{SignedDuration, Timestamp};
use pitguard_model::calendar::ProductGroup::{self, *};
use pitguard_model::calendar::{Calendar, Closure};
use pitguard_risk::config::Config;
use proptest::prelude::*;

use crate::support::{assert_says, new_york, seeded, v};

fn calendar(zone: &str, day_starts_at: &str) -> Calendar {
    let timezone = TimeZoneDatabase::bundled().get(zone).unwrap();
    Calendar { timezone, day_starts_at: v(day_starts_at) }
}

fn closure(window: &str, group: ProductGroup, at: Timestamp) -> Option<Closure> {
    let config =
        format!("[accounts.a]\nbroker_account = 'A'\nguardrails.trading_window = {{ {window} }}");
    let config = Config::load(&config).unwrap();
    let account = &config.accounts["a"];
    account.calendar.closure(at, account.guardrails.trading_window.as_ref().unwrap(), group)
}

/// Each row is a time in New York and when the window reopens, or nothing if it is open.
#[track_caller]
fn check_window(window: &str, group: ProductGroup, rows: &[(&str, &str)]) {
    for &(at, reopens) in rows {
        let found = closure(window, group, new_york(at)).map(|closure| closure.reopens.unwrap());
        assert_eq!(found, (!reopens.is_empty()).then(|| new_york(reopens)), "at {at}");
    }
}

#[test]
fn a_day_is_dated_by_its_end_and_is_as_long_as_the_clocks_make_it() {
    for (starts_at, at, date, hours) in [
        ("18:00", "2027-01-04 17:59:59", "2027-01-04", 24),
        ("18:00", "2027-01-04 18:00", "2027-01-05", 24),
        ("18:00", "2027-03-14 12:00", "2027-03-14", 23),
        ("18:00", "2027-11-07 12:00", "2027-11-07", 25),
        ("00:00", "2027-01-04 00:00", "2027-01-04", 24),
        ("00:00", "2027-01-04 23:59:59", "2027-01-04", 24),
        ("02:30", "2027-03-14 03:29", "2027-03-14", 24),
        ("02:30", "2027-03-14 03:30", "2027-03-15", 23),
        ("01:30", "2027-11-07 01:30", "2027-11-08", 25),
    ] {
        let day = calendar("America/New_York", starts_at).day(new_york(at));
        assert_eq!(
            (day.date, day.end.duration_since(day.start).as_hours()),
            (v(date), hours),
            "{at}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// These zones skip midnight, repeat it, move by half an hour, or once skipped a whole day.
    #[test]
    fn days_tile_time_with_rising_dates(
        zone in prop::sample::select(vec![
            "America/New_York", "America/Santiago", "America/Havana", "America/St_Johns",
            "Australia/Lord_Howe", "Pacific/Apia",
        ]),
        starts_at in prop::sample::select(vec!["00:00", "00:01", "01:30", "02:15", "18:00", "23:30"]),
        first in prop::sample::select(vec!["2010-06-01T00:00Z", "2011-06-01T00:00Z", "2027-01-01T00:00Z"]),
    ) {
        let calendar = calendar(zone, starts_at);
        let mut day = calendar.day(v(first));
        for _ in 0..370 {
            let next = calendar.day(day.end);
            prop_assert!(next.start == day.end && next.date > day.date, "{day:?} {next:?}");
            prop_assert_eq!(calendar.day(day.end - SignedDuration::from_nanos(1)), day);
            prop_assert_eq!(calendar.day(day.start + SignedDuration::from_mins(45)), day);
            day = next;
        }
    }
}

#[test]
fn the_ends_of_time_have_days() {
    let calendar = Calendar::default();
    for at in [Timestamp::MIN, Timestamp::MAX] {
        let day = calendar.day(at);
        assert!(day.start <= at, "{day:?}");
        assert!(calendar.previous_weekday(&day).start <= day.start);
        assert!(calendar.flatten_moment(&day, v("16:05"), EquityIndex) >= day.start);
        assert!(closure("start = '09:30', end = '09:31'", EquityIndex, at).is_some());
    }
}

#[test]
fn the_weekday_before_monday_is_friday() {
    let calendar = Calendar::default();
    let before = |at| calendar.previous_weekday(&calendar.day(new_york(at))).date.weekday();
    assert_eq!(before("2027-01-10 19:00"), Weekday::Friday);
    assert_eq!(before("2027-01-09 10:00"), Weekday::Friday);
    assert_eq!(before("2027-01-12 10:00"), Weekday::Monday);
}

#[test]
fn the_daily_flatten_keeps_its_lead_on_an_early_close() {
    let calendar = Calendar::default();
    for (group, day, flatten_at, moment) in [
        (EquityIndex, "2027-01-05", "16:05", "2027-01-05 16:05"),
        (EquityIndex, "2027-01-05", "23:00", "2027-01-04 23:00"),
        (EquityIndex, "2027-01-18", "16:05", "2027-01-18 12:05"),
        (EquityIndex, "2027-01-18", "17:30", "2027-01-18 13:00"),
        (EquityIndex, "2027-01-19", "16:05", "2027-01-19 16:05"),
        (EquityIndex, "2027-03-25", "16:05", "2027-03-25 16:05"),
        (EquityIndex, "2027-11-26", "16:59", "2027-11-26 13:14"),
        (Stocks, "2027-11-26", "15:55", "2027-11-26 12:55"),
    ] {
        let day = calendar.day(new_york(day));
        assert_eq!(
            calendar.flatten_moment(&day, v(flatten_at), group),
            new_york(moment),
            "{moment}"
        );
    }
}

#[test]
fn a_day_window_is_shut_at_its_end_on_weekends_and_on_holidays() {
    let window = "start = '09:30', end = '16:00', closed_dates = ['2027-03-02', 2027-03-01]";
    check_window(
        window,
        EquityIndex,
        &[
            ("2027-01-05 09:29:59", "2027-01-05 09:30"),
            ("2027-01-05 09:30", ""),
            ("2027-01-05 15:59:59", ""),
            ("2027-01-05 16:00", "2027-01-06 09:30"),
            ("2027-01-09 10:00", "2027-01-11 09:30"),
            ("2027-01-18 12:59:59", ""),
            ("2027-01-18 13:00", "2027-01-19 09:30"),
            ("2027-03-01 10:00", "2027-03-03 09:30"),
            ("2027-03-26 10:00", "2027-03-29 09:30"),
        ],
    );
    check_window(
        window,
        Stocks,
        &[
            ("2027-01-18 10:00", "2027-01-19 09:30"),
            ("2027-11-26 12:59:59", ""),
            ("2027-11-26 13:00", "2027-11-29 09:30"),
        ],
    );
    let why = |at| closure(window, EquityIndex, new_york(at)).unwrap().why;
    assert_says(&why("2027-03-26 10:00"), "closed for Good Friday");
    assert_says(&why("2027-01-05 16:00"), "Tue 16:00:00 in America/New_York");
}

#[test]
fn a_night_window_belongs_to_the_day_on_which_it_opens() {
    let window = "start = '18:00', end = '17:00', days = ['sun', 'Mon', 'tuesday', 'wed', 'thu']";
    check_window(
        window,
        EquityIndex,
        &[
            ("2027-01-08 16:59:59", ""),
            ("2027-01-08 17:00", "2027-01-10 18:00"),
            ("2027-01-08 19:00", "2027-01-10 18:00"),
            ("2027-01-10 10:00", "2027-01-10 18:00"),
            ("2027-01-11 00:00", ""),
            ("2027-01-18 14:00", "2027-01-18 18:00"),
            ("2027-03-25 19:00", "2027-03-28 18:00"),
            ("2026-12-24 13:15", "2026-12-27 18:00"),
        ],
    );
    check_window(
        "start = '00:00', end = '24:00'",
        EquityIndex,
        &[("2027-01-08 23:59:59", ""), ("2027-01-09 00:00", "2027-01-11 00:00")],
    );
}

#[test]
fn a_window_opens_twice_on_the_night_that_repeats_its_hour() {
    let window = "start = '01:30', end = '01:45', days = ['sun']";
    let reopens = closure(window, EquityIndex, v("2027-11-07T01:10-05:00")).unwrap().reopens;
    assert_eq!(reopens, Some(v("2027-11-07T01:30-05:00")));
}

/// When each group's session ends on `date`, by New York's clock: `-` as usual, or `closed`.
fn holiday_hours(date: &str) -> String {
    let window = "start = '00:00', end = '24:00'";
    let config =
        format!("[accounts.a]\nbroker_account = 'A'\nguardrails.trading_window = {{ {window} }}");
    let account = &Config::load(&config).unwrap().accounts["a"];
    let window = account.guardrails.trading_window.as_ref().unwrap();
    let groups = [Stocks, EquityIndex, InterestRates, Currencies, EnergyAndMetals, Grains];
    let hours = groups.map(|group| {
        let at = |minutes| new_york(date) + SignedDuration::from_mins(minutes);
        let is_shut = |at: &Timestamp| account.calendar.closure(*at, window, group).is_some();
        let first = if group == Grains { 570 } else { 540 };
        match (first..1020).step_by(5).map(at).find(is_shut) {
            None => "-".into(),
            Some(shut) if shut == at(first) => "closed".into(),
            Some(shut) => account.calendar.local(shut).strftime("%H:%M").to_string(),
        }
    });
    hours.join(" ")
}

#[test]
fn holiday_hours_follow_the_product_group_in_any_year() {
    for (dates, hours) in [
        (
            "2027-01-01 2027-03-26 2027-12-24 2033-12-26 2034-01-02 2038-04-23",
            "closed closed closed closed closed closed",
        ),
        ("2026-04-03 2034-04-07", "closed 09:15 11:15 11:15 closed closed"),
        (
            "2027-01-18 2027-02-15 2027-05-31 2027-07-05 2027-09-06 2027-11-25 2040-06-19 2040-09-03",
            "closed 13:00 13:00 - 14:30 closed",
        ),
        ("2026-07-03 2027-06-18", "closed 13:00 13:00 13:00 13:00 closed"),
        ("2028-07-03", "13:00 13:15 - - - -"),
        ("2027-11-26 2030-11-29", "13:00 13:15 13:15 14:45 14:45 13:05"),
        ("2026-12-24 2029-12-24", "13:00 13:15 13:15 13:45 13:45 13:05"),
        ("2027-12-31 2027-12-23 2027-07-02 2027-10-11 2027-04-02", "- - - - - -"),
    ] {
        for date in dates.split(' ') {
            assert_eq!(holiday_hours(date), hours, "{date}");
        }
    }
}

#[test]
fn grains_reopen_in_the_evening_after_a_monday_holiday_and_in_the_morning_after_thanksgiving() {
    check_window(
        "start = '00:00', end = '24:00'",
        Grains,
        &[("2027-09-06 10:00", "2027-09-06 20:00"), ("2027-11-25 21:00", "2027-11-26 09:30")],
    );
}

#[test]
fn a_weekend_is_not_blamed_on_the_holiday_before_it() {
    for at in ["2027-01-02 00:00", "2027-01-02 11:00", "2027-01-03 11:00"] {
        let closure = closure("start = '09:30', end = '16:00'", EquityIndex, new_york(at)).unwrap();
        assert_says(&closure.why, "the window is 09:30:00 to 16:00:00");
        assert_eq!(closure.reopens, Some(new_york("2027-01-04 09:30")));
    }
}

#[test]
fn an_account_is_flattened_before_the_first_of_its_products_closes_early() {
    for (allowlist, moment) in [
        ("instrument_allowlist = ['MGC', 'CLZ7']", "13:35"),
        ("instrument_allowlist = ['MGC', 'MES']", "12:05"),
        ("instrument_allowlist = ['6E']", "16:05"),
        ("", "12:05"),
    ] {
        let config = format!(
            "[accounts.a]\nbroker_account = 'A'\n[accounts.a.guardrails]\nflatten_at = '16:05'\n{allowlist}"
        );
        let account = &Config::load(&config).unwrap().accounts["a"];
        let labor_day = account.calendar.day(new_york("2027-09-06 10:00"));
        let expected = new_york(&format!("2027-09-06 {moment}"));
        assert_eq!(account.flatten_moment(&labor_day), Some(expected), "{allowlist}");
    }
}
