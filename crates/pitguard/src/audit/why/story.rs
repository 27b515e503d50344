//! Finding the records of one request: its own, and those of whatever it set in motion.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::{Result, bail};
use memchr::memmem::Finder;
use pitguard_core::outcome::{Status, Subject};
use pitguard_core::record::{Record, Supervision};
use pitguard_journal::{CHECKPOINT, Follower, Line, Storage, search};
use pitguard_model::link::BrokerStatus;
use pitguard_model::value::OrderId;
use serde::Deserialize;

/// How far to read on, for a late fill or a bracket's exits, once everything has ended.
const AFTERMATH_BYTES: usize = 1 << 20;
/// How many ids an ambiguous fragment is answered with.
const CANDIDATES_MAX: usize = 5;

/// The id that `text` is, begins or ends, and the lines about it. With `to_the_end` the whole rest
/// of the journal is read.
pub(super) fn find(
    storage: &impl Storage,
    text: &str,
    to_the_end: bool,
) -> Result<(OrderId, Vec<Vec<u8>>)> {
    let text = text.trim();
    let whole = OrderId::from(text.to_ascii_lowercase().as_str());
    let id = if whole.made_at().is_some() { whole } else { complete(storage, text)? };

    // The id's time is only a shortcut. It misleads if the clock ran backwards, and then the
    // record that made the id is not among those found.
    if let Some(time) = id.made_at() {
        let mut story = Story::new(&id, to_the_end);
        let _ = Follower::before(storage, time)?.poll(storage, |line| story.read(line))?;
        if story.has_beginning {
            return Ok((id, story.lines));
        }
    }
    let mut story = Story::new(&id, to_the_end);
    let _ = Follower::default().poll(storage, |line| story.read(line))?;
    if story.lines.is_empty() {
        bail!(no_such(text));
    }
    Ok((id, story.lines))
}

fn no_such(text: &str) -> String {
    format!("the journal has no id like {text:?}; `pitguard audit tail` lists the latest")
}

/// The one id that `fragment` begins or ends.
fn complete(storage: &impl Storage, fragment: &str) -> Result<OrderId> {
    #[derive(Deserialize)]
    struct Named {
        order_id: OrderId,
    }
    if fragment.is_empty() {
        bail!(no_such(fragment));
    }
    let mut found = BTreeSet::new();
    // Ours are in lower case, however they were typed. A broker's are as it spelled them.
    for fragment in BTreeSet::from([fragment, &fragment.to_ascii_lowercase()]) {
        for file in storage.files()? {
            let _ = search(storage, file, fragment, |line| {
                let named = (line.kind() != CHECKPOINT).then(|| line.decode().ok()).flatten();
                let Some(id) = named.map(|Named { order_id }| order_id.to_string()) else {
                    return Continue(());
                };
                let fits = id.starts_with(fragment) || id.ends_with(fragment);
                if id == fragment || (fits && found.len() < CANDIDATES_MAX) {
                    found.insert(id);
                }
                Continue(())
            })?;
        }
    }
    match Vec::from_iter(found.iter().map(String::as_str))[..] {
        [] => bail!(no_such(fragment)),
        [id] => Ok(id.into()),
        _ if found.contains(fragment) => Ok(fragment.into()),
        ref ids => {
            bail!("several ids fit {fragment:?}; give more of one, such as\n{}", ids.join("\n"))
        }
    }
}

struct Story {
    /// The request first, and then what came of it.
    ids: Vec<(OrderId, Finder<'static>)>,
    /// Those of which more is to be expected.
    open: BTreeSet<OrderId>,
    lines: Vec<Vec<u8>>,
    has_beginning: bool,
    quiet_bytes: usize,
    to_the_end: bool,
}

impl Story {
    fn new(id: &OrderId, to_the_end: bool) -> Self {
        let (ids, open, lines) = Default::default();
        let mut story = Self { ids, open, lines, has_beginning: false, quiet_bytes: 0, to_the_end };
        story.follow(id);
        story
    }

