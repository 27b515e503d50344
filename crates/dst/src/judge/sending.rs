//! What each command is held to as it leaves the daemon.

use pitguard_core::engine::Outgoing;
use pitguard_model::link::{Command, DaemonFrame, Submit};
use pitguard_model::value::{Instrument, Millis, Qty, Side, Terms};

use super::account::{Account, Purpose};
use super::{BrokerBooks, Judge, Rule, Verdict};
use crate::plan::{Access, setup_error};
use crate::world::daemon::Home;
use crate::world::network::Network;

impl Judge<'_> {
    pub(crate) fn sending(
        &mut self,
        books: BrokerBooks,
        frame: &DaemonFrame,
        home: &Home,
        network: &Network<Outgoing>,
    ) -> Verdict {
        let live = match frame {
            DaemonFrame::Submit(Command { live, .. })
            | DaemonFrame::Modify(Command { live, .. })
            | DaemonFrame::Cancel(Command { live, .. })
            | DaemonFrame::ClosePosition(Command { live, .. })
            | DaemonFrame::FlattenAccount(Command { live, .. }) => *live,
            _ => return Ok(()),
        };
        let is_permitted = !self.is_forbidden() && (!live || self.access == Access::Unarmed);
        Rule::Permitted.holds(is_permitted, || format!("{frame:?} under {:?}", self.access))?;
        let DaemonFrame::Submit(Command { account: name, body: submit, .. }) = frame else {
            return Ok(());
        };
        let id = &submit.order_id;
        let account = self.accounts.get_mut(name.as_str()).ok_or_else(|| setup_error(name))?;
        let purpose = if submit.reduce_only { Purpose::Exit } else { Purpose::Entry };
        let is_new = account.sent.insert(id.clone(), purpose).is_none();
        Rule::SentOnce.holds(is_new, || format!("{id} is sent again"))?;
        let journaled = self.accepted.get(id);
        Rule::JournaledFirst.holds(journaled == Some(&submit.terms.qty), || {
            format!("{id} is sent as {}, and journaled with {journaled:?}", submit.terms)
        })?;
        if purpose == Purpose::Exit {
            return Ok(());
        }

        let is_durable = self.durable.has_decision(&home.disk, id);
        Rule::JournaledFirst.holds(is_durable, || format!("{id} has no durable decision"))?;
        let is_approved = !account.plan.limits.human_confirm || self.approved.contains(id);
        let is_permitted = is_approved && self.access == Access::Open;
        Rule::Permitted.holds(is_permitted, || format!("{id} is not approved, or not armed"))?;
        let ban = account.ban(books, self.is_killed);
        Rule::NotWhileStopped.holds(ban.is_none(), || format!("{id} is sent under {ban:?}"))?;
        // An entry that had to wait counts from when it was accepted.
        account.entries_sent_at.push(id.made_at().unwrap_or(books.now));
        let in_flight = network.in_flight().filter_map(|outgoing| match outgoing {
            Outgoing::Frame(DaemonFrame::Submit(it)) if it.account == *name => Some(&it.body),
            _ => None,
        });
        account.check_caps(books, submit, &in_flight.collect::<Vec<_>>())
    }
}

impl Account<'_> {
    /// Why no entry may be sent or left working now, if none may.
    pub(super) fn ban(&self, books: BrokerBooks, is_killed: bool) -> Option<&'static str> {
        let blackout = self.plan.limits.blackout.as_ref().filter(|_| self.days.clocks_agree);
        let bans = [
            (is_killed, "the kill switch"),
            (self.days.is_halted && self.days.clocks_agree, "a halt"),
            (blackout.is_some_and(|span| span.contains(&books.now)), "a blackout"),
        ];
        bans.into_iter().find(|(holds, _)| *holds).map(|(_, ban)| ban)
    }

    fn check_caps(&self, books: BrokerBooks, entry: &Submit, in_flight: &[&Submit]) -> Verdict {
        let (limits, Terms { instrument, side, qty, .. }) = (&self.plan.limits, entry.terms);
        let worst = |instrument, side| self.worst(books, (instrument, side), in_flight);
        let here = worst(instrument, side) + qty;
        let together = |counts: &dyn Fn(&Instrument) -> bool| {
            let all = self.plan.listings.iter().map(|listing| listing.instrument);
            let others = all.filter(|other| *other != instrument && counts(other));
            let sizes = others.map(|other| worst(other, Side::Buy).max(worst(other, Side::Sell)));
            here.at_least_zero() + sizes.sum()
        };
        let count = |since| {
            let sent = self.entries_sent_at.iter().filter(|at| **at >= since);
            Qty::ONE.times(sent.count() as i64)
        };
        let last = |seconds| (Millis::seconds(seconds) - Millis(1)).before(books.now);
        // The daemon cannot know of a surprise, and counts a held order when it is held.
        let (knows, counts) =
            (!self.changed_unseen, self.days.clocks_agree && !limits.human_confirm);
        let caps = [
            ("size", qty, limits.per_order),
            (
                "position",
                together(&|it| it.root == instrument.root),
                limits.position.filter(|_| knows),
            ),
            ("account", together(&|_| true), limits.all_micros.filter(|_| knows)),
            ("short", here, (limits.long_only && side == Side::Sell && knows).then_some(0)),
            ("bare size", qty, (limits.require_stop && entry.stop_loss.is_none()).then_some(0)),
            ("minute", count(last(60)), limits.per_minute.filter(|_| counts)),
            ("hour", count(last(3600)), limits.per_hour.filter(|_| counts)),
            ("day", count(self.days.start()), limits.per_day.filter(|_| counts)),
        ];
        caps.into_iter().try_for_each(|(what, value, cap)| {
            Rule::WithinCaps.holds(cap.is_none_or(|cap| value <= Qty::whole(cap)), || {
                format!("{} takes the {what} to {value}, over {cap:?}", entry.order_id)
            })
        })
    }

    /// How far a position could go toward `side`, by the broker's books and what is on its way.
    fn worst(
        &self,
        books: BrokerBooks,
        (instrument, side): (Instrument, Side),
        sent: &[&Submit],
    ) -> Qty {
        let name = self.plan.name;
        // An exit is refused if it has no room, and may join a group that is counted already.
        let coming = sent.iter().filter(|it| !it.reduce_only).map(|it| it.terms);
        let coming = coming.filter(|terms| (terms.instrument, terms.side) == (instrument, side));
        side.signed(books.position(name, instrument))
            + books.unfilled(name, (instrument, side), |order| !self.is_second_leg(order))
            + coming.map(|terms| terms.qty).sum()
    }
}
