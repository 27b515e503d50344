//! A made-up past, in whole ticks.
//!
//! It walks back from a known price in the longest bars that fit, and cuts each into shorter ones
//! that add up to it. So every interval tells the same story, and a year costs no more than an hour.

use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use pitguard_model::link::Interval;
use pitguard_model::value::Price;

use super::Candle;

/// No price is more ticks from zero than this, so no sum overflows.
const TICKS_MAX: i64 = 1 << 50;
const VOLUME_A_MINUTE: RangeInclusive<i64> = 20..=60;

/// Bars no longer than `interval` that cover `minutes`, oldest first, and end at `price`.
pub(super) fn invent(
    minutes: Range<i64>,
    interval: Interval,
    price: Price,
    tick: Price,
) -> Vec<Candle<Price>> {
    let bounds = if price.is_positive() { 1..=TICKS_MAX } else { -TICKS_MAX..=-1 };
    let (mut end, mut close) = (minutes.end, within(&bounds, price.steps(tick)));
    let mut latest_first = Vec::new();
    while end > minutes.start {
        let lengths = Interval::ALL.into_iter().map(Interval::minutes);
        let length = lengths.filter(|length| end % length == 0).max().unwrap_or(1);
        let mut rng = dice(end, length, close);
        let open = within(&bounds, close + step(&mut rng, close, length));
        let volume = length * rng.i64(VOLUME_A_MINUTE);
        let candle = with_wicks(&mut rng, (end - length, length), [open, close], volume, &bounds);
        cut(candle, length, interval.minutes(), &mut latest_first);
        (end, close) = (candle.minute, open);
    }
    let priced = |Candle { minute, open, high, low, close, volume }| {
        let [open, high, low, close] = [open, high, low, close].map(|ticks| tick.times(ticks));
        Candle { minute, open, high, low, close, volume }
    };
    latest_first.into_iter().rev().map(priced).collect()
}

/// Adds `whole`, which lasts `length` minutes, in parts that last at most `longest`.
fn cut(whole: Candle<i64>, length: i64, longest: i64, latest_first: &mut Vec<Candle<i64>>) {
    let shorter = Interval::ALL.into_iter().map(Interval::minutes).filter(|it| *it < length);
    let Some(part_length) = shorter.max().filter(|_| length > longest) else {
        return latest_first.push(whole);
    };
    let (mut rng, bounds) = (dice(whole.minute, -length, whole.open), whole.low..=whole.high);
    let (mut open, mut volume_left, mut parts) = (whole.open, whole.volume, Vec::new());
    for left in (1..=length / part_length).rev() {
        let (close, volume) = if left == 1 {
            (whole.close, volume_left)
        } else {
            let close = open + (whole.close - open) / left + step(&mut rng, open, part_length);
            (within(&bounds, close), volume_left * rng.i64(70..=130) / (100 * left))
        };
        let span = (whole.minute + length - left * part_length, part_length);
        parts.push(with_wicks(&mut rng, span, [open, close], volume, &bounds));
        (open, volume_left) = (close, volume_left - volume);
    }
    if let Some(highest) = parts.iter_mut().max_by_key(|part| part.high) {
        highest.high = whole.high;
    }
    if let Some(lowest) = parts.iter_mut().min_by_key(|part| part.low) {
        lowest.low = whole.low;
    }
    parts.into_iter().rev().for_each(|part| cut(part, part_length, longest, latest_first));
}

fn with_wicks(
    rng: &mut Rng,
    (minute, length): (i64, i64),
    [open, close]: [i64; 2],
    volume: i64,
    bounds: &RangeInclusive<i64>,
) -> Candle<i64> {
    let mut wick = || step(rng, close, length).abs() / 2;
    let (high, low) = (open.max(close) + wick(), open.min(close) - wick());
    Candle { minute, open, high: within(bounds, high), low: within(bounds, low), close, volume }
}

/// A move from `price` in so many minutes: up to about 1% in a day.
fn step(rng: &mut Rng, price: i64, minutes: i64) -> i64 {
    let most = (price.abs() * minutes.isqrt() / 3000).max(2);
    rng.i64(-most..=most)
}

/// The same dice for the same bar, whenever it is asked for.
fn dice(minute: i64, length: i64, price: i64) -> Rng {
    let mix = |seed: u64, part: i64| Rng::with_seed(seed ^ part.cast_unsigned()).u64(..);
    Rng::with_seed([minute, length, price].into_iter().fold(0, mix))
}

fn within(bounds: &RangeInclusive<i64>, ticks: i64) -> i64 {
    ticks.clamp(*bounds.start(), *bounds.end())
}
