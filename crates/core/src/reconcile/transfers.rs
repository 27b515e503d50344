//! Matching a report of cash with the jump that it makes in equity. Either may come first, and the
//! drawdown must count the money once.

use std::collections::VecDeque;

use pitguard_model::value::{Millis, Money};

/// A smaller change in equity that no P&L explains is taken for rounding or fees.
const LEAST_JUMP: Money = Money::whole(10);
const JUMPS_KEPT: usize = 64;
/// How long equity may take to show money that has been reported.
const SHOWN_WITHIN: Millis = Millis::seconds(10);

#[derive(Clone, Debug, Default)]
pub(super) struct Transfers {
    /// The last equity less the day's P&L, which only cash can move.
    level: Option<Money>,
    /// The latest jumps in that level that no report has explained, each with the peak before it.
    jumps: VecDeque<(Money, Money)>,
    /// Money that is reported and not yet shown, and until when it is waited for.
    awaited: Option<(Money, Millis)>,
}

impl Transfers {
    /// Takes a new `level`, read under the drawdown's `peak`. Gives the money that it still lacks.
    pub(super) fn take_equity(
        &mut self,
        now: Millis,
        level: Option<Money>,
        peak: Option<Money>,
    ) -> Money {
        let jump = level.zip(std::mem::replace(&mut self.level, level)).map(|(new, old)| new - old);
        let (Some(mut jump), Some(peak)) = (jump, peak) else {
            self.awaited = None;
            return Money::ZERO;
        };
        let is_shown = |amount: Money| (jump - amount).abs() < jump.abs();
        if let Some((amount, _)) = self.awaited.take_if(|(amount, _)| is_shown(*amount)) {
            jump -= amount;
        }
        if jump.abs() >= LEAST_JUMP {
            self.jumps.truncate(JUMPS_KEPT - 1);
            self.jumps.push_front((jump, peak));
        }
        self.awaited.take_if(|(_, until)| now >= *until);
        self.awaited.map_or(Money::ZERO, |(amount, _)| amount)
    }

    /// Takes a report of `amount`, of which so much is `counted` in the peak. If equity has shown
    /// it already, gives the peak from before it did.
    pub(super) fn take_report(
        &mut self,
        now: Millis,
        amount: Money,
        counted: Money,
    ) -> Option<Money> {
        let is_it = |(jump, _): &(Money, Money)| (*jump - amount).abs().times(50) <= amount.abs();
        let shown = self.jumps.iter().rposition(is_it).and_then(|place| self.jumps.remove(place));
        let before = shown.map(|(_, peak)| peak);
        for (_, peak) in &mut self.jumps {
            *peak = before.map_or(*peak + counted, |before| (before + counted).max(*peak));
        }
        if shown.is_none() && self.level.is_some() {
            let earlier = self.awaited.map_or(Money::ZERO, |(earlier, _)| earlier);
            self.awaited = Some((earlier + amount, now + SHOWN_WITHIN));
        }
        before
    }

    /// The next level cannot be compared with the last.
    pub(super) fn lose_track(&mut self) {
        (self.level, self.awaited) = (None, None);
    }
}
