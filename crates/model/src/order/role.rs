//! Who asks for an order, and what it is for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::value::Name;

/// Who makes a request. It is stored as a name, and no agent may take one of the others' names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Name", into = "Name")]
pub enum Actor {
    /// The holder of a token.
    Agent(Name),
    /// The person at the command line.
    Operator,
    /// The person at the console.
    Console,
    /// pitguard itself.
    Daemon,
    /// `pitguard link test`, whose orders skip the config's limits.
    LinkTest,
}

impl Actor {
    /// Its name in the journal.
    pub fn name(&self) -> &str {
        match self {
            Self::Agent(name) => name,
            Self::Operator => "operator",
            Self::Console => "console",
            Self::Daemon => "pitguard",
            Self::LinkTest => "link test",
        }
    }

    /// Whether it is an agent, and not a person or pitguard.
    pub fn is_agent(&self) -> bool {
        matches!(self, Self::Agent(_))
    }
}

impl From<Name> for Actor {
    fn from(name: Name) -> Self {
        let reserved = [Self::Operator, Self::Console, Self::Daemon, Self::LinkTest];
        reserved.into_iter().find(|actor| actor.name() == name).unwrap_or(Self::Agent(name))
    }
}

impl From<Actor> for Name {
    fn from(actor: Actor) -> Self {
        actor.name().into()
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What an order is for. It is fixed at birth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A placed order that may add risk.
    Entry,
    /// A placed order that fits inside the position that it opposes.
    Exit,
    /// The market order of `reduce_position`, or of a batch's sell.
    Reduction,
    /// A stop or a target, from a bracket or from `set_exits`.
    Protective,
    /// A stop that the daemon placed because a promised one was missing.
    Replacement,
    /// The market order of a close.
    Closing,
    /// An order that someone placed at the broker.
    Manual,
}

crate::display_as_serialized!(Role);

impl Role {
    /// Whether it came through `place_order`, and so counts toward rates and cooldowns.
    pub fn is_placed(self) -> bool {
        matches!(self, Self::Entry | Self::Exit)
    }

    /// Whether it guards a position, and so may not be cancelled by an agent.
    pub fn protects(self) -> bool {
        matches!(self, Self::Protective | Self::Replacement)
    }

    /// Whether it is one of our own exits, which the daemon keeps within the position.
    pub fn is_our_exit(self) -> bool {
        self.protects() || matches!(self, Self::Exit | Self::Reduction)
    }
}
