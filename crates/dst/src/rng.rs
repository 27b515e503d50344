//! The only source of chance.

use std::ops::RangeInclusive;

use pitguard_model::value::{Millis, Side};

#[derive(Clone)]
pub(crate) struct Rng(fastrand::Rng);

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn seed(&mut self) -> u64 {
        self.0.u64(..)
    }

    /// True so many times in a hundred.
    pub(crate) fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub(crate) fn number(&mut self, range: RangeInclusive<i32>) -> i32 {
        self.0.i32(range)
    }

    /// A number in `range`, so many times in a hundred.
    pub(crate) fn maybe(&mut self, percent: u32, range: RangeInclusive<i32>) -> Option<i32> {
        self.chance(percent).then(|| self.number(range))
    }

    pub(crate) fn up_to(&mut self, most: usize) -> usize {
        self.0.usize(..=most)
    }

    pub(crate) fn millis(&mut self, range: RangeInclusive<u64>) -> Millis {
        Millis(self.0.u64(range))
    }

    pub(crate) fn side(&mut self) -> Side {
        self.one_of([Side::Buy, Side::Sell])
    }

    pub(crate) fn one_of<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.0.usize(..N)]
    }

    pub(crate) fn any<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.choice(choices.into_iter().collect::<Vec<_>>())
    }

    /// One of `choices`, each as likely as its weight.
    pub(crate) fn weighted<T: Copy>(&mut self, choices: &[(u32, T)]) -> Option<T> {
        let total: u32 = choices.iter().map(|(weight, _)| weight).sum();
        let mut left = self.0.u32(..total.max(1));
        let reached =
            |(weight, _): &&(u32, T)| left.checked_sub(*weight).map(|rest| left = rest).is_none();
        choices.iter().find(reached).map(|(_, choice)| *choice)
    }
}
