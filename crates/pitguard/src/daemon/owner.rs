//! The one task that holds the engine and the journal.
//!
//! It shares a thread with every connection, so an order crosses no thread. Its sync blocks that
//! thread on purpose: whatever arrives meanwhile waits in the sockets and becomes the next group.

use std::collections::BTreeMap;
use std::sync::Arc;

use pitguard_core::engine::{Engine, KillFile, KillFileAction, LinkId, Outgoing};
use pitguard_core::record::JournalEntry;
use pitguard_core::runtime::Runtime;
use pitguard_journal::Directory;
use pitguard_model::link::{CLOSE_GOING_AWAY, CLOSE_REFUSED};
use pitguard_model::value::{Millis, Now};
use tokio::sync::{broadcast, mpsc};

use super::clock::Clock;
use super::narrate::narrate;
use super::paired::Tls;
use super::queue::Job;
use super::simulated::Simulated;
use super::stored::Copies;
use super::waiting::Waiting;
use crate::home::Home;

/// How often the home is searched for the kill file's other spellings.
const KILL_SEARCH_PERIOD: Millis = Millis(500);
/// How many commits a subscriber may fall behind before it misses some.
const FEED_CAPACITY: usize = 1024;

/// The records of one commit.
#[derive(Debug)]
pub struct Committed {
    /// The records, in order.
    pub entries: Vec<JournalEntry>,
    /// The journal's head after them, as `SEQ:HASH`.
    pub head: pitguard_journal::Anchor,
}

/// Every commit from the time of subscribing. A slow reader misses some and is never waited for.
pub type Feed = broadcast::Receiver<Arc<Committed>>;

pub(super) struct Owner {
    pub(super) home: Home,
    pub(super) runtime: Runtime<Directory>,
    pub(super) copies: Copies,
    /// The built-in broker. It runs only in the daemon.
    pub(super) simulated: Option<Simulated>,
    pub(super) links: BTreeMap<LinkId, mpsc::Sender<Outgoing>>,
    /// The certificate in use, in paired mode.
    pub(super) tls: Option<Tls>,
    pub(super) waiting: Waiting,
    pub(super) feed: broadcast::Sender<Arc<Committed>>,
    pub(super) clock: Clock,
    /// When somebody last asked for a kill, journaled or not.
    pub(super) last_kill: Option<jiff::Timestamp>,
    /// Committed and not yet logged or published, which can wait until the answers are out.
    untold: Vec<Committed>,
    next_kill_search: Millis,
}

impl Owner {
    pub(super) fn new(home: Home, clock: Clock, runtime: Runtime<Directory>) -> Self {
        Self {
            copies: Copies::new(home.clone(), runtime.engine()),
            home,
            runtime,
            simulated: None,
            links: BTreeMap::new(),
            tls: None,
            waiting: Waiting::default(),
            feed: broadcast::Sender::new(FEED_CAPACITY),
            clock,
            last_kill: None,
            untold: Vec::new(),
            next_kill_search: Millis(0),
        }
    }

    pub(super) fn engine(&mut self) -> &mut Engine {
        self.runtime.engine_mut()
    }

    /// Takes turns until dropped, which can happen only between two of them.
    pub(super) async fn run(&mut self, jobs: &mut mpsc::Receiver<Job>) {
        let mut group = Vec::new();
        let alarm = tokio::time::sleep_until(self.clock.instant(self.next_wake()));
        tokio::pin!(alarm);
        loop {
            if self.has_chores() {
                // Answers and commands go out first.
                tokio::task::yield_now().await;
                self.do_chores();
                // Whatever reached the sockets meanwhile joins this group.
                tokio::task::yield_now().await;
            } else {
                let wake = self.clock.instant(self.next_wake());
                if wake < alarm.deadline() || alarm.is_elapsed() {
                    alarm.as_mut().reset(wake);
                }
                tokio::select! {
                    biased;
                    Some(job) = jobs.recv() => group.push(job),
                    () = &mut alarm => {}
                }
            }
            group.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
            self.turn(group.drain(..));
        }
    }

    fn turn(&mut self, group: impl Iterator<Item = Job>) {
        let now = self.clock.now();
        self.keep_time(now);
        for job in group {
            let now = self.clock.now();
            job(self, now);
        }
        let now = self.clock.now();
        self.waiting.resume(self.runtime.engine_mut(), now);
        self.commit(now);
        self.waiting.answer(self.runtime.engine(), now.mono);
    }

