//! The daemon, the link and the broker, moved together through virtual time.

pub(crate) mod daemon;
pub(crate) mod network;

use std::collections::BTreeSet;
use std::fmt::Arguments;

use jiff::{SignedDuration, Timestamp};
use pitguard_brokers::simulator::{Event, Simulator, Stored};
use pitguard_core::engine::{LinkId, Outgoing, Released};
use pitguard_journal::Memory;
use pitguard_model::link::{BridgeFrame, DaemonFrame};
use pitguard_model::value::{Millis, Now};

use crate::judge::{BrokerBooks, Judge, Verdict};
use crate::plan::{Access, Plan};
use crate::rng::Rng;
use crate::tally::Tally;
use crate::world::daemon::{Daemon, Home};
use crate::world::network::Network;

const ROUNDS: u32 = 8;

pub(crate) struct World<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) rng: Rng,
    /// The true time, which is the broker's.
    pub(crate) now: Now,
    /// How far the daemon's wall clock is ahead of it.
    pub(crate) skew: SignedDuration,
    pub(crate) home: Home,
    pub(crate) daemon: Option<Daemon>,
    pub(crate) broker: Simulator,
    pub(crate) judge: Judge<'a>,
    pub(crate) tally: Tally,
    to_broker: Network<Outgoing>,
    to_daemon: Network<Event>,
    /// The links that the broker has dialled since they were last all cut.
    links: BTreeSet<u64>,
    is_traced: bool,
}

impl<'a> World<'a> {
    pub(crate) fn new(plan: &'a Plan, mut rng: Rng, is_traced: bool) -> Verdict<Self> {
        let now = Now { wall: plan.start.timestamp(), mono: Millis(0) };
        let config = plan.daemons_config(Access::Open)?;
        let settings = plan.brokers_config()?.simulator_settings();
        let broker = Simulator::start(now, &settings, Stored::default(), rng.seed());
        let world = Self {
            plan,
            rng,
            now,
            skew: SignedDuration::ZERO,
            home: Home { disk: Memory::new(), config, kill_file: None, disk_is_sound: true },
            daemon: None,
            broker,
            judge: Judge::new(plan),
            tally: Tally::default(),
            to_broker: Network::new(),
            to_daemon: Network::new(),
            links: BTreeSet::new(),
            is_traced,
        };
        world.trace(format_args!("{:?} market\n{}", plan.market, world.home.config.source.text));
        Ok(world)
    }

    pub(crate) fn trace(&self, what: Arguments) {
        if self.is_traced {
            println!("{:>9} {what}", self.now.mono.0);
        }
    }

    /// The time as the daemon has it.
    pub(crate) fn daemons_now(&self) -> Now {
        Now { wall: self.now.wall.checked_add(self.skew).unwrap_or(Timestamp::MAX), ..self.now }
    }

    /// Whether nothing is on its way in either direction.
    pub(crate) fn link_is_quiet(&self) -> bool {
        self.to_broker.is_empty() && self.to_daemon.is_empty()
    }