    fn read(&mut self, line: Line<'_>) -> ControlFlow<()> {
        let bytes = line.bytes();
        self.quiet_bytes += bytes.len();
        let mentioned = || self.ids.iter().any(|(_, finder)| finder.find(bytes).is_some());
        // A record that cannot be read is kept, so that the reader is told of it.
        if line.kind() != CHECKPOINT
            && mentioned()
            && pitguard_core::runtime::entry(line).map_or(true, |entry| self.takes(&entry.record))
        {
            self.lines.push(bytes.to_vec());
            self.quiet_bytes = 0;
        }
        let is_over = self.open.is_empty() && self.quiet_bytes > AFTERMATH_BYTES;
        if is_over && !self.to_the_end { Break(()) } else { Continue(()) }
    }

    /// Whether a record is part of the story. To be named in someone's text is not enough.
    fn takes(&mut self, record: &Record) -> bool {
        let (id, parent, ends) = match record {
            Record::Decision(it) => {
                let ends =
                    !(it.status.is_live() || matches!(it.status, Status::Held | Status::Sent));
                (&it.order_id, it.batch.as_ref().map(|(batch, _)| batch), Some(ends))
            }
            Record::ActionDropped { order_id, batch_id, .. } => {
                (order_id, Some(batch_id), Some(true))
            }
            Record::OrderUpdate { order, .. } => {
                use BrokerStatus::{Cancelled, Filled, Rejected};
                let ends = matches!(order.status, Filled | Cancelled | Rejected);
                (&order.order_id, order.parent_id.as_ref(), Some(ends))
            }
            Record::OrderStatus { order_id, status, .. }
            | Record::CloseEnded { order_id, status, .. } => {
                (order_id, None, Some(!status.is_live()))
            }
            Record::Replayed { order_id, .. }
            | Record::Supervision(Supervision { order_id, .. })
            | Record::CommandFailed { order_id, .. }
            | Record::CloseBegun { order_id, .. }
            | Record::CloseRetried { order_id, .. } => (order_id, None, None),
            Record::ClosingOrder { close_id, order_id, .. } => (order_id, Some(close_id), None),
            Record::Execution(fill) => {
                return fill.order_id.as_ref().is_some_and(|id| self.has(id));
            }
            Record::Reconcile { changes, .. } => {
                self.open.retain(|id| changes.get(id).is_none_or(|status| status.is_live()));
                return changes.keys().any(|id| self.has(id));
            }
            _ => return false,
        };
        if !self.has(id) && !parent.is_some_and(|parent| self.has(parent)) {
            return targets(record).iter().any(|target| self.has(target));
        }
        let makes_an_id = matches!(record, Record::Decision(_) | Record::ActionDropped { .. });
        self.has_beginning |= makes_an_id && self.ids.first().is_some_and(|(first, _)| first == id);
        self.follow(id);
        let others: Vec<_> = targets(record).into_iter().filter(|&other| other != id).collect();
        // A request that acts on other orders lasts as long as they do.
        if ends == Some(true) || (makes_an_id && !others.is_empty()) {
            self.open.remove(id);
        }
        for other in others {
            // A retried close's request is only a name, and a cancel that is `DONE` at once was
            // of an order that had ended.
            if self.follow(other) && ends != Some(false) {
                self.open.remove(other);
            }
        }
        true
    }

    fn has(&self, id: &OrderId) -> bool {
        self.ids.iter().any(|(known, _)| known == id)
    }

    /// Says whether the id is new to the story.
    fn follow(&mut self, id: &OrderId) -> bool {
        let is_new = !self.has(id);
        if is_new {
            let quoted = serde_json::json!(id).to_string();
            self.ids.push((id.clone(), Finder::new(&quoted).into_owned()));
            self.open.insert(id.clone());
        }
        is_new
    }
}

/// The orders and closes that a record acts on.
fn targets(record: &Record) -> Vec<&OrderId> {
    match record {
        Record::CloseRetried { request_id, .. } => request_id.iter().collect(),
        Record::Decision(decision) => match &decision.subject {
            Some(Subject::Cancel(id) | Subject::Close { close_id: id, .. }) => vec![id],
            Some(Subject::Change(changed)) => vec![&changed.order_id],
            Some(Subject::Exits(moved)) => moved.orders.iter().collect(),
            Some(Subject::Batch(elements)) => elements.iter().map(|it| it.id()).collect(),
            Some(Subject::Order) | None => Vec::new(),
        },
        _ => Vec::new(),
    }
}
