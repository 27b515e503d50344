//! Time, which the engine is always handed and never reads.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Figure;

/// The present, by both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// The wall clock, for days and records. It may jump.
    pub wall: Timestamp,
    /// Time since some fixed start, for timeouts. It never goes back.
    pub mono: Millis,
}

/// A length of time in milliseconds. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub u64);

impl Millis {
    /// Longer than anything lasts.
    pub const NEVER: Self = Self(u64::MAX);

    /// So many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// From `earlier` to `later`; nothing if they are the other way round.
    pub fn between(earlier: Timestamp, later: Timestamp) -> Self {
        Self(u64::try_from(later.duration_since(earlier).as_millis()).unwrap_or(0))
    }

    /// How far two moments are from each other, whichever is first, since a clock may go back.
    pub fn apart(one: Timestamp, other: Timestamp) -> Self {
        Self::between(one.min(other), one.max(other))
    }

    /// The moment this long after `start`.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(Duration::from(self)).unwrap_or(Timestamp::MAX)
    }

    /// The moment this long before `end`.
    pub fn before(self, end: Timestamp) -> Timestamp {
        end.checked_sub(Duration::from(self)).unwrap_or(Timestamp::MIN)
    }

    /// Whole seconds, rounded up, so that waiting them is enough.
    pub fn seconds_up(self) -> u64 {
        self.0.div_ceil(1000)
    }
}

impl Add for Millis {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Millis {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Millis> for Duration {
    fn from(Millis(millis): Millis) -> Self {
        Self::from_millis(millis)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} s", Figure::from(*self))
    }
}
