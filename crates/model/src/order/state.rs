//! An order's one state machine.

use serde::{Deserialize, Serialize};

use crate::refusal::Refusal;
use crate::value::{Name, OrderId};

/// Where an order stands. Only [`OrderState::after`] moves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderState {
    /// It waits for the operator's approval.
    Held(Box<ApprovalRequest>),
    /// It is accepted, and waits for other orders before it is sent.
    Queued(Wait),
    /// It was sent, and the broker has not answered.
    PendingNew,
    /// The broker has confirmed it as it stands.
    Working,
    /// It works, but which of several sizes or prices it has is not confirmed.
    PendingReplace,
    /// It worked when a cancel was sent, and may still fill.
    PendingCancel,
    /// The broker has not answered in time, or cannot say. It may be working, or have filled.
    Unknown,
    /// All of it has filled.
    Filled,
    /// It ended before it was all filled.
    Cancelled,
    /// The broker or the bridge refused it.
    Rejected(Box<Refusal>),
    /// A snapshot lacked it, so it is taken never to have worked or to have ended unseen.
    WrittenOff,
    /// pitguard refused it before it was sent.
    Blocked(Box<Refusal>),
    /// It was a way out, and could not be sent.
    Failed(Box<Refusal>),
}

/// Who asked for an order that is held, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalRequest {
    /// The agent that asked.
    pub agent: Name,
    /// The agent's own words.
    pub reason: Option<String>,
}

/// What an accepted order waits for before it is sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The instrument's other orders must first leave room for it.
    #[serde(rename = "trim")]
    Room,
    /// These earlier elements of its batch must first be through: a buy ended, and a sell sent.
    After(Vec<OrderId>),
}

/// Something that happens to an order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderEvent {
    /// It is approved, and must wait.
    Queued(Wait),
    /// It goes to the broker.
    Sent,
    /// pitguard refuses it after all.
    Blocked(Refusal),
    /// pitguard gives up on sending it.
    Failed(Refusal),
    /// The broker says that it is working. That may be an old report, repeated.
    Acknowledged,
    /// It was thought ended, and is known to be working.
    Revived,
    /// A cancel or a change was sent, confirmed or refused.
    CommandsChanged,
    /// The broker is silent for too long, or says that it does not know.
    LostTrack,
    /// Its whole size has filled.
    Filled,
    /// It was cancelled, at the broker or before it was sent.
    Cancelled,
    /// The broker refused it.
    Rejected(Refusal),
    /// A snapshot lacks it.
    WrittenOff,
}

/// The strongest command about an order that the broker has yet to confirm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outstanding {
    /// There is none.
    Nothing,
    /// A change of its size or its prices.
    Replace,
    /// A cancel.
    Cancel,
}

impl OrderState {
    /// The state that `event` leads to. An event that comes too late changes nothing.
    pub fn after(self, event: OrderEvent, outstanding: Outstanding) -> Self {
        use OrderEvent as Event;
        let working = match outstanding {
            Outstanding::Nothing => Self::Working,
            Outstanding::Replace => Self::PendingReplace,
            Outstanding::Cancel => Self::PendingCancel,
        };
        let at_broker = self.is_at_broker();
        // A failed write takes an order back after it has become pending, and before it has left.
        let can_be_withheld = self.is_unsent() || self == Self::PendingNew;
        let awaits_its_end = at_broker || self == Self::WrittenOff;
        match event {
            // A fill outranks any end: a broker can fill an order after it has cancelled it.
            Event::Filled => Self::Filled,
            Event::Queued(wait) if self.is_unsent() => Self::Queued(wait),
            Event::Sent if self.is_unsent() => Self::PendingNew,
            Event::Blocked(why) if can_be_withheld => Self::Blocked(why.into()),
            Event::Failed(why) if can_be_withheld => Self::Failed(why.into()),
            Event::Acknowledged if at_broker => working,
            Event::Revived if self.has_ended_unfilled() => working,
            Event::CommandsChanged if self.is_acknowledged() => working,
            Event::LostTrack if at_broker => Self::Unknown,
            Event::Cancelled if awaits_its_end || self.is_unsent() => Self::Cancelled,
            Event::Rejected(why) if awaits_its_end => Self::Rejected(why.into()),
            Event::WrittenOff if at_broker => Self::WrittenOff,
            _ => self,
        }
    }

    /// Whether it is held or queued, and so can be ended without the broker.
    pub fn is_unsent(&self) -> bool {
        matches!(self, Self::Held(_) | Self::Queued(_))
    }

    /// Whether the broker's last word is that it works.
    pub fn is_acknowledged(&self) -> bool {
        matches!(self, Self::Working | Self::PendingReplace | Self::PendingCancel)
    }

    /// Whether it was sent and is not known to have ended.
    pub fn is_at_broker(&self) -> bool {
        self.is_acknowledged() || matches!(self, Self::PendingNew | Self::Unknown)
    }

    /// Whether it may still fill, now or once it leaves the queue.
    pub fn is_live(&self) -> bool {
        self.is_at_broker() || self.is_queued()
    }

    /// Whether it waits for the operator.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Held(_))
    }

    /// Whether it waits for other orders.
    pub fn is_queued(&self) -> bool {
        matches!(self, Self::Queued(_))
    }

    /// Whether it is thought to have ended at the broker with some of its size unfilled.
    pub fn has_ended_unfilled(&self) -> bool {
        matches!(self, Self::Cancelled | Self::Rejected(_) | Self::WrittenOff)
    }

    /// Why it was refused, if it was.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Rejected(why) | Self::Blocked(why) | Self::Failed(why) => Some(why),
            _ => None,
        }
    }
}
