//! `pending`, `approve` and `deny`.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use clap::Subcommand;
use pitguard_core::outcome::Outcome;
use pitguard_core::view::{HeldOrder, Overview};
use pitguard_model::value::{Millis, OrderId};
use serde_json::json;

use super::ask::{Passphrase, ask, failure, next_line};
use super::show::{self, Format, aside, say};
use crate::daemon::operator::Command::*;
use crate::daemon::operator::{self, Declined, is_running};
use crate::failure::{Failure, Result};
use crate::home::Home;
use crate::words::verdict;
use crate::words::{known, order};

/// How often `approve` looks for new held orders.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the orders that wait for your approval
    Pending(Format),
    /// Send a held order, if it still passes every check
    Approve {
        /// The order's id, or its first or last characters; without one, ask about each as it comes
        id: Option<String>,
        #[command(flatten)]
        passphrase: Passphrase,
        #[command(flatten)]
        format: Format,
    },
    /// Refuse a held order
    Deny {
        /// The order's id, or its first or last characters
        id: String,
    },
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result {
        match self {
            Self::Pending(format) => {
                let held = held(home)?;
                format.print(&json!({"pending": held}), |_| match held[..] {
                    [] => say!("No order is held."),
                    _ => held.iter().for_each(present),
                })
            }
            Self::Approve { id: Some(id), mut passphrase, format } => {
                format.outcome(&passphrase.ask(home, Approve(complete(home, &id)?))?)
            }
            Self::Approve { id: None, passphrase, .. } => attend(home, passphrase),
            Self::Deny { id } => deny(home, complete(home, &id)?),
        }
    }
}

/// Oldest first. None outlives the daemon.
fn held(home: &Home) -> Result<Vec<HeldOrder>> {
    let Overview { accounts, .. } = ask(home, operator::Command::Overview)?;
    let mut held: Vec<_> = accounts.into_iter().flat_map(|account| account.held).collect();
    held.sort_by_key(|held| held.order.order_id.made_at());
    Ok(held)
}

/// The id of the one held order that `text` begins or ends. Any other text is left for the engine
/// to refuse.
fn complete(home: &Home, text: &str) -> Result<OrderId> {
    let text = text.trim().to_ascii_lowercase();
    if text.is_empty() {
        return Err(Failure::usage("the id is empty; `pitguard pending` lists the held orders"));
    }
    let fits = |id: &String| id.starts_with(&text) || id.ends_with(&text);
    let ids = held(home)?.into_iter().map(|held| held.order.order_id.to_string());
    match &ids.filter(fits).collect::<Vec<_>>()[..] {
        [] => Ok(text.as_str().into()),
        [id] => Ok(id.as_str().into()),
        ids => {
            Err(Failure::refused(format!("several held orders fit {text:?}: {}", ids.join(", "))))
        }
    }
}

fn present(held: &HeldOrder) {
    let left = Millis::between(jiff::Timestamp::now(), held.expires_at).seconds_up();
    say!("{}  {}: {}", held.order.order_id, known(held.order.account.as_ref()), order(&held.order));
    say!("  from {}, expires in {left} s", held.agent);
    // Quoted and cut, so that an agent's words cannot pass for another order or scroll this one away.
    held.reason.iter().for_each(|reason| say!("  its reason: {:?}", format!("{reason:.400}")));
}

fn deny(home: &Home, id: OrderId) -> Result {
    ask::<Outcome>(home, Deny(id.clone()))?;
    say!("Denied {id}.");
    Ok(())
}

/// Asks about each held order as it comes, until the input ends.
fn attend(home: &Home, mut passphrase: Passphrase) -> Result {
    if !is_running(home) {
        return Err(failure(Declined::NotRunning));
    }
    if ask::<Overview>(home, operator::Command::Overview)?.passphrase_set {
        passphrase.obtain()?;
    }
    say!("Waiting for held orders. Ctrl-C ends this.");
    let (answers, mut asked) = (Answers::listen(), Vec::new());
    loop {
        let waiting = held(home)?;
        asked.retain(|id| waiting.iter().any(|held| held.order.order_id == *id));
        let Some(next) = waiting.iter().find(|held| !asked.contains(&held.order.order_id)) else {
            if !is_running(home) {
                return Err(failure(Declined::NotRunning));
            }
            if answers.idle() {
                continue;
            }
            return Ok(());
        };
        let id = next.order.order_id.clone();
        show::blank();
        present(next);
        let done = match answers.choose() {
            None => return Ok(()),
            Some(Choice::Approve) => {
                passphrase.ask(home, Approve(id.clone())).map(|it| say!("{}", verdict(&it)))
            }
            Some(Choice::Deny) => deny(home, id.clone()),
            Some(Choice::Skip) => Ok(()),
        };
        match done {
            // An order that lapsed while it was looked at is no reason to stop. A wrong passphrase is.
            Err(Failure::Refused(why)) if held(home)?.iter().all(|it| it.order.order_id != id) => {
                aside(&why.to_string());
            }
            done => done?,
        }
        asked.push(id);
    }
}

enum Choice {
    Approve,
    Deny,
    Skip,
}

/// The lines of standard input. One typed before a question answers nothing, so a stray `y`
/// cannot approve an order that nobody has seen.
struct Answers(Receiver<String>);

impl Answers {
    fn listen() -> Self {
        let (send, lines) = mpsc::channel();
        let mut typed = std::iter::from_fn(|| next_line().ok().flatten());
        std::thread::spawn(move || typed.try_for_each(|line| send.send(line)));
        Self(lines)
    }

    /// Lets a moment pass, and says whether there can be more input.
    fn idle(&self) -> bool {
        self.0.recv_timeout(LOOK_EVERY) != Err(RecvTimeoutError::Disconnected)
    }

    fn choose(&self) -> Option<Choice> {
        if io::stdin().is_terminal() {
            self.0.try_iter().for_each(drop);
        }
        loop {
            let _ =
                write!(io::stdout(), "Send it? [y]es, [n]o, [s]kip: ").and(io::stdout().flush());
            match self.0.recv().ok()?.trim().to_ascii_lowercase().as_str() {
                "y" | "yes" => return Some(Choice::Approve),
                "n" | "no" => return Some(Choice::Deny),
                "s" | "skip" => return Some(Choice::Skip),
                _ => {}
            }
        }
    }
}
