//! The daemon, the link and the broker, moved together through virtual time under the judge's eye.

mod network;

use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use pitguard_brokers::simulator::{Event, Fault, Simulator, Stored, replay};
use pitguard_core::engine::{Engine, LinkId, Origin, Outgoing};
use pitguard_core::record::JournalEntry;
use pitguard_model::link::{BridgeFrame, DaemonFrame, Submit};
use pitguard_model::value::{Millis, Now, OrderId, Price, Terms};

use crate::judge::{BrokerBooks, Cause, Judge, Verdict, setup_error};
use crate::plan::{Listing, Plan};
use crate::rng::Rng;
use crate::tally::Tally;
use network::Network;

pub(crate) const SECOND: Millis = Millis::seconds(1);
/// The agent's token.
pub(crate) const TOKEN: &str = "the agent's token";
/// How many exchanges of frames to wait through for the link to fall quiet.
const ROUNDS: u32 = 8;
/// Time for a close to fail, to be tried again a minute later, and to succeed.
const RECOVERS_WITHIN_S: u32 = 150;

/// What owns the engine.
pub(crate) trait Daemon {
    /// The engine, unless the daemon is down.
    fn engine(&self) -> Option<&Engine>;
    fn engine_mut(&mut self) -> Option<&mut Engine>;
    fn next_wake(&self) -> Millis;
    /// Does what is due.
    fn tick(&mut self, now: Now);
    /// Goes on with the calls that wait, and journals and releases all that has been decided.
    fn flush(&mut self, now: Now) -> Vec<Output>;
}

/// What leaves a daemon.
#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
pub(crate) enum Output {
    Recorded(Rc<[JournalEntry]>),
    Sent {
        link: LinkId,
        outgoing: Outgoing,
        /// For an entry, whether its decision was on disk at that moment.
        is_synced: bool,
    },
}

#[derive(Clone)]
pub(crate) struct World<'a, D> {
    pub(crate) plan: &'a Plan,
    pub(crate) rng: Rng,
    /// The true time, which is the broker's.
    pub(crate) now: Now,
    /// How far the daemon's wall clock is ahead of it.
    pub(crate) skew: SignedDuration,
    pub(crate) daemon: D,
    pub(crate) broker: Simulator,
    pub(crate) judge: Judge<'a>,
    pub(crate) tally: Tally,
    pub(crate) to_broker: Network<Outgoing>,
    pub(crate) to_daemon: Network<Event>,
    /// The links that the broker has dialled since they were last all cut.
    pub(crate) links: BTreeSet<u64>,
    /// How many in a hundred order updates and fills never arrive.
    pub(crate) reports_lost_percent: u32,
    pub(crate) is_traced: bool,
}

impl<'a, D: Daemon> World<'a, D> {
    pub(crate) fn new(plan: &'a Plan, daemon: D, mut rng: Rng) -> Verdict<Self> {
        let now = plan.first_moment();
        let broker =
            Simulator::start(now, &plan.brokers_settings()?, Stored::default(), rng.seed());
        Ok(Self {
            plan,
            rng,
            now,
            skew: SignedDuration::ZERO,
            daemon,
            broker,
            judge: Judge::new(plan),
            tally: Tally::default(),
            to_broker: Network::new(),
            to_daemon: Network::new(),
            links: BTreeSet::new(),
            reports_lost_percent: 0,
            is_traced: false,
        })
    }

    pub(crate) fn trace(&self, what: Arguments) {
        if self.is_traced {
            println!("{:>9} {what}", self.now.mono.0);
        }
    }

