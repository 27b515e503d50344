//! The engine: inputs and the time go in; records, commands and answers come out.

mod agent;
mod allowance;
mod batch;
mod broker;
mod close;
mod day;
mod duties;
mod entry;
mod exits;
mod gather;
mod kill;
mod links;
mod live;
mod operator;
mod output;
mod patience;
mod protect;
mod queue;
mod read;
mod receipt;
mod reconcile;
mod reduce;
mod setup;
mod timers;
mod turn;
mod write;

use std::collections::{BTreeMap, VecDeque};

pub use agent::{Parked, Reply};
use allowance::Allowances;
pub use kill::{KillFile, KillFileAction};
use links::Link;
pub use links::{LinkId, Origin};
use live::Live;
pub use operator::{Operated, OperatorError, OperatorRequest};
pub use output::{Outbox, Outgoing, Released};
pub use setup::{CONFIG_UNCONFIRMED, Startup};
use turn::{Standing, Turn};

use crate::record::{JournalEntry, Record};
use crate::state::State;
use pitguard_model::refusal::Refusal;
use pitguard_model::value::{IdSource, Millis, Name, Now, OrderId};
use pitguard_risk::config::Config;
use pitguard_risk::guardrail::Chain;

/// Decides everything, and does nothing. It has one owner, who goes round this loop:
///
/// 1. Hand it whatever has arrived: [`call`](Self::call), [`operate`](Self::operate),
///    [`link_frame`](Self::link_frame) and their kin, or [`tick`](Self::tick) at
///    [`next_wake`](Self::next_wake).
/// 2. [`take_outbox`](Self::take_outbox), and write its records to the journal.
/// 3. [`release`](Self::release) the batch. This is the only way to get at the commands for the
///    bridges, so none can leave ahead of its record.
/// 4. Go back to 2 while it [`has_output`](Self::has_output), then read each waiting caller's
///    [`outcome`](Self::outcome) and answer.
#[derive(Clone, Debug)]
pub struct Engine {
    config: Config,
    chain: Chain,
    state: State,
    /// What is known of each account and not worth keeping across a restart.
    lives: BTreeMap<Name, Live>,
    links: BTreeMap<LinkId, Link>,
    /// The latest commands that were not carried out, and why.
    undone: VecDeque<(OrderId, Refusal)>,
    allowances: Allowances,
    ids: IdSource,
    batch: Outbox,
    wake: Millis,
    /// Whether the accounts were last supervised under the kill switch.
    supervised_killed: bool,
    /// What the last look for the kill file found.
    kill_file: Option<KillFile>,
    config_ignored: bool,
    /// When the next guess at the passphrase will be heard.
    next_guess: Millis,
}

impl Engine {
    /// The config in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The durable state, with every record made so far applied, written or not.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The monotonic time at which [`tick`](Self::tick) is next due.
    pub fn next_wake(&self) -> Millis {
        self.wake
    }

    /// Does whatever has come due. Calling it early does no harm.
    pub fn tick(&mut self, now: Now) {
        loop {
            let killed = self.state.kill().is_some();
            if killed != std::mem::replace(&mut self.supervised_killed, killed) {
                self.wake_all();
            }
            if self.wake > now.mono {
                return;
            }
            self.wake = Millis::NEVER;
            let soonest = self.tend_links(now).min(self.tend_allowances(now));
            let due = self.lives.iter().filter(|(_, live)| live.timers.wake() <= now.mono);
            for account in due.map(|(account, _)| account.clone()).collect::<Vec<_>>() {
                self.turn_alone(now, &account, |_| ());
            }
            self.wake = self.lives.values().map(|live| live.timers.wake()).fold(soonest, Ord::min);
        }
    }

    fn account_names(&self) -> Vec<Name> {
        self.lives.keys().cloned().collect()
    }

    fn wake_all(&mut self) {
        self.lives.values_mut().for_each(|live| live.timers.wake_now());
        self.wake = Millis(0);
    }

    /// Does `work` on one account, then whatever that makes due anywhere.
    fn turn<T>(&mut self, now: Now, account: &str, work: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        let result = self.turn_alone(now, account, work);
        self.tick(now);
        result
    }

    /// Does `work` on one account, on the right day, and then makes its standing duties true.
    fn turn_alone<T>(
        &mut self,
        now: Now,
        name: &str,
        work: impl FnOnce(&mut Turn) -> T,
    ) -> Option<T> {
        let (account, live) = (self.config.accounts.get(name)?, self.lives.get_mut(name)?);
        let (before, rest) = self.state.books.split_at_mut_checked(live.place)?;
        let (book, after) = rest.split_first_mut()?;
        let mut turn = Turn {
            now,
            config: &self.config,
            chain: &self.chain,
            account,
            control: &mut self.state.control,
            book,
            others: [before, after],
            link: live.link.as_ref().and_then(|link| self.links.get_mut(&link.id)),
            live,
            ids: &mut self.ids,
            batch: &mut self.batch,
        };
        turn.keep_time();
        let result = work(&mut turn);
        turn.supervise();
        self.wake = self.wake.min(turn.live.timers.wake());
        Some(result)
    }

    /// One account, to read.
    fn standing(&self, now: Now, name: &str) -> Option<Standing<'_>> {
        let (account, live) = (self.config.accounts.get(name)?, self.lives.get(name)?);
        let (before, rest) = self.state.books.split_at_checked(live.place)?;
        let (book, after) = rest.split_first()?;
        Some(Standing {
            now,
            config: &self.config,
            chain: &self.chain,
            account,
            control: &self.state.control,
            book,
            others: [before, after],
            link: live.link.as_ref().and_then(|link| self.links.get(&link.id)),
            live,
        })
    }

    /// Applies a record and queues it for the journal.
    fn record(&mut self, now: Now, record: Record) {
        let entry = JournalEntry { ts: now.wall, record };
        self.state.apply(&entry);
        self.batch.push(entry);
    }
}

/// Cuts text from outside to a length that a record can afford.
fn clipped(text: &str) -> &str {
    const MOST_BYTES: usize = 2000;
    text.get(..text.floor_char_boundary(MOST_BYTES)).unwrap_or_default()
}