    fn keep_time(&mut self, now: Now) {
        if now.mono >= self.next_kill_search {
            self.search_for_kill_file(now);
        }
        if let Some(simulated) = &mut self.simulated {
            simulated.keep_time(self.runtime.engine_mut(), now);
        }
        if now.mono >= self.runtime.next_wake() {
            self.runtime.tick(now);
        }
    }

    fn next_wake(&self) -> Millis {
        let simulator = self.simulated.as_ref().map_or(Millis::NEVER, Simulated::next_wake);
        self.next_kill_search
            .min(self.runtime.next_wake())
            .min(self.waiting.next_wake())
            .min(simulator)
    }

    /// Tells the engine whether `KILL` is there, which is cheap enough to do before every call.
    pub(super) fn look_at_kill_file(&mut self, now: Now) {
        let found = self.home.read_kill_file();
        self.report_kill_file(now, found);
    }

    pub(super) fn search_for_kill_file(&mut self, now: Now) {
        self.next_kill_search = now.mono + KILL_SEARCH_PERIOD;
        let found = self.home.find_kill_file();
        self.report_kill_file(now, found);
    }

    fn report_kill_file(&mut self, now: Now, found: std::io::Result<Option<String>>) {
        let seen = match found {
            Ok(None) => KillFile::Absent,
            Ok(Some(note)) => KillFile::Present(note),
            Err(error) => KillFile::Unknown(error.to_string()),
        };
        self.engine().see_kill_file(now, seen);
    }

    /// Writes what the engine has recorded, then carries out what that releases.
    pub(super) fn commit(&mut self, now: Now) {
        while let Some(committed) = self.runtime.commit(now) {
            let pitguard_core::runtime::Committed { released, head, failure } = committed;
            if let Some(error) = failure {
                tracing::error!("the journal cannot be written ({error}); only getting out works");
            }
            for (link, outgoing) in released.outgoing {
                self.send(now, link, outgoing);
            }
            let changed = released.kill_file.map(|action| match action {
                KillFileAction::Write(note) => {
                    let at = self.runtime.engine().state().kill().map_or(now.wall, |kill| kill.at);
                    self.home.copy_kill_to_file(&note, at)
                }
                KillFileAction::Remove => self.home.remove_kill_files(),
            });
            match changed {
                // The engine must see the file in place to notice it going again.
                Some(Ok(())) => self.look_at_kill_file(now),
                Some(Err(error)) => tracing::error!("{error:#}"),
                None => {}
            }
            if !released.entries.is_empty() {
                self.untold.push(Committed { entries: released.entries, head });
            }
        }
    }

    fn send(&mut self, now: Now, link: LinkId, outgoing: Outgoing) {
        let Some(socket) = self.links.get(&link) else {
            if let Some(simulated) = &mut self.simulated {
                simulated.post(link, outgoing);
            }
            return;
        };
        let closing = matches!(outgoing, Outgoing::Close(_));
        // A bridge that has stopped reading counts as gone.
        if socket.try_send(outgoing).is_err() || closing {
            self.links.remove(&link);
            self.engine().link_closed(now, link);
        }
    }

    /// Replaces the link token and the certificate, and hangs up on the bridges that used the old.
    pub(super) fn pair_anew(&mut self, now: Now) -> anyhow::Result<()> {
        self.home.pair_anew()?;
        for link in self.links.keys().copied().collect::<Vec<_>>() {
            self.send(now, link, Outgoing::Close(CLOSE_REFUSED));
        }
        self.tls.as_ref().map_or(Ok(()), |tls| tls.reload(&self.home))
    }

    fn has_chores(&self) -> bool {
        !self.untold.is_empty() || self.simulated.as_ref().is_some_and(Simulated::has_mail)
    }

    fn do_chores(&mut self) {
        for committed in self.untold.drain(..) {
            committed.entries.iter().for_each(|entry| narrate(&entry.record));
            let _ = self.feed.send(Arc::new(committed));
        }
        if let Some(simulated) = &mut self.simulated {
            simulated.exchange(self.runtime.engine_mut(), self.clock.now());
        }
    }

    /// Commits, and lets the engine and the simulator talk until neither has more to say.
    pub(super) fn settle(&mut self) {
        loop {
            self.do_chores();
            let now = self.clock.now();
            self.commit(now);
            if !self.has_chores() {
                return;
            }
        }
    }

    /// Gives waiting callers what is known, closes the links and syncs the journal.
    pub(super) fn close(mut self) -> std::io::Result<()> {
        self.settle();
        self.waiting.answer(self.runtime.engine(), Millis::NEVER);
        for socket in self.links.values() {
            let _ = socket.try_send(Outgoing::Close(CLOSE_GOING_AWAY));
        }
        self.runtime.close(self.clock.now())
    }
}