    pub(crate) fn books(&self) -> BrokerBooks<'_> {
        BrokerBooks { now: self.now.wall, broker: &self.broker }
    }

    /// The time as the daemon has it.
    pub(crate) fn daemons_now(&self) -> Now {
        Now { wall: self.now.wall.checked_add(self.skew).unwrap_or(Timestamp::MAX), ..self.now }
    }

    /// Whether nothing is on its way in either direction.
    pub(crate) fn link_is_quiet(&self) -> bool {
        self.to_broker.is_empty()
            && self.to_daemon.is_empty()
            && !self.broker.has_commands_in_flight()
    }

    /// The new orders that are on their way to the broker, with their accounts.
    pub(crate) fn submits_in_flight(&self) -> impl Iterator<Item = (&str, &Submit)> {
        submits(&self.to_broker)
    }

    /// Lets `time` pass, and everything that comes due in it happen.
    pub(crate) fn wait(&mut self, time: Millis) -> Verdict {
        let end = self.now.mono + time;
        while self.advance(end)? {
            while self.deliver_command()? {}
            while self.deliver_report() {}
            self.commit()?;
        }
        Ok(())
    }

    /// Waits for what is on the link to arrive, and for a few rounds of answers to that.
    pub(crate) fn wait_for_quiet(&mut self) -> Verdict {
        for _ in 0..ROUNDS {
            if let Some(time) = self.to_broker.last_due().max(self.to_daemon.last_due()) {
                self.wait(time - self.now.mono)?;
            }
        }
        Ok(())
    }

    /// Goes to the next moment at which something is due, and runs the timers. If
    /// nothing is due by `end`, it goes there and gives `false`.
    pub(crate) fn advance(&mut self, end: Millis) -> Verdict<bool> {
        let arrives = self.to_broker.next_due().min(self.to_daemon.next_due());
        let next = self.daemon.next_wake().min(arrives).min(self.broker.next_wake());
        let time = next.min(end) - self.now.mono;
        if time > Millis(0) {
            let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
            self.judge.time_passes(books, time, self.daemon.engine().is_some())?;
            self.sleep(time);
        }
        if next > end {
            return Ok(false);
        }
        if self.broker.next_wake() <= self.now.mono {
            self.broker.tick(self.now);
            self.poll_broker(Cause::Market)?;
        }
        self.daemon.tick(self.daemons_now());
        Ok(true)
    }

    /// Lets `time` pass with nothing running, as in a laptop's sleep.
    pub(crate) fn sleep(&mut self, time: Millis) {
        let was_up_to_date = self.link_is_quiet();
        self.now = Now { wall: time.after(self.now.wall), mono: self.now.mono + time };
        let order_is_on_its_way =
            self.submits_in_flight().next().is_some() || self.broker.has_commands_in_flight();
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        self.judge.keep_time(books, was_up_to_date, order_is_on_its_way);
    }

    /// Closes every link, losing all that is on its way to the daemon. Commands that have been
    /// sent are lost too, unless they `still_arrive`.
    pub(crate) fn cut_links(&mut self, still_arrive: bool) {
        self.judge.disturb();
        self.to_daemon.cut(|event| matches!(event, Event::Closed));
        self.to_broker.cut(|outgoing| still_arrive || matches!(outgoing, Outgoing::Close(_)));
        for link in std::mem::take(&mut self.links) {
            self.to_broker.send(self.now.mono, link, Outgoing::Close(0));
            self.to_daemon.send(self.now.mono, link, Event::Closed);
        }
    }

    /// Moves a price. Every price on the way trades if it is `traded_through`.
    pub(crate) fn move_price(
        &mut self,
        of: Listing,
        price: Price,
        traded_through: bool,
    ) -> Verdict {
        let step = replay::Step { instrument: of.name.into(), price, traded_through, line: 0 };
        self.broker.play(self.now, &step).map_err(setup_error)?;
        self.poll_broker(Cause::Market)
    }

    pub(crate) fn trade_by_hand(&mut self, account: &str, terms: Terms) -> Verdict {
        self.judge.fault_started(account, Fault::ManualTrade);
        self.broker.trade_by_hand(self.now, account, terms).map_err(setup_error)?;
        self.poll_broker(Cause::Market)
    }

    /// Starts `fault`, if it finds something to act on.
    pub(crate) fn start_fault(&mut self, account: &str, fault: Fault) -> Verdict {
        if self.broker.start_fault(self.now, fault, Some(account)).is_ok() {
            self.trace(format_args!("fault   {fault} on {account}"));
            self.tally.count_fault(fault);
            self.judge.fault_started(account, fault);
        }
        self.poll_broker(Cause::Market)
    }

    /// Clears one fault, or all.
    pub(crate) fn clear_faults(&mut self, only: Option<Fault>) -> Verdict {
        self.broker.clear_faults(self.now, only, None).map_err(setup_error)?;
        self.poll_broker(Cause::Market)
    }

    /// Whether all that must come true once the faults have stopped is true now.
    pub(crate) fn check_recovered(&mut self) -> Verdict {
        let engine = self.daemon.engine().ok_or_else(|| setup_error("no daemon runs"))?;
        let overview = engine.overview(self.daemons_now());
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        self.judge.check_recovered(books, &overview)
    }

    /// Waits until it is, a second at a time.
    pub(crate) fn wait_until_recovered(&mut self) -> Verdict {
        let mut verdict = Ok(());
        for _ in 0..RECOVERS_WITHIN_S {
            self.wait(SECOND)?;
            self.wait_for_quiet()?;
            verdict = self.check_recovered();
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// Gives the broker the first command that has arrived. Says whether there was one.
    pub(crate) fn deliver_command(&mut self) -> Verdict<bool> {
        let Some((link, outgoing)) = self.to_broker.receive(self.now.mono) else {
            return Ok(false);
        };
        let mut cause = Cause::Market;
        match outgoing {
            Outgoing::Frame(frame) => {
                cause = Cause::of(&frame);
                self.broker.receive(self.now, link, frame);
            }
            Outgoing::Close(_) => self.broker.link_closed(link),
        }
        self.poll_broker(cause).map(|()| true)
    }

    /// Judges what the broker has just done, and puts what it says on the link.
    pub(crate) fn poll_broker(&mut self, cause: Cause) -> Verdict {
        if let Some(saved) = self.broker.take_unsaved() {
            for change in saved.changes() {
                self.trace(format_args!("broker  {}", Json(change)));
            }
            let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
            self.judge.broker_changed(books, saved.changes(), cause)?;
        }
        let due = self.arrival();
        while let Some((link, event)) = self.broker.poll() {
            match &event {
                Event::Opened(_) => _ = self.links.insert(link),
                Event::Frame(Ok(BridgeFrame::Error { request_id, message })) => {
                    self.judge_error(request_id, message)?;
                }
                _ => {}
            }
            if self.links.contains(&link) {
                self.to_daemon.send(due, link, event);
            }
        }
        Ok(())
    }

    /// Judges the bridge's error for `request_id`, now that the broker has dealt with that command.
    pub(crate) fn judge_error(&mut self, request_id: &OrderId, message: &str) -> Verdict {
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        self.judge.bridge_refused(books, request_id, message)
    }

    /// Gives the daemon the first report that has arrived. Says whether there was one.
    pub(crate) fn deliver_report(&mut self) -> bool {
        let Some((link, event)) = self.to_daemon.receive(self.now.mono) else { return false };
        match &event {
            Event::Frame(Ok(
                frame @ (BridgeFrame::OrderUpdate { .. } | BridgeFrame::Execution { .. }),
            )) if self.rng.chance(self.reports_lost_percent) => {
                self.trace(format_args!("lost    {}", Json(frame)));
                self.judge.frame_lost(frame);
                return true;
            }
            Event::Frame(Ok(BridgeFrame::Heartbeat | BridgeFrame::Quote(_))) => {}
            Event::Frame(Ok(frame)) => self.trace(format_args!("in      {}", Json(frame))),
            event => self.trace(format_args!("in      {event:?}")),
        }
        let (now, id) = (self.daemons_now(), LinkId(link));
        match (self.daemon.engine_mut(), event) {
            (Some(engine), Event::Opened(hello)) => {
                engine.link_opened(now, id, &hello, Origin::Outside)
            }
            (Some(engine), Event::Frame(frame)) => engine.link_frame(now, id, frame),
            (Some(engine), Event::Closed) => engine.link_closed(now, id),
            (None, _) if self.links.remove(&link) => self.broker.link_closed(link),
            (None, _) => {}
        }
        true
    }

    /// Journals what the daemon has decided, judges it, and puts its commands on the link.
    pub(crate) fn commit(&mut self) -> Verdict {
        let due = self.arrival();
        for output in self.daemon.flush(self.daemons_now()) {
            self.carry_out(output, due)?;
        }
        if self.to_daemon.is_empty() {
            let link_is_quiet = self.link_is_quiet();
            let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
            self.judge.reports_arrived(books, link_is_quiet);
        }
        Ok(())
    }

    fn carry_out(&mut self, output: Output, due: Millis) -> Verdict {
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        match output {
            Output::Recorded(entries) => {
                for JournalEntry { record, .. } in entries.iter() {
                    self.trace(format_args!("record  {}", Json(record)));
                    self.tally.count_record(record);
                    self.judge.recorded(books, record, self.link_is_quiet())?;
                }
            }
            Output::Sent { outgoing: Outgoing::Frame(DaemonFrame::Heartbeat), .. } => {}
            Output::Sent { link, outgoing, is_synced } => {
                if let Outgoing::Frame(frame) = &outgoing {
                    self.trace(format_args!("out     {}", Json(frame)));
                    self.judge.sending(books, frame, is_synced, submits(&self.to_broker))?;
                }
                self.to_broker.send(due, link.0, outgoing);
            }
        }
        Ok(())
    }

    fn arrival(&mut self) -> Millis {
        self.now.mono + self.rng.millis(0..=self.plan.longest_latency.0)
    }
}

fn submits(network: &Network<Outgoing>) -> impl Iterator<Item = (&str, &Submit)> {
    network.in_flight().filter_map(|outgoing| match outgoing {
        Outgoing::Frame(DaemonFrame::Submit(command)) => {
            Some((command.account.as_str(), &command.body))
        }
        _ => None,
    })
}

/// Serialises only if it is printed.
struct Json<'a, T>(&'a T);

impl<T: serde::Serialize> std::fmt::Display for Json<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| std::fmt::Error)?)
    }
}
