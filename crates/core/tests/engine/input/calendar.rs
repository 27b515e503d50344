use jiff::civil::Weekday;
use jiff::tz::TimeZoneDatabase;
use jiff::{SignedDuration, Timestamp};
use pitguard_model::calendar::{Calendar, Closure};
use pitguard_model::contracts::AssetClass::{self, Equities, Futures};
use pitguard_risk::config::Config;
use proptest::prelude::*;

use crate::support::{assert_says, new_york, seeded, v};

fn calendar(zone: &str, day_starts_at: &str) -> Calendar {
    let timezone = TimeZoneDatabase::bundled().get(zone).unwrap();
    Calendar { timezone, day_starts_at: v(day_starts_at) }
}

fn closure(window: &str, class: AssetClass, at: Timestamp) -> Option<Closure> {
    let config =
        format!("[accounts.a]\nbroker_account = 'A'\nguardrails.trading_window = {{ {window} }}");
    let config = Config::load(&config).unwrap();
    let account = &config.accounts["a"];
    account.calendar.closure(at, account.guardrails.trading_window.as_ref().unwrap(), class)
}

/// Each row is a time in New York and when the window reopens, or nothing if it is open.
#[track_caller]
fn check_window(window: &str, class: AssetClass, rows: &[(&str, &str)]) {
    for &(at, reopens) in rows {
        let found = closure(window, class, new_york(at)).map(|closure| closure.reopens.unwrap());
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
        assert!(calendar.flatten_moment(&day, v("16:05"), Futures) >= day.start);
        assert!(closure("start = '09:30', end = '09:31'", Futures, at).is_some());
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
    for (class, day, flatten_at, moment) in [
        (Futures, "2027-01-05", "16:05", "2027-01-05 16:05"),
        (Futures, "2027-01-05", "23:00", "2027-01-04 23:00"),
        (Futures, "2027-01-18", "16:05", "2027-01-18 12:05"),
        (Futures, "2027-01-18", "17:30", "2027-01-18 13:00"),
        (Futures, "2027-01-19", "16:05", "2027-01-19 16:05"),
        (Futures, "2027-03-25", "16:05", "2027-03-25 16:05"),
        (Futures, "2027-11-26", "16:59", "2027-11-26 13:14"),
        (Equities, "2027-11-26", "15:55", "2027-11-26 12:55"),
    ] {
        let day = calendar.day(new_york(day));
        assert_eq!(
            calendar.flatten_moment(&day, v(flatten_at), class),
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
        Futures,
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
        Equities,
        &[
            ("2027-01-18 10:00", "2027-01-19 09:30"),
            ("2027-11-26 12:59:59", ""),
            ("2027-11-26 13:00", "2027-11-29 09:30"),
        ],
    );
    let why = |at| closure(window, Futures, new_york(at)).unwrap().why;
    assert_says(&why("2027-03-26 10:00"), "closed for Good Friday");
    assert_says(&why("2027-01-05 16:00"), "Tue 16:00:00 in America/New_York");
}

#[test]
fn a_night_window_belongs_to_the_day_on_which_it_opens() {
    let window = "start = '18:00', end = '17:00', days = ['sun', 'Mon', 'tuesday', 'wed', 'thu']";
    check_window(
        window,
        Futures,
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
        Futures,
        &[("2027-01-08 23:59:59", ""), ("2027-01-09 00:00", "2027-01-11 00:00")],
    );
}

#[test]
fn a_window_opens_twice_on_the_night_that_repeats_its_hour() {
    let window = "start = '01:30', end = '01:45', days = ['sun']";
    let reopens = closure(window, Futures, v("2027-11-07T01:10-05:00")).unwrap().reopens;
    assert_eq!(reopens, Some(v("2027-11-07T01:30-05:00")));
}
