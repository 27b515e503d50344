//! The trading day: rolling it, journaling its marks, and testing the halts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pitguard_model::value::{Instrument, Millis, Money, Price};
use pitguard_risk::config::Trailing;
use pitguard_risk::facts::Halt;
use pitguard_risk::guardrail::halt_reached;

use super::timers::Condition;
use super::turn::Turn;
use crate::record::Record;

/// How far before the day's start the clock may be found without alarm.
const CLOCK_SLACK: Millis = Millis::seconds(60);
/// How often changing marks are journaled.
const MARKS_EVERY: Millis = Millis::seconds(60);

impl Turn<'_> {
    /// Rolls the day if it has ended, and raises the alarm if the clock has gone back before it.
    pub(super) fn keep_time(&mut self) {
        let (now, day) = (self.now.wall, self.book.day.span);
        if now >= day.end {
            self.roll_day();
        } else if self.clock_went_back() {
            self.engage_kill(format!(
                "the clock says {now}, but the trading day began at {}",
                day.start
            ));
        }
    }

    fn clock_went_back(&self) -> bool {
        let (now, start) = (self.now.wall, self.book.day.span.start);
        now < start && now < CLOCK_SLACK.before(start)
    }

    /// Moves the day back to the clock's, once the operator has vouched for that.
    pub(super) fn accept_clock(&mut self) {
        if self.clock_went_back() {
            let day = self.account.calendar.day(self.now.wall);
            self.record(Record::DayRewound { account: self.name(), day });
            self.restart_from_the_ledger();
            self.doubt("the clock went back");
        }
    }

    fn roll_day(&mut self) {
        self.save_marks();
        self.raise_peak(Trailing::EndOfDay, self.book.equity);
        let calendar = &self.account.calendar;
        let day = calendar.day(self.now.wall);
        let missed_flatten = !self.book.day.flatten_called || day.start > self.book.day.span.end;
        let keep_from = calendar.previous_weekday(&day).start;
        self.record(Record::DayStarted { account: self.name(), day, keep_from });
        self.restart_from_the_ledger();
        if missed_flatten && self.account.guardrails.flatten_at.is_some() {
            self.owe_flatten("a missed flatten_at", false);
        }
    }

    /// Drops what was measured against another day's P&L.
    fn restart_from_the_ledger(&mut self) {
        self.live.range = None;
        let pnl = self.standing().day_pnl();
        self.live.equity = self.live.equity.map(|(equity, _)| (equity, pnl));
    }

    /// Calls for today's scheduled flatten, and wakes for whatever the calendar holds next.
    pub(super) fn keep_schedule(&mut self) {
        let (account, day) = (self.account, self.book.day.span);
        if let Some(moment) = account.flatten_moment(&day).filter(|_| !self.book.day.flatten_called)
            && self.reached(moment)
        {
            self.owe_flatten("flatten_at", true);
        }
        for moment in
            account.guardrails.blackouts.iter().map(|blackout| blackout.from).chain([day.end])
        {
            self.reached(moment);
        }
    }

    /// Whether the wall clock has reached `moment`. If not, the account is woken then.
    fn reached(&mut self, moment: Timestamp) -> bool {
        let has_come = self.now.wall >= moment;
        if !has_come {
            self.live
                .timers
                .reached(self.now.mono + Millis::between(self.now.wall, moment).max(Millis(1)));
        }
        has_come
    }

    /// Follows the day's P&L and the equity, and halts when either reaches its limit.
    pub(super) fn test_halts(&mut self) {
        if !self.knows_the_present() {
            return;
        }
        if let Some(pnl) = self.standing().day_pnl() {
            let (low, high) = self.live.range.unwrap_or((pnl, pnl));
            self.live.range = Some((low.min(pnl), high.max(pnl)));
        }
        self.raise_peak(Trailing::Intraday, self.equity());
        let (limits, equity) = (&self.account.guardrails, self.lowest_equity());
        for halt in [Halt::DailyLossHalt, Halt::ProfitLock, Halt::MaxDrawdown] {
            if !self.book.day.halts.contains(&halt)
                && let Some(detail) =
                    halt_reached(halt, limits, self.live.range, equity, self.standing().peak())
            {
                let flatten = limits.flatten_on_halt && self.can_owe_flatten();
                self.record(Record::Halted { account: self.name(), halt, detail, flatten });
            }
        }
    }

    /// Whether the book and its marks are of one time. They are not before the broker has spoken,
    /// nor while the first snapshot is still to bring the fills that the book missed.
    fn knows_the_present(&self) -> bool {
        let live = &self.live;
        let up_for = live.link.as_ref().and_then(|link| Some(self.now.mono - link.up_since?));
        let is_catching_up = live.disagrees
            && live.is_doubted()
            && live.snapshots.suspects.is_none()
            && up_for.is_some_and(|span| span < self.config.link.ack_timeout);
        (live.report.is_some() || live.filled.is_some()) && !is_catching_up
    }

    /// What the floor is tested against. The book lacks the losses of an unknown instrument.
    fn lowest_equity(&self) -> Option<Money> {
        let disputed = self.live.disputed_equity.filter(|_| self.live.is_doubted());
        self.standing().equity().into_iter().chain(disputed).min()
    }

    /// The equity as it was last read.
    fn equity(&self) -> Option<Money> {
        self.live.equity.map(|(equity, _)| equity)
    }

    fn raise_peak(&mut self, when: Trailing, equity: Option<Money>) {
        let drawdown =
            self.account.guardrails.max_drawdown.filter(|drawdown| drawdown.trailing == when);
        if let Some((drawdown, peak)) = drawdown.zip(equity)
            && peak > drawdown.peak(self.standing().peak())
        {
            let starting_balance = drawdown.starting_balance;
            self.record(Record::PeakRaised { account: self.name(), peak, starting_balance });
        }
    }

    /// Journals changed marks each minute. A flat account's equity is journaled at once if it
    /// could become the day's closing peak.
    pub(super) fn keep_marks(&mut self) {
        let is_flat = self.book.positions().next().is_none();
        let drawdown = self.account.guardrails.max_drawdown;
        let is_urgent = is_flat && drawdown.is_some_and(|it| it.trailing == Trailing::EndOfDay);
        if self.has_unsaved_marks()
            && (is_urgent || self.live.timers.after_each(Condition::UnsavedMarks, MARKS_EVERY))
        {
            self.save_marks();
        }
    }

    fn unsaved_marks(&self) -> impl Iterator<Item = (Instrument, Price)> {
        self.book.ledger.positions().filter_map(|(instrument, holding)| {
            let mark = self.live.mark(instrument)?;
            (holding.mark() != Some(mark) || holding.day_pnl(Some(mark)).is_none())
                .then_some((instrument, mark))
        })
    }

    fn has_unsaved_marks(&self) -> bool {
        self.unsaved_marks().next().is_some()
            || self.equity().is_some_and(|now| Some(now) != self.book.equity)
    }

    pub(super) fn save_marks(&mut self) {
        if self.has_unsaved_marks() {
            let marks: BTreeMap<_, _> = self.unsaved_marks().collect();
            self.record(Record::Marks { account: self.name(), marks, equity: self.equity() });
        }
    }
}