    /// Lets `time` pass, and everything that comes due in it happen.
    pub(crate) fn wait(&mut self, time: Millis) -> Verdict {
        let end = self.now.mono + time;
        loop {
            let daemon_wakes = self.daemon.as_ref().map_or(Millis::NEVER, Daemon::next_wake);
            let arrives = self.to_broker.next_due().min(self.to_daemon.next_due());
            let next = daemon_wakes.min(arrives).min(self.broker.next_wake());
            self.sleep(next.min(end) - self.now.mono);
            if next > end {
                return Ok(());
            }
            self.run_broker()?;
            self.run_daemon()?;
        }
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

    /// Lets `time` pass with nothing running, as in a laptop's sleep.
    pub(crate) fn sleep(&mut self, time: Millis) {
        let was_up_to_date = self.link_is_quiet();
        self.now = Now { wall: time.after(self.now.wall), mono: self.now.mono + time };
        let is_order = |it: &Outgoing| matches!(it, Outgoing::Frame(DaemonFrame::Submit(_)));
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        self.judge.keep_time(books, was_up_to_date, self.to_broker.in_flight().any(is_order));
    }

    /// Closes every link, losing all that is on its way to the daemon. Commands that have been
    /// sent are lost too, unless they `still_arrive`.
    pub(crate) fn cut_links(&mut self, still_arrive: bool) {
        self.to_daemon.cut(|event| matches!(event, Event::Closed));
        self.to_broker.cut(|outgoing| still_arrive || matches!(outgoing, Outgoing::Close(_)));
        for link in std::mem::take(&mut self.links) {
            self.to_broker.send(self.now.mono, link, Outgoing::Close(0));
            self.to_daemon.send(self.now.mono, link, Event::Closed);
        }
    }

    fn run_broker(&mut self) -> Verdict {
        if self.broker.next_wake() <= self.now.mono {
            self.broker.tick(self.now);
            self.poll_broker()?;
        }
        while let Some((link, outgoing)) = self.to_broker.receive(self.now.mono) {
            match outgoing {
                Outgoing::Frame(frame) => self.broker.receive(self.now, link, frame),
                Outgoing::Close(_) => self.broker.link_closed(link),
            }
            self.poll_broker()?;
        }
        Ok(())
    }

    /// Judges what the broker has just done, and puts what it says on the link.
    pub(crate) fn poll_broker(&mut self) -> Verdict {
        if let Some(saved) = self.broker.take_unsaved() {
            for change in saved.changes() {
                self.trace(format_args!("broker  {}", Json(change)));
            }
            let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
            self.judge.broker_changed(books, saved.changes())?;
        }
        let due = self.arrival();
        while let Some((link, event)) = self.broker.poll() {
            if matches!(event, Event::Opened(_)) {
                self.links.insert(link);
            }
            if self.links.contains(&link) {
                self.to_daemon.send(due, link, event);
            }
        }
        Ok(())
    }

    fn run_daemon(&mut self) -> Verdict {
        let now = self.daemons_now();
        while let Some((link, event)) = self.to_daemon.receive(now.mono) {
            match &event {
                Event::Frame(Ok(BridgeFrame::Heartbeat | BridgeFrame::Quote(_))) => {}
                Event::Frame(Ok(frame)) => self.trace(format_args!("in      {}", Json(frame))),
                event => self.trace(format_args!("in      {event:?}")),
            }
            match &mut self.daemon {
                Some(daemon) => daemon.handle_event(now, link, event),
                None if self.links.remove(&link) => self.broker.link_closed(link),
                None => {}
            }
        }
        if let Some(daemon) = &mut self.daemon {
            daemon.tick(&self.home, now);
        }
        self.commit()
    }

    /// Journals what the daemon has decided, judges it, and puts its commands on the link.
    pub(crate) fn commit(&mut self) -> Verdict {
        let now = self.daemons_now();
        while let Some(released) =
            self.daemon.as_mut().and_then(|it| it.commit(&mut self.home, now))
        {
            self.carry_out(released)?;
        }
        if self.to_daemon.is_empty() {
            self.judge
                .daemon_is_up_to_date(BrokerBooks { now: self.now.wall, broker: &self.broker });
        }
        Ok(())
    }

    fn carry_out(&mut self, Released { entries, outgoing, .. }: Released) -> Verdict {
        let due = self.arrival();
        let books = BrokerBooks { now: self.now.wall, broker: &self.broker };
        for entry in &entries {
            self.trace(format_args!("record  {}", Json(&entry.record)));
            self.tally.count_record(&entry.record);
            self.judge.recorded(books, &entry.record, &self.home, self.link_is_quiet())?;
        }
        for (LinkId(link), outgoing) in outgoing {
            match &outgoing {
                Outgoing::Frame(DaemonFrame::Heartbeat) => continue,
                Outgoing::Frame(frame) => {
                    self.trace(format_args!("out     {}", Json(frame)));
                    self.judge.sending(books, frame, &self.home, &self.to_broker)?;
                }
                Outgoing::Close(_) => {}
            }
            self.to_broker.send(due, link, outgoing);
        }
        Ok(())
    }

    fn arrival(&mut self) -> Millis {
        self.now.mono + self.rng.millis(0..=self.plan.longest_latency.0)
    }
}

/// Serialises only if it is printed.
struct Json<'a, T>(&'a T);

impl<T: serde::Serialize> std::fmt::Display for Json<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| std::fmt::Error)?)
    }
}
